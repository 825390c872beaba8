"""Voice activity detection: whether a recording has enough sound, and whether that is speech."""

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

_JUDGED_SECONDS = 30
_RATE, _FRAME, _HOP = 8_000, 512, 256
_BINS = slice(9, 224)
"""From 140 to 3,500 Hz."""
_NOTE_HOPS = 4
"""128 ms. A voice's pitch or level has usually moved on by then, and a note's has not."""
_MAX_HELD_SHARE = 0.42
"""Of the loud frames. Read speech reaches 0.23, or 0.3 with a long echo."""
_MIN_RANGE_DB = 3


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


def sounds_like_speech(clip: Clip) -> bool:
    """False for a tone, held notes and steady noise. The clip must pass `require_speech`.

    It is a rule of thumb, fit for a warning and not for a refusal: singing or drums may pass.
    """
    start = round(int(_is_sound(clip).argmax()) * _HOP_SECONDS * clip.sample_rate)
    opening = Clip(clip.samples[start:][: _JUDGED_SECONDS * clip.sample_rate], clip.sample_rate)
    frames = sliding_window_view(opening.resampled(_RATE).samples, _FRAME)[::_HOP]
    spectra = np.abs(np.fft.rfft(frames * np.hanning(_FRAME)))[:, _BINS]
    levels = 10 * np.log10(np.square(spectra).sum(axis=1) + 1e-20)
    quiet, loud = np.percentile(levels, [10, 90])
    return bool(loud - quiet > _MIN_RANGE_DB and _held_share(spectra, levels) < _MAX_HELD_SHARE)


def _held_share(spectra: NDArray[np.float64], levels: NDArray[np.float64]) -> float:
    """How many of the loud frames keep their harmonics, and hold or slowly fade, as notes do."""
    compressed = np.sqrt(spectra)
    harmonics = compressed[:, 4:-4] - sliding_window_view(compressed, 9, axis=1).mean(axis=2)
    harmonics /= np.linalg.norm(harmonics, axis=1, keepdims=True) + 1e-12
    now, later = slice(None, -_NOTE_HOPS), slice(_NOTE_HOPS, None)
    same_harmonics = (harmonics[now] * harmonics[later]).sum(axis=1) > 0.6
    rise_db = levels[later] - levels[now]
    held = same_harmonics & (rise_db > -9) & (rise_db < 3)
    return float(held[levels[now] > np.percentile(levels[now], 95) - 12].mean())


def _seconds_of_sound(clip: Clip) -> float:
    return int(np.count_nonzero(_is_sound(clip))) * _HOP_SECONDS


def _is_sound(clip: Clip) -> NDArray[np.bool_]:
    """For each frame, whether it stands out from the background."""
    levels = _levels_db(clip)
    audible = levels[levels > _DIGITAL_SILENCE_DB]
    background = float(np.percentile(audible, 10)) if len(audible) else _FAINTEST_DB
    return levels > min(max(background + _ABOVE_BACKGROUND_DB, _FAINTEST_DB), _LOUD_DB)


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
