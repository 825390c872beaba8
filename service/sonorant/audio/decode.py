"""Uploaded audio to samples. The bytes are untrusted: nothing that they name is ever opened.

A file is read twice: `scan` measures it, so that its memory can be claimed before `decode`.
"""

import io
import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, groupby
from typing import Literal, NamedTuple

import av
import numpy as np
import soundfile
import soxr
from av.container import InputContainer
from av.stream import Disposition

from sonorant.audio.channels import MOST_CHANNELS, ChannelComparison
from sonorant.audio.clip import Clip, Samples
from sonorant.errors import InvalidInput, TooLarge, Unavailable

_LOWEST_RATE, _HIGHEST_RATE = 4_000, 384_000
_BLOCK_FRAMES = 16_384
_BLOCKS_BETWEEN_CHECKS = 64
_MOST_BAD_PACKETS = 3
"""A tag or a cut frame in an otherwise valid file reads as a bad packet or two."""

_USUAL_RATE, _ALWAYS_ALLOWED_FRAMES = 48_000, 60_000_000
"""Frames are limited as well as seconds: at eight times the usual rate, a small compressed file
would otherwise take eight times the memory."""

_EXTENSIONS = {
    "wav": ".wav", "flac": ".flac", "mp3": ".mp3", "ogg": ".ogg", "mov": ".m4a", "aac": ".aac",
    "matroska": ".webm", "aiff": ".aiff", "caf": ".caf", "amr": ".amr", "asf": ".wma",
    "mpeg": ".mpeg", "mpegts": ".ts", "avi": ".avi",
}  # fmt: skip
"""By demuxer. Only these may run: others, such as playlists, open the files that they list."""
_NOT_AUDIO = (
    "The audio is not in a known format, or is cut short. Send the contents of a WAV, FLAC, MP3, "
    "Ogg, M4A, AAC or WebM file, not its path or URL."
)
_FFMPEG_ERRORS = (av.FFmpegError, OSError, ValueError, OverflowError)

_LIBSNDFILE_CODECS = (b"\x40\0", b"\x38\0")
"""WAV's tags for G.721, which FFmpeg decodes as noise, and for NMS ADPCM, which it lacks."""

_TIMED = ("mov", "matroska", "asf", "avi")
_CLOCKED = ("mpeg", "mpegts")
"""Their times are those of a clock that starts anywhere, and jumps where recordings were joined."""
_SHORTEST_GAP_SECONDS, _CLOCK_JUMP_SECONDS = 0.1, 10.0


class BareAudio(NamedTuple):
    """What the caller says of mono samples that have no header. PCM is 16-bit little-endian."""

    encoding: Literal["pcm", "mulaw", "alaw"]
    sample_rate: int


class _Block(NamedTuple):
    frames: Samples
    """[frames, channels]"""
    sample_rate: int
    track_start: float


@dataclass(frozen=True, eq=False)
class AudioFile:
    """A file that `scan` has read through and found good. None of its samples are in memory."""

    frames: int
    sample_rate: int
    start: float
    """The container's time of the first sample. Later gaps in its times are decoded as silence."""
    _blocks: Callable[[], Generator[_Block]]
    _peak: float
    _channel: int | None
    """The channel to use, or None for the mean of them all."""
    _distinct_channels: tuple[int, ...]

    @property
    def seconds(self) -> float:
        return self.frames / self.sample_rate

    def apart(self) -> list["AudioFile"]:
        """A file for each channel with a sound of its own, as in a call; or else just this one."""
        return [replace(self, _channel=each) for each in self._distinct_channels] or [self]

    def decoded_bytes(self, sample_rate: int | None = None) -> int:
        return 4 * self._length_at(sample_rate or self.sample_rate)

    def decode(self, sample_rate: int | None = None) -> Clip:
        """In mono, by default at the file's own rate. Each block is resampled as it is decoded."""
        rate = sample_rate or self.sample_rate
        samples, filled = np.empty(self._length_at(rate), np.float32), 0
        with closing(self._blocks()) as blocks:
            for block in _resampled(map(self._mono, blocks), self.sample_rate, rate):
                samples[filled : filled + len(block)] = block
                filled += len(block)
        return Clip(samples[:filled], rate)

    def _length_at(self, sample_rate: int) -> int:
        return math.ceil(self.frames * sample_rate / self.sample_rate)

    def _mono(self, block: _Block) -> Samples:
        channels = block.frames.shape[1]
        if self._channel is not None or channels == 1:  # A part of a joined file may have fewer.
            mono = block.frames[:, min(self._channel or 0, channels - 1)]
        else:  # Transposed first, because NumPy is slow to reduce a short last axis.
            mono = block.frames.T.astype(np.float64, order="C").mean(axis=0)
        # Floating-point files may go past full scale; clipping them would change the voice.
        return (mono / max(1.0, self._peak)).astype(np.float32, copy=False)


def scan(
    data: bytes,
    *,
    max_seconds: float,
    gone: Callable[[], bool] = lambda: False,
    bare: BareAudio | None = None,
) -> AudioFile:
    """Check a whole file and measure it, since a header may lie about the length or omit it.

    `gone` is asked now and then, here and in `AudioFile.decode`, and ends the work when true.
    """
    if not data:
        raise InvalidInput("The audio is empty.")
    read = partial(_blocks, data, bare, gone)
    length, peak, channels = 0, 0.0, ChannelComparison()
    with closing(read()) as blocks:
        for block in blocks:
            length += len(block.frames)
            _check_length(length, block.sample_rate, max_seconds)
            if not math.isfinite(loudest := float(np.abs(block.frames).max(initial=0))):
                raise InvalidInput("The audio has samples that are NaN or infinite.")
            peak = max(peak, loudest)
            channels.add(block.frames, block.sample_rate)
    if not length:
        raise InvalidInput("The audio file holds no samples.")
    _, rate, start = block
    return AudioFile(length, rate, start, read, peak, channels.best(), channels.distinct())


def decode(data: bytes, *, max_seconds: float, sample_rate: int | None = None) -> Clip:
    """Decode a whole file to mono, by default at its own sample rate."""
    return scan(data, max_seconds=max_seconds).decode(sample_rate)


def file_extension(data: bytes) -> str:
    """The extension, with its dot, that a file with these contents should have."""
    with _open(data) as container:
        return _EXTENSIONS[_demuxer(container)]


def _check_length(frames: int, sample_rate: int, max_seconds: float) -> None:
    if frames > max_seconds * sample_rate:
        raise TooLarge(f"The audio is longer than the limit of {max_seconds:g} seconds.")
    if frames > max(max_seconds * _USUAL_RATE, _ALWAYS_ALLOWED_FRAMES):
        raise TooLarge(
            f"The audio is too long for its rate of {sample_rate:,} Hz: "
            f"resample it to {_USUAL_RATE:,} Hz or less."
        )


def _check_layout(sample_rate: int, channels: int) -> None:
    if not _LOWEST_RATE <= sample_rate <= _HIGHEST_RATE:
        raise InvalidInput(
            f"The audio's sample rate is {sample_rate:,} Hz; "
            f"it must be from {_LOWEST_RATE:,} to {_HIGHEST_RATE:,} Hz."
        )
    if channels > MOST_CHANNELS:
        raise InvalidInput(f"The audio has {channels} channels; the limit is {MOST_CHANNELS}.")


def _resampled(blocks: Iterator[Samples], from_rate: int, to_rate: int) -> Iterator[Samples]:
    if from_rate == to_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(from_rate, to_rate, 1)
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def _open(data: bytes, bare: BareAudio | None = None) -> InputContainer:
    demuxer = None
    options = {
        "format_whitelist": ",".join(_EXTENSIONS),
        "protocol_whitelist": "none",
        # Opening a file probes every stream, which would decode a picture of any size.
        "codec_whitelist": _audio_decoders(),
    }
    if data.startswith(b"WAVE", 8):  # Probing its samples, in small packets, is most of the work.
        options |= {"max_probe_packets": "1", "probesize": "32", "max_size": "32768"}
    if bare:
        _check_layout(bare.sample_rate, 1)
        demuxer = "s16le" if bare.encoding == "pcm" else bare.encoding
        options |= {"format_whitelist": demuxer, "sample_rate": str(bare.sample_rate)}
    try:
        return av.open(io.BytesIO(data), "r", demuxer, options, metadata_errors="ignore")
    except _FFMPEG_ERRORS as error:
        raise InvalidInput(_NOT_AUDIO) from error


@cache
def _audio_decoders() -> str:
    names = []
    for name in av.codecs_available:
        with suppress(ValueError):  # It only encodes.
            names += [name] if av.Codec(name, "r").type == "audio" else []
    return ",".join(names)


def _demuxer(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def _blocks(data: bytes, bare: BareAudio | None, gone: Callable[[], bool]) -> Generator[_Block]:
    with _open(data, bare) as container:
        try:
            if data.startswith(b"WAVEfmt ", 8) and data[20:22] in _LIBSNDFILE_CODECS:
                blocks = _read_with_libsndfile(data)
            else:
                blocks = _at_one_rate(_with_delays(_frames(container), container))
            for number, block in enumerate(blocks, start=1):
                if number % _BLOCKS_BETWEEN_CHECKS == 0 and gone():
                    raise Unavailable("decoding was cancelled")
                yield block
        except (*_FFMPEG_ERRORS, soundfile.SoundFileError) as error:
            raise InvalidInput("The audio file is damaged, or its codec is not known.") from error


def _read_with_libsndfile(data: bytes) -> Iterator[_Block]:
    with soundfile.SoundFile(io.BytesIO(data)) as file:
        _check_layout(file.samplerate, file.channels)
        while len(frames := file.read(_BLOCK_FRAMES, "float32", always_2d=True)):
            yield _Block(frames, file.samplerate, 0.0)


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    """Those of the track that a player would choose."""
    if not (tracks := container.streams.audio):
        raise InvalidInput("The file has no audio track.")
    track = max(tracks, key=lambda each: Disposition.default in each.disposition)
    bad_packets = 0
    with suppress(IndexError):  # PyAV can raise it after the end, if a stream began in mid-file.
        for packet in container.demux(track):
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                bad_packets += 1
                if bad_packets > _MOST_BAD_PACKETS:
                    raise


def _with_delays(
    frames: Iterator[av.AudioFrame], container: InputContainer
) -> Iterator[tuple[av.AudioFrame, float]]:
    """Each frame, with the seconds of silence that the container's times put before it in all."""
    timed, clocked = (_demuxer(container) in each for each in (_TIMED + _CLOCKED, _CLOCKED))
    expected = (container.start_time or 0) / av.time_base if clocked else 0.0
    delay = 0.0
    for frame in frames:
        if timed and frame.time is not None:
            if abs(gap := frame.time - expected) > _SHORTEST_GAP_SECONDS:
                delay += 0 if clocked and gap > _CLOCK_JUMP_SECONDS else max(gap, 0)
                expected = frame.time
            expected += frame.samples / max(frame.rate, 1)
        yield frame, delay


def _at_one_rate(frames: Iterator[tuple[av.AudioFrame, float]]) -> Iterator[_Block]:
    """Floats at the first frame's rate, which can change in joined files, with gaps filled."""
    rate, start, filled = 0, 0.0, 0
    runs = groupby(
        frames, lambda pair: (pair[0].rate, pair[0].layout, pair[0].format.name, pair[1])
    )
    for (own_rate, layout, _, delay), run in runs:
        _check_layout(own_rate, layout.nb_channels)
        if not rate:
            rate, start = own_rate, delay
        while silent := min(round((delay - start) * rate) - filled, _BLOCK_FRAMES):
            filled += silent
            yield _Block(np.zeros((silent, 1), np.float32), rate, start)
        resampler = av.AudioResampler("flt", layout, rate, threads=1)
        for joined in chain(_joined(frame for frame, _ in run), [None]):
            for block in resampler.resample(joined):
                samples = np.asarray(block.to_ndarray(), np.float32)
                yield _Block(samples.reshape(block.samples, -1), rate, start)


def _joined(frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Into blocks, since a codec's own frames are too small to convert quickly."""
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        queue.write(frame)
        yield from queue.read_many(_BLOCK_FRAMES)
    yield from queue.read_many(_BLOCK_FRAMES, partial=True)
