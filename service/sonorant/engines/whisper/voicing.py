"""Telling a voice from gusts, knocks and breath, on which Whisper invents words."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sonorant.audio.clip import Clip

_RATE = 8_000
_FRAME, _HOP = 512, 160
_PERIODS = slice(_RATE // 400, _RATE // 60)
_HELD_FRAMES = 3
# Noise reaches about 0.16; a vowel passes 0.45, even under noise as loud as itself.
_PERIODIC = 0.25


def is_voiced(clip: Clip) -> bool:
    """Whether the sound holds a pitch anywhere, for as long as a short vowel."""
    samples = clip.resampled(_RATE).samples
    if len(samples) < _FRAME + _HOP * _HELD_FRAMES:
        return False
    frames = sliding_window_view(samples, _FRAME)[::_HOP] * np.hanning(_FRAME)
    band = np.interp(np.fft.rfftfreq(2 * _FRAME, 1 / _RATE), [60, 200, 1000, 3000], [0, 1, 1, 0])
    # Magnitudes, not powers: otherwise a rumble correlates with itself as well as a voice does.
    correlation = np.fft.irfft(abs(np.fft.rfft(frames, 2 * _FRAME)) * band)
    periodicity = correlation[:, _PERIODS].max(axis=1) / (correlation[:, 0] + 1e-12)
    return bool((sliding_window_view(periodicity, _HELD_FRAMES) > _PERIODIC).all(axis=1).any())
