"""How far apart two voices are, by their long-term spectra.

It needs no model, and it is rough: the microphone and the room count as much as the speaker does.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sonorant.audio.clip import Clip

_RATE, _FRAME, _HOP = 16_000, 1024, 256
_BAND_EDGES_HZ = np.geomspace(280, 7200, 41) - 200
"""Close together in the bass, as on the mel scale, where the bands resolve the pitch."""
_SPEECH_RANGE_DB = 25


def timbre_distance(clip: Clip, other: Clip) -> float:
    """In dB: the root mean square difference between the shapes of their spectra."""
    return float((_long_term_spectrum(clip) - _long_term_spectrum(other)).std())


def _long_term_spectrum(clip: Clip) -> NDArray[np.float64]:
    """The mean level of each band over the frames of speech."""
    samples = np.pad(clip.resampled(_RATE).samples, (0, _FRAME))
    frames = sliding_window_view(samples, _FRAME)[::_HOP] * np.hanning(_FRAME)
    edges = (_BAND_EDGES_HZ * _FRAME / _RATE).round().astype(int)
    power = np.add.reduceat(np.abs(np.fft.rfft(frames)) ** 2, edges, axis=1)[:, :-1] + 1e-10
    levels = 10 * np.log10(power.sum(axis=1))
    speech = levels >= np.percentile(levels, 95) - _SPEECH_RANGE_DB
    return np.asarray(10 * np.log10(power[speech]).mean(axis=0))
