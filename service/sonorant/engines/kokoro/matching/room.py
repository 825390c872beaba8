"""The reverberation in a reference, and giving synthetic speech the same.

The same echo is added to ours before the two are compared, so that the voice has no reason to
make an echo of its own.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from sonorant.engines.kokoro.analysis import MelAnalysis, decibels
from sonorant.engines.kokoro.network.generator import MEL_HOP

DECAY_SAMPLES = 48 * MEL_HOP
"""Every room is taken to decay by 60 dB in this 0.6 s. Rooms differ in how much of it is heard."""
LAG_FRAMES, DECAY_OVER_LAG_DB = 5, 6.5
MIN_SHARE, MAX_SHARE = 0.03, 0.7
MIN_FALLS = 50


@dataclass(frozen=True)
class Room:
    share: float
    """The reverberation's part of the power. It is 0 for a dry recording."""

    @classmethod
    def of(cls, speech: MelAnalysis) -> "Room":
        """Dry speech can fall by 30 dB in 60 ms. In a room it falls only to its own echo."""
        # Eight broad bands, from 400 Hz to 8 kHz
        power, noise = (
            torch.unflatten(x[..., 8:56], -1, (8, 6)).sum(-1)
            for x in (speech.relative_power, speech.noise)
        )
        power = (power[1:] + power[:-1]) / 2
        before, after = power[:-LAG_FRAMES], power[LAG_FRAMES:]
        loud = (before > power.quantile(0.7, 0)) & (before > 30 * noise)
        falls = (decibels((after - noise).clamp(min=0) + noise / 10) - decibels(before))[loud]
        if len(falls) < MIN_FALLS:
            return cls(0.0)
        share = 10 ** ((float(falls.quantile(0.05)) + DECAY_OVER_LAG_DB) / 10)
        return cls(min(share, MAX_SHARE) if share > MIN_SHARE else 0.0)

    def reverberate(self, samples: Tensor, rng: torch.Generator) -> Tensor:
        if not self.share:
            return samples
        impulse = torch.randn(DECAY_SAMPLES, generator=rng) * torch.logspace(0, -3, DECAY_SAMPLES)
        impulse *= self.share**0.5 / impulse.norm()
        impulse[0] = (1 - self.share) ** 0.5
        size = len(samples) + DECAY_SAMPLES
        wet: Tensor = torch.fft.irfft(torch.fft.rfft(samples, size) * torch.fft.rfft(impulse, size))
        return wet[: len(samples)]

    def smear(self, power: Tensor) -> Tensor:
        """What `reverberate` does, on average, to [frames, bands] of power."""
        decay = torch.logspace(-6, 0, frames := DECAY_SAMPLES // MEL_HOP)
        history = pad(power, (0, 0, frames - 1, 0)).unfold(0, frames, 1)
        return power.lerp(history @ (decay / decay.sum()), self.share)
