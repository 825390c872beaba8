"""Where speech can be cut without splitting a word."""

import numpy as np

from sonorant.audio.clip import Clip

_FRAMES_PER_SECOND = 100
_TAPER_FRAMES = 31
"""Longer than the closure of a stop consonant, so that the gaps between words are preferred."""


def deepest_pause(clip: Clip, earliest: float, latest: float) -> float:
    """The quietest moment between two times, in seconds from the start of the clip."""
    rate, earliest = clip.sample_rate, min(max(earliest, 0.0), clip.seconds)
    hop = rate // _FRAMES_PER_SECOND
    samples = clip.samples[round(earliest * rate) : round(max(latest, 0.0) * rate)]
    if len(samples) < hop:
        return earliest
    levels = np.sqrt(np.square(samples[: len(samples) // hop * hop].reshape(-1, hop)).mean(axis=1))
    padded = np.pad(levels, _TAPER_FRAMES // 2, mode="edge")
    smooth = np.convolve(padded, np.hanning(_TAPER_FRAMES), mode="valid")
    return earliest + int(smooth.argmin()) * hop / rate
