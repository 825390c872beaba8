"""Whether a recording has enough sound to hold speech."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sonorant.audio.clip import Clip
from sonorant.errors import InvalidInput

_HOP_SECONDS = 0.05
_BAND_HZ = (135, 4_000)
"""Above mains hum and its strongest harmonic, and below most of any hiss."""
_DIGITAL_SILENCE_DB = -110
_FAINTEST_DB = -80
_LOUD_DB = -30
"""Anything louder counts as sound even at a steady level, as speech in loud noise is."""
_ABOVE_BACKGROUND_DB = 5
_SHORTEST_WORD_SECONDS = 0.15
_SHORTEST_REFERENCE_SECONDS = 0.8


def has_speech(clip: Clip) -> bool:
    """False for silence, faint hiss, a constant offset and hum."""
    return _seconds_of_sound(clip) >= _SHORTEST_WORD_SECONDS


def require_speech(clip: Clip) -> None:
    """Refuse a reference that has too little sound to clone a voice from."""
    seconds = _seconds_of_sound(clip)
    if seconds >= _SHORTEST_REFERENCE_SECONDS:
        return
    if clip.seconds < _SHORTEST_REFERENCE_SECONDS:
        problem = f"is too short ({clip.seconds:.1f} s)"
    elif seconds < _SHORTEST_WORD_SECONDS:
        problem = "is silent, or holds only background noise"
    else:
        problem = f"is too short ({seconds:.1f} s of sound; the rest is silent)"
    raise InvalidInput(f"The reference audio {problem}. It needs at least a second of speech.")


def _seconds_of_sound(clip: Clip) -> float:
    """For how long it stands out from the background."""
    levels = _levels_db(clip)
    audible = levels[levels > _DIGITAL_SILENCE_DB]
    background = float(np.percentile(audible, 10)) if len(audible) else _FAINTEST_DB
    threshold = min(max(background + _ABOVE_BACKGROUND_DB, _FAINTEST_DB), _LOUD_DB)
    return int(np.count_nonzero(levels > threshold)) * _HOP_SECONDS


def _levels_db(clip: Clip) -> NDArray[np.float64]:
    """The level in the band of speech, in dB below full scale, of half-overlapping frames."""
    hop = round(_HOP_SECONDS * clip.sample_rate)
    if len(clip.samples) < 2 * hop:
        return np.empty(0)
    frames = sliding_window_view(clip.samples, 2 * hop)[::hop]
    window = np.hanning(2 * hop).astype(np.float32)
    low, high = (round(hertz * 2 * _HOP_SECONDS) for hertz in _BAND_HZ)
    # A few seconds at a time, so that an hour's recording needs no more memory than a short one.
    energies = [
        np.square(np.abs(np.fft.rfft(frames[start : start + 128] * window)[:, low:high])).sum(1)
        for start in range(0, len(frames), 128)
    ]
    power = np.concatenate(energies, dtype=np.float64) / (hop * np.square(window).sum())
    levels: NDArray[np.float64] = 10 * np.log10(power + 1e-20)
    return levels
