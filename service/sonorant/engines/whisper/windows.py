"""Where to cut long audio: in its pauses, so that no word is split, and around its silences."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sonorant.audio.clip import Clip

LONGEST_SECONDS = 30.0
# Whisper leaves a phrase that touches the 30 s mark unfinished, so windows stop short of it.
_CUT_BETWEEN = (18.0, 28.5)
_FRAME_SECONDS = 0.1
_SPEECH_BAND_HZ = (200, 3500)
_RANGE_DB = 50.0
_FLOOR_DB = -90.0
# Speech never holds its level for a second. Silence, hiss and hum do.
_STILL_FRAMES = 10
_STILL_DB = 3.0
_LONG_SILENCE_SECONDS = 3.0
_MARGIN_SECONDS = 0.3


@dataclass(frozen=True)
class Window:
    """A stretch of a clip, in seconds."""

    source: Clip
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def clip(self) -> Clip:
        rate = self.source.sample_rate
        return Clip(self.source.samples[round(self.start * rate) : round(self.end * rate)], rate)

    def part(self, start: float, end: float) -> Self:
        """Times are from this window's start, and are kept inside it."""
        first, last = (min(max(self.start + time, self.start), self.end) for time in (start, end))
        return type(self)(self.source, first, last)

    def is_still(self) -> bool:
        """Whether this is silence or steady noise throughout."""
        levels = _levels(self.clip)
        return len(levels) == 0 or bool(np.ptp(levels) < _STILL_DB)

    def quietest(self, earliest: float, latest: float) -> float:
        """The middle of the deepest pause between two times."""
        part = self.part(earliest, latest)
        hop = self.source.sample_rate // 100
        power = np.square(_frames(part.clip.samples, hop)).mean(axis=1)
        if len(power) == 0:
            return part.start - self.start
        # A taper longer than the closure of a stop consonant prefers the gaps between words.
        taper = np.hanning(31)
        smooth = np.convolve(np.pad(np.sqrt(power), 15, mode="edge"), taper, mode="valid")
        return part.start - self.start + int(smooth.argmin()) * hop / self.source.sample_rate


def windows(clip: Clip) -> Iterator[Window]:
    """Consecutive windows that cover the clip. Long silences get windows of their own."""
    rest = Window(clip, 0.0, clip.seconds)
    while rest.seconds >= _FRAME_SECONDS:
        cut = _next_cut(rest)
        yield rest.part(0.0, cut)
        rest = rest.part(cut, np.inf)


def _next_cut(rest: Window) -> float:
    ahead = rest.part(0.0, LONGEST_SECONDS)
    is_last = rest.seconds <= LONGEST_SECONDS
    for start, end in _silences(ahead.clip):
        ends_clip = is_last and end > ahead.seconds - _FRAME_SECONDS
        if start == 0:
            return ahead.seconds if ends_clip else end - _MARGIN_SECONDS
        if ends_clip or end - start >= _LONG_SILENCE_SECONDS:
            return start + _MARGIN_SECONDS
    return ahead.seconds if is_last else ahead.quietest(*_CUT_BETWEEN)


def _silences(clip: Clip) -> list[tuple[float, float]]:
    levels = _levels(clip)
    if len(levels) < _STILL_FRAMES:
        return []
    still = np.ptp(sliding_window_view(levels, _STILL_FRAMES), axis=1) < _STILL_DB
    edges = np.flatnonzero(np.diff(still, prepend=False, append=False)).reshape(-1, 2)
    frame = round(clip.sample_rate * _FRAME_SECONDS) / clip.sample_rate
    return [(first * frame, (last + _STILL_FRAMES - 1) * frame) for first, last in edges.tolist()]


def _levels(clip: Clip) -> NDArray[np.float64]:
    """Each frame's level in the band of speech, in dB, with everything inaudible at one floor."""
    size = round(clip.sample_rate * _FRAME_SECONDS)
    spectrum = np.fft.rfft(_frames(clip.samples, size) * np.hanning(size), norm="forward")
    low, high = (round(hertz * _FRAME_SECONDS) for hertz in _SPEECH_BAND_HZ)
    levels = 10 * np.log10(np.square(abs(spectrum[:, low:high])).sum(axis=1) + 1e-20)
    floor = max(_FLOOR_DB, levels.max(initial=_FLOOR_DB) - _RANGE_DB)
    return np.asarray(np.maximum(levels, floor))


def _frames(samples: NDArray[np.float32], size: int) -> NDArray[np.float32]:
    return samples[: len(samples) // size * size].reshape(-1, size)
