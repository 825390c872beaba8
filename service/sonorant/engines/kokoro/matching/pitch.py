"""Tracking the pitch of a recording, after YIN (de Cheveigné and Kawahara, 2002)."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from sonorant.engines.kokoro.matching.spectra import frames
from sonorant.engines.kokoro.network.source import SAMPLE_RATE

SHORTEST, LONGEST = SAMPLE_RATE // 500, SAMPLE_RATE // 55
COMPARED = 588
SIZE = 1024
VOICED_BELOW = 0.35


def track_pitch(samples: Tensor) -> Tensor:
    """Hz for each row, or zero where it is not voiced."""
    difference = _difference(frames(_low_passed(samples), SIZE))
    periods, scores = _best_periods(difference, torch.zeros(difference.shape[1]))
    sure = periods[scores < 0.2]
    if len(sure) > 10:
        # A second look, leaning toward the speaker's usual pitch, removes most octave errors.
        octaves = torch.log2(torch.arange(1, difference.shape[1] + 1) / sure.median()).abs()
        periods, scores = _best_periods(difference, 0.4 * (octaves - 0.5).clamp(min=0))
    pitch = torch.where(scores < VOICED_BELOW, SAMPLE_RATE / periods, 0)
    return pad(pitch, (2, 2)).unfold(0, 5, 1).median(1).values


def _low_passed(samples: Tensor) -> Tensor:
    hertz = torch.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE)
    response = (hertz / 60).clamp(max=1) ** 4 / (1 + (hertz / 1200) ** 4)
    filtered: Tensor = torch.fft.irfft(torch.fft.rfft(samples) * response, len(samples))
    return filtered


def _difference(x: Tensor) -> Tensor:
    """How unlike itself each frame is at lags 1 and up, relative to all shorter lags."""
    head = torch.fft.rfft(x[:, :COMPARED], SIZE)
    products = torch.fft.irfft(torch.fft.rfft(x) * head.conj())[:, 1 : LONGEST + 1]
    sums = pad(x.square().cumsum(1), (1, 0))
    energies = sums[:, COMPARED:] - sums[:, :-COMPARED]
    difference = (energies[:, :1] + energies[:, 1 : LONGEST + 1] - 2 * products).clamp(min=0) + 1e-9
    relative: Tensor = difference * torch.arange(1, LONGEST + 1) / difference.cumsum(1)
    return relative


def _best_periods(difference: Tensor, penalty: Tensor) -> tuple[Tensor, Tensor]:
    # Every multiple of the period fits too, so longer lags must fit clearly better.
    lags = torch.arange(1, difference.shape[1] + 1)
    cost = difference + penalty + 0.06 * torch.log2(lags)
    best = cost[:, SHORTEST:].argmin(1) + SHORTEST
    return lags[best].float(), (difference + penalty).gather(1, best[:, None])[:, 0]
