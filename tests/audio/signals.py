"""Made-up voices, and files that hold them."""

import io

import av
import numpy as np
import soundfile

PITCH = 180


def voice(seconds=2.0, rate=24_000, peak=0.3):
    """Harmonics of one pitch, in four syllables a second."""
    time = np.arange(round(seconds * rate)) / rate
    harmonics = sum(np.sin(2 * np.pi * PITCH * k * time) / k for k in range(1, 12))
    return (peak / 1.8 * harmonics * np.sin(4 * np.pi * time) ** 2).astype(np.float32)


def tone(seconds, rate, hertz=440, peak=0.3):
    time = np.arange(round(seconds * rate)) / rate
    return (peak * np.sin(2 * np.pi * hertz * time)).astype(np.float32)


def ringing(seconds, rate):
    """A telephone's ring tone."""
    return np.resize(np.pad(tone(1.5, rate, 425), (0, 3 * rate)), round(seconds * rate))


def melody(rate):
    """Plucked notes that die away, with rests between them."""
    fade = np.exp(-5 * np.arange(round(0.4 * rate)) / rate, dtype=np.float32)
    notes = (262, 330, 392, 0, 523, 392, 0, 294)
    return np.concatenate(
        [fade * sum(tone(0.4, rate, k * hertz, 0.3 / k) for k in range(1, 6)) for hertz in notes]
    )


def pitch_of(samples, rate):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


def level_db(samples):
    return 10 * np.log10(np.mean(np.square(samples, dtype=np.float64)))


def cut(samples, seed):
    """Pieces of uneven sizes, some tiny and some empty."""
    points = np.random.default_rng(seed).integers(0, len(samples), 30)
    return np.split(samples, sorted([0, 1, 1, 4, *points]))


def soundfile_bytes(samples, rate, format="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=format)
    return file.getvalue()


def ffmpeg_bytes(samples, rate, muxer, codec, *, picture=False):
    file = io.BytesIO()
    with av.open(file, "w", muxer) as container:
        audio = container.add_stream(codec, rate, layout="mono")
        if picture:
            video = container.add_stream("mjpeg", 1, width=64, height=64, pix_fmt="yuvj420p")
            black = av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8))
            container.mux(video.encode(black) + video.encode(None))
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux(audio.encode(frame) + audio.encode(None))
    return file.getvalue()


def video_bytes(muxer, codec, *tracks, default=None, rate=16_000):
    """A video from time zero, whose tracks are each a list of (start in seconds, samples)."""
    file = io.BytesIO()
    with av.open(file, "w", muxer) as container:
        video = container.add_stream("mpeg2video", 25, width=64, height=64)
        streams = [container.add_stream(codec, rate, layout="mono") for _ in tracks]
        if default is not None:
            streams[default].disposition = av.stream.Disposition.default
        for _ in range(3):
            container.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8))))
        container.mux(video.encode(None))
        for stream, track in zip(streams, tracks, strict=True):
            for start, samples in track:
                encoder = av.CodecContext.create(codec, "w")
                encoder.sample_rate, encoder.layout, encoder.format = rate, "mono", stream.format
                frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
                frame.sample_rate, frame.pts = rate, round(start * rate)
                for packet in encoder.encode(frame) + encoder.encode(None):
                    packet.stream = stream
                    container.mux(packet)
    return file.getvalue()
