"""Samples to the bytes of an audio file, as a stream. The same samples give the same bytes."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Literal, Protocol, cast

import av
import numpy as np
from numpy.typing import NDArray

from sonorant.audio.clip import Samples
from sonorant.errors import InvalidInput

AudioFormat = Literal["wav", "pcm", "mp3", "opus", "flac", "aac", "mulaw", "alaw"]

MEDIA_TYPES: Mapping[AudioFormat, str] = MappingProxyType(
    {
        "wav": "audio/wav",
        "pcm": "audio/pcm",
        "mp3": "audio/mpeg",
        "opus": "audio/ogg",
        "flac": "audio/flac",
        "aac": "audio/aac",
        "mulaw": "audio/pcmu",
        "alaw": "audio/pcma",
    }
)

_LOWEST_RATE, _HIGHEST_RATE = 8_000, 192_000
_OPUS_RATES = (8_000, 12_000, 16_000, 24_000, 48_000)
_MP3_RATES = (8_000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
_AAC_RATES = (*_MP3_RATES, 64_000, 88_200, 96_000)
_UNKNOWN_SIZE = 0xFFFFFFFF
_WAV_HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")
_FLAC_TOTALS = slice(18, 26)
"""The bytes of STREAMINFO whose low 36 bits count the samples."""


class Encoder(Protocol):
    """One stream's encoder. The request's thread runs it, not the worker."""

    sample_rate: int
    """The rate of the samples to push, which for Opus may be above the one asked for."""

    def push(self, samples: Samples) -> bytes:
        """The next bytes of the stream, which may be none yet."""

    def finish(self) -> bytes:
        """The last bytes. Nothing may be pushed after this."""


def open_encoder(format: AudioFormat, sample_rate: int, bitrate: int | None) -> Encoder:
    """Start a mono stream. `bitrate`, in bits a second, is clamped to what the codec takes."""
    if not _LOWEST_RATE <= sample_rate <= _HIGHEST_RATE:
        raise InvalidInput(
            f"The sample rate must be from {_LOWEST_RATE} to {_HIGHEST_RATE} Hz, not {sample_rate}."
        )
    if format == "pcm":
        return _PcmEncoder(sample_rate, header=b"")
    if format == "wav":
        return _PcmEncoder(sample_rate, header=_wav_header(sample_rate))
    if format in ("mulaw", "alaw"):  # G.711: one byte a sample, and no header
        return _CodecEncoder(_Codec(f"pcm_{format}", format, sample_rate))
    codec = {"mp3": _mp3, "opus": _opus, "flac": _flac, "aac": _aac}[format]
    return _CodecEncoder(codec(sample_rate, bitrate))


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


def _to_int16(samples: Samples) -> NDArray[np.int16]:
    scaled: Samples = np.nan_to_num(samples).clip(-1, 32_767 / 32_768) * 32_768
    return scaled.round().astype(np.int16)


def _wav_header(sample_rate: int) -> bytes:
    mono_16_bit = (16, 1, 1, sample_rate, 2 * sample_rate, 2, 16)
    return _WAV_HEADER.pack(
        b"RIFF", _UNKNOWN_SIZE, b"WAVE", b"fmt ", *mono_16_bit, b"data", _UNKNOWN_SIZE
    )


class _PcmEncoder:
    def __init__(self, sample_rate: int, header: bytes) -> None:
        self.sample_rate = sample_rate
        self._header = header

    def push(self, samples: Samples) -> bytes:
        if not len(samples):
            return b""
        header, self._header = self._header, b""
        return header + _to_int16(samples).astype("<i2").tobytes()

    def finish(self) -> bytes:
        return self._header


@dataclass(frozen=True)
class _Codec:
    """FFmpeg's settings for one format."""

    name: str
    muxer: str
    sample_rate: int
    bitrate: int | None = None
    """None for a codec that has no choice of bitrate."""
    options: Mapping[str, str] = field(default_factory=dict)
    muxer_options: Mapping[str, str] = field(default_factory=dict)


def _mp3(sample_rate: int, bitrate: int | None) -> _Codec:
    _require_rate("mp3", sample_rate, _MP3_RATES)
    if sample_rate >= 32_000:
        bitrate = _clamp(bitrate, 32_000, 320_000, default=128_000)
    else:
        bitrate = _clamp(bitrate, 8_000, 160_000 if sample_rate >= 16_000 else 64_000, 64_000)
    # No bit reservoir, because with one a frame is held back until later ones have filled it.
    options, bare = {"reservoir": "0"}, {"id3v2_version": "0", "write_xing": "0"}
    return _Codec("libmp3lame", "mp3", sample_rate, bitrate, options, bare)


def _opus(sample_rate: int, bitrate: int | None) -> _Codec:
    sample_rate = next((rate for rate in _OPUS_RATES if rate >= sample_rate), _OPUS_RATES[-1])
    bitrate = _clamp(bitrate, 6_000, 256_000, default=48_000)
    return _Codec("libopus", "ogg", sample_rate, bitrate, muxer_options={"page_duration": "40000"})


def _flac(sample_rate: int, _bitrate: int | None) -> _Codec:
    short_blocks, no_padding = {"frame_size": "1024"}, {"metadata_header_padding": "0"}
    return _Codec("flac", "flac", sample_rate, None, short_blocks, no_padding)


def _aac(sample_rate: int, bitrate: int | None) -> _Codec:
    _require_rate("aac", sample_rate, _AAC_RATES)
    # A frame of 1,024 samples holds at most 6,144 bits.
    bitrate = _clamp(bitrate, 16_000, 6 * sample_rate, default=min(96_000, 3 * sample_rate))
    return _Codec("aac", "adts", sample_rate, bitrate, {"aac_coder": "fast"})


def _require_rate(format: AudioFormat, sample_rate: int, rates: tuple[int, ...]) -> None:
    if sample_rate not in rates:
        listed = ", ".join(map(str, rates))
        raise InvalidInput(f"{format} cannot hold {sample_rate} Hz. Its sample rates are {listed}.")


def _clamp(bitrate: int | None, lowest: int, highest: int, default: int) -> int:
    return default if bitrate is None else min(max(bitrate, lowest), highest)


class _Pipe:
    """A file that cannot seek, so that a muxer never goes back to bytes already sent."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, data: bytes) -> int:
        self._parts.append(data)
        return len(data)

    def take(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


class _CodecEncoder:
    def __init__(self, codec: _Codec) -> None:
        self.sample_rate = codec.sample_rate
        self._needs_a_frame = codec.bitrate is not None
        self._frames = 0
        self._pipe = _Pipe()
        # "bitexact" leaves out version strings and fixes Ogg's otherwise random serial number.
        options = {"fflags": "+bitexact", "flush_packets": "1", **codec.muxer_options}
        self._container = av.open(self._pipe, "w", codec.muxer, container_options=options)
        stream = self._container.add_stream(codec.name, codec.sample_rate, dict(codec.options))
        self._stream = cast(av.AudioStream, stream)
        self._stream.layout = "mono"
        if codec.bitrate is None:
            self._stream.format = "s16"
        else:
            self._stream.bit_rate = codec.bitrate
        self._container.start_encoding()

    def push(self, samples: Samples) -> bytes:
        if not len(samples):
            return b""
        frame = av.AudioFrame.from_ndarray(_to_int16(samples)[None], "s16", "mono")
        frame.sample_rate, frame.pts = self.sample_rate, self._frames
        self._frames += len(samples)
        self._container.mux(self._stream.encode(frame))
        return self._pipe.take()

    def finish(self) -> bytes:
        # Players do not recognise an MP3, Opus or AAC stream that has no frames.
        shortest = self.sample_rate // 25 if self._needs_a_frame else 0
        padding = self.push(np.zeros(max(0, shortest - self._frames), np.float32))
        self._container.mux(self._stream.encode(None))
        self._container.close()
        return padding + self._pipe.take()
