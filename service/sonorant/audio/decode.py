"""Uploaded audio to samples. The bytes are untrusted: nothing that they name is ever opened.

A file is read twice: `scan` measures it, so that its memory can be claimed before `decode`.
"""

import io
import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import NamedTuple

import av
import numpy as np
import soundfile
import soxr
from av.container import InputContainer
from numpy.typing import NDArray

from sonorant.audio.clip import Clip, Samples
from sonorant.errors import InvalidInput, TooLarge, Unavailable

_LOWEST_RATE, _HIGHEST_RATE = 4_000, 384_000
_MOST_CHANNELS = 32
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
}  # fmt: skip
"""By demuxer. Only these may run: others, such as playlists, open the files that they list."""
_NOT_AUDIO = (
    "The audio is not in a known format, or is cut short. Send the contents of a WAV, FLAC, MP3, "
    "Ogg, M4A, AAC or WebM file, not its path or URL."
)


class _Block(NamedTuple):
    frames: Samples
    """[frames, channels]"""
    sample_rate: int


@dataclass(frozen=True, eq=False)
class AudioFile:
    """A file that `scan` has read through and found good. None of its samples are in memory."""

    frames: int
    sample_rate: int
    _blocks: Callable[[], Generator[_Block]]
    _channel: int | None
    """The channel to use, or None for the mean of them all."""
    _peak: float

    @property
    def seconds(self) -> float:
        return self.frames / self.sample_rate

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
        frames = block.frames
        if self._channel is not None:  # A later part of a concatenated file may have fewer.
            mono = frames[:, min(self._channel, frames.shape[1] - 1)]
        else:
            mono = _mean_of_channels(frames)
        # Floating-point files may go past full scale; clipping them would change the voice.
        return (mono / max(1.0, self._peak)).astype(np.float32, copy=False)


def scan(data: bytes, *, max_seconds: float, gone: Callable[[], bool] = lambda: False) -> AudioFile:
    """Check a whole file and measure it, since a header may lie about the length or omit it.

    `gone` is asked now and then, here and in `AudioFile.decode`, and ends the work when true.
    """
    if not data:
        raise InvalidInput("The audio is empty.")
    if data.startswith((b"RIFF", b"RF64", b"fLaC")) or _is_one_vorbis_stream(data):
        try:
            return _measure(partial(_blocks, _read_with_soundfile, data, gone), max_seconds)
        except soundfile.SoundFileError:
            pass  # FFmpeg reads more of WAV's codecs, and FLAC of unstated length.
    return _measure(partial(_blocks, _read_with_ffmpeg, data, gone), max_seconds)


def decode(data: bytes, *, max_seconds: float, sample_rate: int | None = None) -> Clip:
    """Decode a whole file to mono, by default at its own sample rate."""
    return scan(data, max_seconds=max_seconds).decode(sample_rate)


def file_extension(data: bytes) -> str:
    """The extension, with its dot, that a file with these contents should have."""
    with _open(data) as container:
        return _EXTENSIONS[container.format.name.partition(",")[0]]


def _is_one_vorbis_stream(data: bytes) -> bool:
    """Such a file goes to libsndfile, because FFmpeg gets its length wrong by up to a block.

    Chained streams do not, because libsndfile reads only the first of them.
    """
    return data.startswith(b"\x01vorbis", 28) and data.count(b"OggS\0\x02") == 1


def _blocks(
    read: Callable[[bytes], Generator[_Block]], data: bytes, gone: Callable[[], bool]
) -> Generator[_Block]:
    with closing(read(data)) as blocks:
        for number, block in enumerate(blocks, start=1):
            if number % _BLOCKS_BETWEEN_CHECKS == 0 and gone():
                raise Unavailable("decoding was cancelled")
            yield block


def _measure(read: Callable[[], Generator[_Block]], max_seconds: float) -> AudioFile:
    length, peak, channels = 0, 0.0, _ChannelEnergies()
    with closing(read()) as blocks:
        for frames, sample_rate in blocks:
            length += len(frames)
            _check_length(length, sample_rate, max_seconds)
            if not math.isfinite(loudest := float(np.abs(frames).max(initial=0))):
                raise InvalidInput("The audio has samples that are NaN or infinite.")
            peak = max(peak, loudest)
            channels.add(frames)
    if not length:
        raise InvalidInput("The audio file holds no samples.")
    return AudioFile(length, sample_rate, read, channels.best(), peak)


def _check_length(frames: int, sample_rate: int, max_seconds: float) -> None:
    if frames > max_seconds * sample_rate:
        raise TooLarge(f"The audio is longer than the limit of {max_seconds:g} seconds.")
    if frames > max(max_seconds * _USUAL_RATE, _ALWAYS_ALLOWED_FRAMES):
        raise TooLarge(
            f"The audio is too long for its rate of {sample_rate:,} Hz: "
            f"resample it to {_USUAL_RATE:,} Hz or less."
        )


class _ChannelEnergies:
    """Finds out whether a file's channels cancel when mixed, as they do if one is inverted."""

    def __init__(self) -> None:
        self._of_each = np.zeros(_MOST_CHANNELS)
        self._of_sum = 0.0

    def add(self, frames: Samples) -> None:
        if (channels := frames.shape[1]) > 1:
            by_channel = frames.T.astype(np.float64, order="C")
            self._of_each[:channels] += np.square(by_channel).sum(axis=1)
            self._of_sum += np.square(by_channel.sum(axis=0)).sum()

    def best(self) -> int | None:
        """The loudest channel if they cancel. Unrelated channels would add up their energies."""
        cancel = self._of_sum < self._of_each.sum() / 2
        return int(self._of_each.argmax()) if cancel else None


def _mean_of_channels(frames: Samples) -> NDArray[np.floating]:
    if frames.shape[1] == 1:
        return frames[:, 0]
    # Transposed first, because NumPy is slow to reduce a short last axis.
    mean: NDArray[np.float64] = frames.T.astype(np.float64, order="C").mean(axis=0)
    return mean


def _resampled(blocks: Iterator[Samples], from_rate: int, to_rate: int) -> Iterator[Samples]:
    if from_rate == to_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(from_rate, to_rate, 1)
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def _check_layout(sample_rate: int, channels: int) -> None:
    if not _LOWEST_RATE <= sample_rate <= _HIGHEST_RATE:
        raise InvalidInput(
            f"The audio's sample rate is {sample_rate:,} Hz; "
            f"it must be from {_LOWEST_RATE:,} to {_HIGHEST_RATE:,} Hz."
        )
    if channels > _MOST_CHANNELS:
        raise InvalidInput(f"The audio has {channels} channels; the limit is {_MOST_CHANNELS}.")


def _with_data_size(data: bytes) -> bytes:
    """Some servers stream WAV with a data size of 0, which libsndfile reads as no samples."""
    position = data.find(b"data\0\0\0\0", 12, 4096) if data.startswith(b"RIFF") else -1
    if position < 0 or position != data.find(b"data", 12):
        return data
    return data[: position + 4] + b"\xff\xff\xff\xff" + data[position + 8 :]


def _read_with_soundfile(data: bytes) -> Generator[_Block]:
    with soundfile.SoundFile(io.BytesIO(_with_data_size(data))) as file:
        _check_layout(file.samplerate, file.channels)
        while len(frames := file.read(_BLOCK_FRAMES, "float32", always_2d=True)):
            yield _Block(frames, file.samplerate)


def _open(data: bytes) -> InputContainer:
    options = {
        "format_whitelist": ",".join(_EXTENSIONS),
        "protocol_whitelist": "none",
        # Opening a file probes every stream, which would decode a cover picture of any size.
        "max_pixels": "1",
    }
    try:
        return av.open(io.BytesIO(data), "r", options=options, metadata_errors="ignore")
    except (av.FFmpegError, OSError, ValueError, OverflowError) as error:
        raise InvalidInput(_NOT_AUDIO) from error


def _read_with_ffmpeg(data: bytes) -> Generator[_Block]:
    with _open(data) as container:
        if not container.streams.audio:
            raise InvalidInput("The file has no audio track.")
        try:
            for frame in _at_one_rate(_frames(container)):
                samples = np.asarray(frame.to_ndarray(), np.float32).reshape(frame.samples, -1)
                yield _Block(samples, frame.sample_rate)
        except (av.FFmpegError, OSError, ValueError, OverflowError) as error:
            raise InvalidInput("The audio file is damaged, or its codec is not known.") from error


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    bad_packets = 0
    for packet in container.demux(container.streams.audio[0]):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            bad_packets += 1
            if bad_packets > _MOST_BAD_PACKETS:
                raise


def _at_one_rate(frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Interleaved floats at the first frame's rate, which can change in concatenated files."""
    first_rate = None
    for (rate, layout, _), run in groupby(frames, lambda f: (f.rate, f.layout, f.format.name)):
        _check_layout(rate, layout.nb_channels)
        first_rate = first_rate or rate
        resampler = av.AudioResampler("flt", layout, first_rate)
        for frame in run:
            yield from resampler.resample(frame)
        yield from resampler.resample(None)
