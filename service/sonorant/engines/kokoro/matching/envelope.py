"""A filter that gives each sound of our speech the spectrum that it has in the reference.

It holds pairs of spectra: ours and the reference's, at the same sound. Each row that we speak finds
the pairs whose own half it resembles, and is filtered by their ratio.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import fold

from sonorant.engines.kokoro.matching import spectra
from sonorant.engines.kokoro.matching.pairing import Pairing
from sonorant.engines.kokoro.matching.recording import (
    KEY_CEPSTRA,
    WIDE,
    cepstra,
    cepstral_norm,
    sound_keys,
)
from sonorant.engines.kokoro.network.source import ROW_SAMPLES

SMOOTHED_ROWS = 5
LOOKAHEAD = (3 + SMOOTHED_ROWS // 2) * ROW_SAMPLES
"""How far off a sample can be and still affect another."""
TEMPERATURE = 0.04
MOST_STEADY_DB, MOST_VARYING_DB = 15.0, 10.0
SMOOTHED_BANDS = 3
MOST_PAIRS = 1200


@dataclass(frozen=True)
class Envelope:
    own_level: Tensor
    norm: Tensor
    keys: Tensor
    own: Tensor
    """[pairs, bands] of relative magnitudes, like `wanted`, which has `steady` taken out."""
    wanted: Tensor
    steady: Tensor
    """Decibels for each band that apply to every sound."""

    @classmethod
    def fit(cls, pairings: Sequence[Pairing]) -> "Envelope":
        own_power = torch.cat([pair.own.power[pair.own_rows] for pair in pairings])
        level = own_power.sum(1).mean()
        own = _magnitude(own_power / level)
        wanted = torch.cat([_wanted(pair) for pair in pairings])
        steady = 20 * torch.log10(wanted.mean(0) / own.mean(0))
        measured = cepstra(own_power / level, WIDE, KEY_CEPSTRA)
        norm = cepstral_norm(measured)
        kept = slice(None, None, -(-len(own) // MOST_PAIRS))
        return cls(
            level,
            norm,
            sound_keys(measured[kept], norm),
            own[kept].clone(),
            wanted[kept] / 10 ** (steady / 20),
            steady.clamp(-MOST_STEADY_DB, MOST_STEADY_DB),
        )

    def __call__(self, samples: Tensor) -> Tensor:
        window = spectra.window()
        spectrum = torch.fft.rfft(spectra.frames(samples) * window)
        gains = self._gains(spectra.band_power(spectrum) / self.own_level)
        frames = torch.fft.irfft(spectrum * 10 ** (gains @ spectra.band_weights().T / 20))
        return _overlap(frames * window) / _overlap(window.square().expand_as(frames))

    def _gains(self, power: Tensor) -> Tensor:
        keys = sound_keys(cepstra(power, WIDE, KEY_CEPSTRA), self.norm)
        weights = torch.softmax(keys @ self.keys.T / TEMPERATURE, 1)
        varying = 20 * torch.log10((weights @ self.wanted) / (weights @ self.own))
        # Half of each row's change in loudness is undone: all of it makes the voice flutter.
        shares = power / (power.sum(1, keepdim=True) + spectra.FLOOR)
        varying = varying - 0.5 * (varying * shares).sum(1, keepdim=True)
        varying = spectra.smooth(spectra.smooth(varying, SMOOTHED_BANDS).T, SMOOTHED_ROWS).T
        return self.steady + varying.clamp(-MOST_VARYING_DB, MOST_VARYING_DB)


def _magnitude(relative_power: Tensor) -> Tensor:
    return (relative_power + 1e-7).sqrt()


def _wanted(pair: Pairing) -> Tensor:
    """The reference's magnitudes less its noise. Bands that it lacks stay much as we speak them."""
    power = pair.reference.relative_power[pair.reference_rows]
    wanted = _magnitude(torch.maximum(power - pair.reference.noise, power / 10))
    own = _magnitude(pair.own.relative_power[pair.own_rows])
    bands = spectra.bands_between(*pair.reference.bandwidth)
    # A telephone's speech level lacks the bass, so the levels are matched where both have sound.
    wanted *= own[:, bands].norm() / wanted[:, bands].norm()
    edge = slice(bands.stop - 3, bands.stop)
    slope = (wanted[:, edge].sum() / own[:, edge].sum()).clamp(0.4, 1)
    return torch.cat([own[:, : bands.start], wanted[:, bands], own[:, bands.stop :] * slope], 1)


def _overlap(frames: Tensor) -> Tensor:
    length, margin = len(frames) * ROW_SAMPLES, (spectra.FFT - ROW_SAMPLES) // 2
    size, stride = (1, spectra.FFT), (1, ROW_SAMPLES)
    summed = fold(frames.T, (1, length + 2 * margin), size, stride=stride)
    return summed.flatten()[margin:-margin]
