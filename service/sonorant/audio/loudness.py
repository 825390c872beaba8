"""Loudness as ITU-R BS.1770 measures it, and bringing speech to the one that all voices have."""

import math
from collections import deque

import numpy as np
from numpy.typing import NDArray

from sonorant.audio.clip import Clip, Samples

TARGET_LUFS = -22.0
"""Where Kokoro's voices are. It leaves room for peaks, so the limiter seldom has work to do."""

_FRAME_SECONDS = 0.1
_FRAMES_A_BLOCK = 4
_ABSOLUTE_GATE = 10 ** (-70 / 10)
_RELATIVE_GATE = 10 ** (-10 / 10)
_OFFSET = 10 ** (-0.691 / 10)
_STANDARD_RATE = 48_000
_K_FILTERS = (
    ((1.53512486, -2.69169619, 1.19839281), (1.0, -1.69065929, 0.73248077)),  # high shelf
    ((1.0, -2.0, 1.0), (1.0, -1.99004745, 0.99007225)),  # high-pass
)
"""The numerator and the denominator of each biquad, at the standard's rate."""

Powers = NDArray[np.float64]


def _k_weighting(hertz: NDArray[np.floating]) -> Powers:
    """The factor on power at each frequency. It is 1 at 1 kHz."""
    z = np.exp(2j * np.pi * np.minimum(hertz.astype(np.float64) / _STANDARD_RATE, 0.5))
    response = math.prod(np.polyval(above, z) / np.polyval(below, z) for above, below in _K_FILTERS)
    return np.asarray(_OFFSET * np.abs(response) ** 2)


def _gated_loudness(powers: Powers) -> float | None:
    """In LUFS, from the K-weighted power of each frame. None if they are all but silent."""
    if not len(powers):
        return None
    width = min(_FRAMES_A_BLOCK, len(powers))
    blocks = np.convolve(powers, np.full(width, 1 / width), "valid")
    blocks = blocks[blocks > _ABSOLUTE_GATE]
    if not len(blocks):
        return None
    return 10 * math.log10(blocks[blocks > _RELATIVE_GATE * blocks.mean()].mean())


def loudness(clip: Clip) -> float | None:
    """The integrated loudness in LUFS, or None for silence."""
    meter = _Meter(clip.sample_rate)
    starts = range(0, len(clip.samples) - meter.size + 1, meter.size)
    return _gated_loudness(
        np.array([meter.power(clip.samples[i : i + meter.size]) for i in starts])
    )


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
    _SPEECH_GATE = 10 ** ((TARGET_LUFS - 25) / 10)
    """A quieter frame is a pause or a breath, and leaves the gain as it is."""
    _REMEMBERED_FRAMES = 300

    def __init__(self, sample_rate: int) -> None:
        self._meter = _Meter(sample_rate)
        self._frame: Samples = np.empty(0, np.float32)
        self._gains: Samples = np.ones(self._meter.size, np.float32)
        """For each sample of the frame in hand."""
        self._gain_db = 0.0
        self._powers: deque[float] = deque(maxlen=self._REMEMBERED_FRAMES)

    def process(self, samples: Samples, last: bool) -> Samples:
        levelled = [samples[:0]]
        while len(samples):
            filled = len(self._frame)
            part, samples = np.split(samples, [self._meter.size - filled])
            levelled.append(part * self._gains[filled : filled + len(part)])
            self._frame = np.concatenate([self._frame, part])
            if len(self._frame) == self._meter.size:
                self._end_frame()
        return np.concatenate(levelled)

    def _end_frame(self) -> None:
        power, before = self._meter.power(self._frame), self._gain_db
        self._frame = self._frame[:0]
        self._powers.append(power)
        if power > self._SPEECH_GATE and (measured := _gated_loudness(np.array(self._powers))):
            wanted = np.clip(TARGET_LUFS - measured, -self._MAX_GAIN_DB, self._MAX_GAIN_DB)
            self._gain_db += float(np.clip(wanted - before, -self._MAX_FALL_DB, self._MAX_RISE_DB))
        decibels = np.linspace(before, self._gain_db, self._meter.size, dtype=np.float32)
        self._gains = np.power(np.float32(10), decibels / 20)


class _Meter:
    """The K-weighted power of a frame, from its spectrum."""

    def __init__(self, sample_rate: int) -> None:
        self.size = round(_FRAME_SECONDS * sample_rate)
        self._weights = 2 * _k_weighting(np.fft.rfftfreq(self.size, 1 / sample_rate)) / self.size**2

    def power(self, frame: Samples) -> float:
        return float((np.abs(np.fft.rfft(frame)) ** 2 * self._weights).sum())
