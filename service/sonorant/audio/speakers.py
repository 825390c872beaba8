"""Telling the speakers of one recording apart.

A small network turns each frame's spectrum into a vector, and the mean over some speech describes
its speaker. `tools/fit_speakers.py` trains it. It is no verifier: it only compares within a clip.
"""

from functools import cache
from itertools import accumulate
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from safetensors.numpy import load_file

from sonorant.audio.clip import Samples
from sonorant.audio.vad import FRAME, SAMPLE_RATE

WEIGHTS = Path(__file__).with_name("speakers.safetensors")
FFT = 2 * FRAME
BAND_EDGES = np.round((np.geomspace(560, 8100, 97) - 500) * FFT / SAMPLE_RATE).astype(int)
"""In bins, from 60 to 7,600 Hz. The low bands are narrow enough to resolve the pitch."""
RANGE_DB = 45
"""What lies further below a frame's level is ignored, since it is more room than speaker."""

_BLOCK = 8
"""Frames that are given to one speaker together. So few keep BLAS from starting threads, too."""
_CONTEXT = np.hanning(11)
"""Over blocks. One alone says more about its words than about its speaker."""
_COST_OF_A_TURN = 1.5
_FEWEST_BLOCKS, _SMALLEST_SHARE = 4, 0.1
_SAME_SPEAKER = 0.5
"""Chosen for few false alarms, on the speakers that training left out."""


def spectra(samples: Samples) -> Samples:
    """[frames, bins] of power, each centred on one of the voice detector's frames."""
    frames = sliding_window_view(np.pad(samples, FRAME // 2), FFT)[::FRAME]
    return np.square(np.abs(np.fft.rfft(frames * np.hanning(FFT).astype(np.float32))))


def band_power(spectra: Samples) -> Samples:
    return np.add.reduceat(spectra, BAND_EDGES, axis=1)[:, :-1] + np.float32(1e-12)


def features(bands: Samples) -> Samples:
    """The shape of each frame's spectrum, whatever its level."""
    shape: Samples = np.log10(bands / bands.sum(-1, keepdims=True) + 10 ** (-RANGE_DB / 10)) + 3
    return shape


def main_speaker(bands: Samples, durations: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Which of these frames of speech are those of whoever speaks most."""
    if len(bands) < 2 * _FEWEST_BLOCKS * _BLOCK:
        return np.ones(len(bands), bool)
    vectors = _unit(_embed(bands))
    kept = np.arange(len(vectors))
    weights = np.add.reduceat(durations, _BLOCK * kept)
    while (side := _split(vectors[kept])) is not None:
        kept = max(kept[side], kept[~side], key=lambda blocks: weights[blocks].sum())
    return np.isin(np.minimum(np.arange(len(bands)) // _BLOCK, len(vectors) - 1), kept)


def _embed(bands: Samples) -> Samples:
    """A vector for each whole block."""
    x = features(bands[: len(bands) // _BLOCK * _BLOCK]).reshape(-1, _BLOCK, bands.shape[1])
    weights = _weights()
    for layer in ("0", "1", "2"):
        x = np.maximum(x @ weights[f"{layer}.weight"] + weights[f"{layer}.bias"], 0)
    vectors: Samples = (x @ weights["3.weight"]).mean(1) + weights["3.bias"]
    return vectors


def _split(vectors: Samples) -> NDArray[np.bool_] | None:
    """One of two clusters, by k-means. None unless they are two people."""
    reach = len(_CONTEXT) // 2
    smooth = _unit(np.apply_along_axis(np.convolve, 0, vectors, _CONTEXT)[reach:-reach])
    centred = smooth - smooth.mean(0)
    side = centred @ np.linalg.svd(centred, full_matrices=False).Vh[0] > 0
    for _ in range(3):
        centres = _unit(np.stack([vectors[side].sum(0), vectors[~side].sum(0)]))
        side = _sides(vectors @ (centres[0] - centres[1]))
    fewer, more = sorted((side.sum(), (~side).sum()))
    if fewer < max(_FEWEST_BLOCKS, _SMALLEST_SHARE * len(vectors)):
        return None
    # One person's speech can also be split in two, the more easily into short turns.
    turns = 1 + np.count_nonzero(np.diff(side))
    doubt = turns * (1 / fewer + 1 / more)
    return side if centres[0] @ centres[1] + doubt < _SAME_SPEAKER else None


def _sides(scores: Samples) -> NDArray[np.bool_]:
    """The signs that best fit the scores, if each change has a cost: Viterbi's, for two states."""
    cost = _COST_OF_A_TURN
    leads = list(accumulate(scores.tolist(), lambda lead, new: min(max(lead, -cost), cost) + new))
    sides = [leads[-1] > 0]
    for lead in reversed(leads[:-1]):
        sides.append(lead > 0 if abs(lead) > cost else sides[-1])
    return np.array(sides[::-1])


def _unit(vectors: Samples) -> Samples:
    unit: Samples = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
    return unit


@cache
def _weights() -> dict[str, Samples]:
    """Each matrix as [inputs, outputs]."""
    return {name: each.T.astype(np.float32, "C") for name, each in load_file(WEIGHTS).items()}
