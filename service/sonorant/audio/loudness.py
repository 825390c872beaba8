"""Loudness as ITU-R BS.1770 measures it, and bringing speech to the one that all voices have."""

from collections import deque
from collections.abc import Collection, Iterator

import numpy as np

from sonorant.audio.clip import Clip, Samples
from sonorant.audio.filters import FilterChain

TARGET_LUFS = -22.0
"""Where Kokoro's voices are. It leaves room for peaks, so the limiter seldom has work to do."""

_SILENCE_LUFS = -70.0


def loudness(clip: Clip) -> float | None:
    """The integrated loudness in LUFS, or None for silence and for less than 400 ms."""
    return _integrated(list(_Meter(clip.sample_rate).push(clip.samples)))


def level_in_place(clip: Clip) -> None:
    """Bring a clip to the target, or as near as its peaks allow."""
    if (measured := loudness(clip)) is not None:
        peak = max(float(clip.samples.max()), -float(clip.samples.min()))
        clip.samples[:] *= min(10 ** ((TARGET_LUFS - measured) / 20), 1 / peak)


class Leveller:
    """Steers a stream to the target by the loudness of all that came before. It holds nothing back.

    The gain settles as the stream goes on, so quiet and loud passages keep their contrast.
    """

    _MAX_GAIN_DB = 15.0
    _MAX_RISE_DB, _MAX_FALL_DB = 1.0, 2.0
    """In one frame."""
    _SPEECH_GATE = TARGET_LUFS - 25
    """A quieter frame is a pause or a breath, and leaves the gain as it is."""
    _REMEMBERED_FRAMES = 300

    def __init__(self, sample_rate: int) -> None:
        self._meter = _Meter(sample_rate)
        self._filled = 0
        self._gains: Samples = np.ones(self._meter.size, np.float32)
        """For each sample of the frame in hand."""
        self._gain_db = 0.0
        self._readings: deque[float] = deque(maxlen=self._REMEMBERED_FRAMES)
        # Fill the meter's window with silence, so that the very first frame gives a reading.
        self._readings.extend(self._meter.push(np.zeros(3 * self._meter.size, np.float32)))

    def process(self, samples: Samples, last: bool) -> Samples:
        levelled = [samples[:0]]
        while len(samples):
            part, samples = np.split(samples, [self._meter.size - self._filled])
            levelled.append(part * self._gains[self._filled : self._filled + len(part)])
            self._readings.extend(self._meter.push(part))
            self._filled = (self._filled + len(part)) % self._meter.size
            if not self._filled:
                self._end_frame()
        return np.concatenate(levelled)

    def _end_frame(self) -> None:
        before, measured = self._gain_db, _integrated(self._readings)
        if measured is not None and self._readings[-1] > self._SPEECH_GATE:
            wanted = np.clip(TARGET_LUFS - measured, -self._MAX_GAIN_DB, self._MAX_GAIN_DB)
            self._gain_db += float(np.clip(wanted - before, -self._MAX_FALL_DB, self._MAX_RISE_DB))
        decibels = np.linspace(before, self._gain_db, self._meter.size, dtype=np.float32)
        self._gains = np.power(np.float32(10), decibels / 20)


class _Meter:
    """FFmpeg's ebur128. After each frame of 100 ms, it gives the loudness of the last 400 ms."""

    def __init__(self, sample_rate: int) -> None:
        self.size = sample_rate // 10
        self._chain = FilterChain(sample_rate, self.size, ("ebur128", "metadata=1"))

    def push(self, samples: Samples) -> Iterator[float]:
        return (float(frame.metadata["lavfi.r128.M"]) for frame in self._chain.push(samples))


def _integrated(readings: Collection[float]) -> float | None:
    """Their gated mean. The filter's own never forgets, so it could not follow a long stream."""
    levels = np.array(readings)
    powers = 10 ** (levels[levels > _SILENCE_LUFS] / 10)
    return float(10 * np.log10(powers[powers > powers.mean() / 10].mean())) if len(powers) else None
