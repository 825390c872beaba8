"""Cutting audio into Whisper's windows, and telling which of them may hold speech.

Cuts fall in pauses, so that no word is split, and on both sides of a long silence.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sonorant.audio.clip import Clip
from sonorant.audio.pauses import deepest_pause

LONGEST_SECONDS = 30.0
# Whisper leaves a phrase that touches the 30 s mark unfinished, so windows stop short of it.
_CUT_BETWEEN = (18.0, 28.5)
_FRAME_SECONDS = 0.1
_SPEECH_BAND_HZ = (200, 3500)
_RANGE_DB = 50.0
_FLOOR_DB = -90.0
# A level that stays this steady for a second is silence, hiss or hum, and never speech.
_STEADY_FRAMES = 10
_STEADY_DB = 3.0
_LONG_SILENCE_SECONDS = 3.0
_MARGIN_SECONDS = 0.3

_VOICING_RATE, _VOICING_FRAME, _VOICING_HOP = 8_000, 512, 160
_PITCH_LAGS = slice(_VOICING_RATE // 400, _VOICING_RATE // 60)
_VOWEL_FRAMES = 3
# Noise reaches about 0.16; a vowel passes 0.45, even under noise as loud as itself.
_MIN_PERIODICITY = 0.25


@dataclass(frozen=True)
class AudioWindow:
    """A stretch of a clip, from `start` to `end` in seconds."""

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

    def is_steady(self) -> bool:
        """Whether this is silence or steady noise throughout."""
        levels = _levels(self.clip)
        return len(levels) == 0 or bool(np.ptp(levels) < _STEADY_DB)

    def quietest(self, earliest: float, latest: float) -> float:
        """The middle of the deepest pause between two times."""
        part = self.part(earliest, latest)
        return deepest_pause(self.source, part.start, part.end) - self.start


def windows(clip: Clip) -> Iterator[AudioWindow]:
    """Consecutive windows that cover the clip. Long silences get windows of their own."""
    rest = AudioWindow(clip, 0.0, clip.seconds)
    while rest.seconds >= _FRAME_SECONDS:
        cut = _next_cut(rest)
        yield rest.part(0.0, cut)
        rest = rest.part(cut, np.inf)


def is_voiced(clip: Clip) -> bool:
    """Whether the sound holds a pitch anywhere, for as long as a short vowel.

    This tells a voice from gusts, knocks and breath, on which Whisper invents words.
    """
    samples = clip.resampled(_VOICING_RATE).samples
    if len(samples) < _VOICING_FRAME + _VOICING_HOP * _VOWEL_FRAMES:
        return False
    frames = sliding_window_view(samples, _VOICING_FRAME)[::_VOICING_HOP]
    tapered = frames * np.hanning(_VOICING_FRAME)
    hertz = np.fft.rfftfreq(2 * _VOICING_FRAME, 1 / _VOICING_RATE)
    band = np.interp(hertz, [60, 200, 1000, 3000], [0, 1, 1, 0])
    # Autocorrelate by magnitudes, because by powers a rumble looks as periodic as a voice.
    correlation = np.fft.irfft(abs(np.fft.rfft(tapered, 2 * _VOICING_FRAME)) * band)
    periodicity = correlation[:, _PITCH_LAGS].max(axis=1) / (correlation[:, 0] + 1e-12)
    periodic = periodicity > _MIN_PERIODICITY
    return bool(sliding_window_view(periodic, _VOWEL_FRAMES).all(axis=1).any())


def _next_cut(rest: AudioWindow) -> float:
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
    if len(levels) < _STEADY_FRAMES:
        return []
    steady = np.ptp(sliding_window_view(levels, _STEADY_FRAMES), axis=1) < _STEADY_DB
    edges = np.flatnonzero(np.diff(steady, prepend=False, append=False)).reshape(-1, 2)
    frame = round(clip.sample_rate * _FRAME_SECONDS) / clip.sample_rate
    return [(first * frame, (last + _STEADY_FRAMES - 1) * frame) for first, last in edges.tolist()]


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
