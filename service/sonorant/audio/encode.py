"""Samples to the bytes of an audio file, as a stream. The same samples give the same bytes."""

import struct
from types import SimpleNamespace
from typing import Literal, cast, get_args

import av
import numpy as np
from numpy.typing import NDArray

from sonorant.audio.clip import Samples
from sonorant.errors import InvalidInput

AudioFormat = Literal["wav", "pcm", "mp3", "opus", "flac", "aac", "mulaw", "alaw"]

_SUBTYPES = {"mp3": "mpeg", "opus": "ogg", "mulaw": "pcmu", "alaw": "pcma"}
"""Those that are not the format's own name."""
MEDIA_TYPES = {name: f"audio/{_SUBTYPES.get(name, name)}" for name in get_args(AudioFormat)}

_LOWEST_RATE, _HIGHEST_RATE = 8_000, 192_000
_OPUS_RATES = (8_000, 12_000, 16_000, 24_000, 48_000)
_MP3_RATES = (8_000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
_AAC_RATES = (*_MP3_RATES, 64_000, 88_200, 96_000)
_UNKNOWN_SIZE = 0xFFFFFFFF
_WAV_HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")
_FLAC_TOTALS = slice(18, 26)
"""The bytes of STREAMINFO whose low 36 bits count the samples."""


class Encoder:
    """One stream's encoder, which the request's thread runs. This one gives 16-bit samples."""

    def __init__(self, sample_rate: int, header: bytes = b"") -> None:
        self.sample_rate = sample_rate
        """The rate of the samples to push, which for Opus may be above the one asked for."""
        self._unsent = bytearray(header)

    def push(self, samples: Samples) -> bytes:
        """The next bytes of the stream, which may be none yet."""
        if not len(samples):
            return b""
        scaled: Samples = np.nan_to_num(samples).clip(-1, 32_767 / 32_768) * 32_768
        self._encode(scaled.round().astype(np.int16))
        return self._take()

    def finish(self) -> bytes:
        """The last bytes. Nothing may be pushed after this."""
        return self._take()

    def _encode(self, samples: NDArray[np.int16]) -> None:
        self._unsent += samples.astype("<i2").tobytes()

    def _take(self) -> bytes:
        data = bytes(self._unsent)
        self._unsent.clear()
        return data


def open_encoder(format: AudioFormat, sample_rate: int, bitrate: int | None) -> Encoder:
    """Start a mono stream. `bitrate`, in bits a second, is clamped to what the codec takes."""
    if not _LOWEST_RATE <= sample_rate <= _HIGHEST_RATE:
        raise InvalidInput(
            f"The sample rate must be from {_LOWEST_RATE} to {_HIGHEST_RATE} Hz, not {sample_rate}."
        )
    if format in ("pcm", "wav"):
        return Encoder(sample_rate, _wav_header(sample_rate) if format == "wav" else b"")
    if format in ("mulaw", "alaw"):  # G.711: one byte a sample, and no header
        return _FfmpegEncoder(f"pcm_{format}", format, sample_rate)
    return {"mp3": _mp3, "opus": _opus, "flac": _flac, "aac": _aac}[format](sample_rate, bitrate)


def complete(format: AudioFormat, streamed: bytes, frames: int) -> bytes:
    """Write into a joined stream of `frames` samples the sizes that were unknown at its start."""
    rest = memoryview(streamed)
    if format == "wav":
        riff, data = (struct.pack("<I", min(2 * frames + n, _UNKNOWN_SIZE)) for n in (36, 0))
        return b"".join([rest[:4], riff, rest[8:40], data, rest[_WAV_HEADER.size :]])
    if format == "flac":
        totals = (int.from_bytes(rest[_FLAC_TOTALS]) >> 36 << 36 | frames).to_bytes(8)
        return b"".join([rest[: _FLAC_TOTALS.start], totals, rest[_FLAC_TOTALS.stop :]])
    return streamed


def _wav_header(sample_rate: int) -> bytes:
    mono_16_bit = (16, 1, 1, sample_rate, 2 * sample_rate, 2, 16)
    return _WAV_HEADER.pack(
        b"RIFF", _UNKNOWN_SIZE, b"WAVE", b"fmt ", *mono_16_bit, b"data", _UNKNOWN_SIZE
    )


def _mp3(sample_rate: int, bitrate: int | None) -> Encoder:
    _require_rate("mp3", sample_rate, _MP3_RATES)
    if sample_rate >= 32_000:
        bitrate = _clamp(bitrate, 32_000, 320_000, default=128_000)
    else:
        bitrate = _clamp(bitrate, 8_000, 160_000 if sample_rate >= 16_000 else 64_000, 64_000)
    # No bit reservoir, because with one a frame is held back until later ones have filled it.
    bare = {"id3v2_version": "0", "write_xing": "0"}
    return _FfmpegEncoder("libmp3lame", "mp3", sample_rate, bitrate, reservoir="0", **bare)


def _opus(sample_rate: int, bitrate: int | None) -> Encoder:
    sample_rate = next((rate for rate in _OPUS_RATES if rate >= sample_rate), _OPUS_RATES[-1])
    bitrate = _clamp(bitrate, 6_000, 256_000, default=48_000)
    return _FfmpegEncoder("libopus", "ogg", sample_rate, bitrate, page_duration="40000")


def _flac(sample_rate: int, _bitrate: int | None) -> Encoder:
    options = {"frame_size": "1024", "metadata_header_padding": "0"}  # Short blocks stream sooner.
    return _FfmpegEncoder("flac", "flac", sample_rate, None, **options)


def _aac(sample_rate: int, bitrate: int | None) -> Encoder:
    _require_rate("aac", sample_rate, _AAC_RATES)
    # A frame of 1,024 samples holds at most 6,144 bits.
    bitrate = _clamp(bitrate, 16_000, 6 * sample_rate, default=min(96_000, 3 * sample_rate))
    return _FfmpegEncoder("aac", "adts", sample_rate, bitrate, aac_coder="fast")


def _require_rate(format: AudioFormat, sample_rate: int, rates: tuple[int, ...]) -> None:
    if sample_rate not in rates:
        listed = ", ".join(map(str, rates))
        raise InvalidInput(f"{format} cannot hold {sample_rate} Hz. Its sample rates are {listed}.")


def _clamp(bitrate: int | None, lowest: int, highest: int, default: int) -> int:
    return default if bitrate is None else min(max(bitrate, lowest), highest)


class _FfmpegEncoder(Encoder):
    """The codec and the muxer each take their own `options`. A lossy codec has a `bitrate`."""

    def __init__(
        self, codec: str, muxer: str, sample_rate: int, bitrate: int | None = None, **options: str
    ) -> None:
        super().__init__(sample_rate)
        self._frames = 0
        # Players do not recognise an MP3, Opus or AAC stream that has no frames.
        self._fewest_frames = sample_rate // 25 if bitrate else 0
        # This file cannot seek, so the muxer never goes back to bytes that have been sent.
        pipe = SimpleNamespace(write=self._unsent.extend)
        # "bitexact" leaves out version strings and fixes Ogg's otherwise random serial number.
        general = {"fflags": "+bitexact", "flush_packets": "1"}
        self._container = av.open(pipe, "w", muxer, options, container_options=general)
        self._stream = cast(av.AudioStream, self._container.add_stream(codec, sample_rate))
        self._stream.layout = "mono"
        if bitrate is None:
            self._stream.format = "s16"
        else:
            self._stream.bit_rate = bitrate
        self._container.start_encoding()

    def _encode(self, samples: NDArray[np.int16]) -> None:
        frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        frame.sample_rate, frame.pts = self.sample_rate, self._frames
        self._frames += len(samples)
        self._container.mux(self._stream.encode(frame))

    def finish(self) -> bytes:
        padding = self.push(np.zeros(max(0, self._fewest_frames - self._frames), np.float32))
        self._container.mux(self._stream.encode(None))
        self._container.close()
        return padding + self._take()
