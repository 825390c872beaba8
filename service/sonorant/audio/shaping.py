"""Tempo, sample rate and volume of a stream. The output does not depend on how the input is cut."""

import math
from collections.abc import Callable

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from sonorant.audio.clip import Samples
from sonorant.audio.filters import FilterChain
from sonorant.audio.loudness import Leveller

Effect = Callable[[Samples, bool], Samples]
"""Takes a chunk, and whether it is the last."""


class Shaper:
    """One stream's post-processing: levelling, time stretch, resampling, then gain and a limiter.

    `level` is for an engine that does not bring its voices to the target loudness itself.
    """

    def __init__(
        self,
        in_rate: int,
        out_rate: int,
        *,
        tempo: float = 1.0,
        volume_db: float = 0.0,
        level: bool = False,
    ) -> None:
        self._in_rate, self._level = in_rate, level
        self._part_effects = self._new_part_effects(tempo)
        self._stream_effects: list[Effect] = []
        if in_rate != out_rate:
            resampler = soxr.ResampleStream(in_rate, out_rate, 1, dtype="float32", quality="HQ")
            self._stream_effects.append(resampler.resample_chunk)
        self._stream_effects.append(_Volume(out_rate, volume_db).process)

    def push(self, samples: Samples) -> Samples:
        # The effects would spread one sample that is not finite over all those near it.
        finite = np.nan_to_num(np.asarray(samples, np.float32), posinf=1, neginf=-1)
        return _run(self._part_effects + self._stream_effects, finite, last=False)

    def restart(self, tempo: float) -> Samples:
        """Begin a part in another voice or at another tempo, and return the end of the last one."""
        end = _run(self._part_effects, np.empty(0, np.float32), last=True)
        self._part_effects = self._new_part_effects(tempo)
        return _run(self._stream_effects, end, last=False)

    def finish(self) -> Samples:
        """What is still held back. Nothing may be pushed after this."""
        return _run(self._part_effects + self._stream_effects, np.empty(0, np.float32), last=True)

    def _new_part_effects(self, tempo: float) -> list[Effect]:
        effects: list[Effect] = [Leveller(self._in_rate).process] if self._level else []
        return effects if tempo == 1 else [*effects, _TimeStretch(self._in_rate, tempo).process]


def _run(effects: list[Effect], samples: Samples, *, last: bool) -> Samples:
    for effect in effects:
        samples = effect(samples, last)
    return samples


class _TimeStretch:
    """A time stretch that keeps the pitch, by FFmpeg's atempo filter."""

    _BLOCK = 256

    def __init__(self, sample_rate: int, tempo: float) -> None:
        self._sample_rate = sample_rate
        self._tempo = tempo
        self._received = self._sent = 0
        # One atempo goes no lower than 0.5, and above 2 it skips audio instead of blending it.
        count = math.ceil(abs(math.log2(tempo)))
        atempo = ("atempo", str(tempo ** (1 / count)))
        self._chain = FilterChain(sample_rate, self._BLOCK, *[atempo] * count)

    def process(self, samples: Samples, last: bool) -> Samples:
        self._received += len(samples)
        # Flush with a second of silence, because the filter's own flush loses the last samples.
        silence = np.zeros(self._sample_rate if last else 0, np.float32)
        frames = self._chain.push(np.concatenate([samples, silence]))
        pieces = [frame.to_ndarray()[0] for frame in frames]
        stretched: Samples = np.concatenate([samples[:0], *pieces])
        if last:
            return stretched[: max(0, round(self._received / self._tempo) - self._sent)]
        self._sent += len(stretched)
        return stretched


class _Volume:
    """Gain with a look-ahead limiter, which lowers it smoothly around peaks above the ceiling.

    The output is not shifted in time. Only the end of each chunk waits for the next.
    FFmpeg's alimiter misses peaks between samples, and oversampling for it is much slower.
    """

    _DEFAULT_CEILING, _HIGHEST_CEILING = 10 ** (-2 / 20), 0.97
    """For true peaks. The first moves with the volume. Meters differ by tenths of a decibel, and
    at the default volume none must read over -1 dBFS."""
    _LOOK_AHEAD_SECONDS = 0.012
    """About a period of a low voice: a faster change of gain would be heard as distortion."""
    _REACH = 12
    """How many samples on either side are used to find the waveform between two samples."""

    def __init__(self, sample_rate: int, volume_db: float) -> None:
        self._gain = np.float32(10 ** (volume_db / 20))
        self._ceiling = min(self._DEFAULT_CEILING * float(self._gain), self._HIGHEST_CEILING)
        doublings = round(math.log2(self._LOOK_AHEAD_SECONDS * sample_rate))
        self._steps = [2**power for power in range(doublings)]
        self._look_ahead = sum(self._steps) + self._REACH
        self._held: Samples = np.zeros(self._look_ahead, np.float32)
        # Windowed sincs, for the points a quarter and a half of a sample to either side.
        offsets = np.arange(-self._REACH, self._REACH + 1) + np.array([[-2], [-1], [1], [2]]) / 4
        window = np.cos(np.pi * offsets / (2 * self._REACH + 2)) ** 2
        self._interpolators = (np.sinc(offsets) * window).astype(np.float32)

    def process(self, samples: Samples, last: bool) -> Samples:
        silence = np.zeros(self._look_ahead if last else 0, np.float32)
        loud = np.concatenate([self._held, samples * self._gain, silence])
        self._held = loud[-2 * self._look_ahead :]
        if len(loud) <= 2 * self._look_ahead:
            return loud[:0]
        # A moving minimum and then a moving mean, each built by doubling its width. Every
        # minimum in a sample's mean covers that sample, so the ceiling always holds.
        gains = self._ceiling / np.maximum(self._true_peaks(loud), self._ceiling)
        for step in self._steps:
            gains = np.minimum(gains[:-step], gains[step:])
        for step in self._steps:
            gains = (gains[:-step] + gains[step:]) / 2
        limited: Samples = loud[self._look_ahead : -self._look_ahead] * gains
        return limited

    def _true_peaks(self, samples: Samples) -> Samples:
        """The waveform's height around each sample, but for `_REACH` of them at either end."""
        peaks = np.abs(samples[self._REACH : -self._REACH])
        high = np.flatnonzero(peaks > self._ceiling / 2)  # The rest cannot matter.
        around = sliding_window_view(samples, 2 * self._REACH + 1)[high]
        for interpolator in self._interpolators:
            peaks[high] = np.maximum(peaks[high], np.abs((around * interpolator).sum(axis=1)))
        return peaks
