"""What matching measures in a piece of speech, real or our own."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from sonorant.audio.clip import Clip
from sonorant.engines.kokoro.matching.pitch import track_pitch
from sonorant.engines.kokoro.matching.spectra import (
    bands_between,
    cosine_basis,
    decibels,
    mel_power,
)
from sonorant.engines.kokoro.network.source import SAMPLE_RATE

TELEPHONE, WIDE, FULL = (300, 3400), (60, 7400), (60, 10_500)
DEPTH = 58
"""Decibels below the speech level at which a spectrum stops telling us anything."""
KEY_CEPSTRA = 16


@dataclass(frozen=True)
class Recording:
    samples: Tensor

    @classmethod
    def of(cls, clip: Clip, seconds: float) -> "Recording":
        """At most that many seconds, from where the speech begins."""
        block = clip.sample_rate // 20
        samples = torch.tensor(clip.samples) - float(clip.samples.mean())
        sizes = pad(samples, (0, -len(samples) % block)).view(-1, block).std(1)
        loud = sizes.topk(min(10, len(sizes))).values[-1]
        start = max(int((sizes >= loud / 10).nonzero()[0]) - 10, 0) * block
        part = samples[start : start + round(seconds * clip.sample_rate)].numpy()
        return cls(torch.from_numpy(Clip(part, clip.sample_rate).resampled(SAMPLE_RATE).samples))

    @cached_property
    def power(self) -> Tensor:
        """[rows, bands]"""
        return mel_power(self.samples)

    @cached_property
    def _loudness(self) -> Tensor:
        return decibels(self.power[:, bands_between(120, WIDE[1])].sum(1))

    @cached_property
    def speech(self) -> Tensor:
        """The rows that stand out from the noise. There is always at least one."""
        quiet, loud = self._loudness.quantile(torch.tensor([0.05, 0.95])).tolist()
        threshold = min(max(loud - 30, quiet + 6), loud - 6)
        return torch.nonzero(self._loudness >= threshold)[:, 0]

    @cached_property
    def level(self) -> float:
        """Of the speech, in dBFS."""
        return float(decibels(self.power[self.speech].sum(1).mean()))

    @cached_property
    def relative_power(self) -> Tensor:
        return torch.mul(self.power, 10 ** (-self.level / 10))

    @cached_property
    def noise(self) -> Tensor:
        """The relative power of the quietest tenth of the rows."""
        return self.relative_power[self._loudness <= self._loudness.quantile(0.1)].mean(0)

    @cached_property
    def bandwidth(self) -> tuple[int, int]:
        spectrum = decibels(self.relative_power[self.speech].mean(0))
        if spectrum[bands_between(4600, 7000)].max() < -52:
            return TELEPHONE
        return WIDE if spectrum[bands_between(9200, 10_500)].min() < -55 else FULL

    @cached_property
    def pitch(self) -> Tensor:
        """In Hz, for each row; zero where there is no voiced speech."""
        pitch = torch.zeros(len(self.power))
        pitch[self.speech] = track_pitch(self.samples)[self.speech]
        return pitch

    def keys(self, bandwidth: tuple[int, int], noise: Tensor | float = 0.0) -> Tensor:
        """What sound each speech row is, whoever speaks it and through whatever channel."""
        measured = cepstra(self.relative_power[self.speech] + noise, bandwidth, KEY_CEPSTRA)
        return sound_keys(measured, cepstral_norm(measured))


def cepstra(relative_power: Tensor, bandwidth: tuple[int, int], count: int) -> Tensor:
    bands = relative_power[:, bands_between(max(bandwidth[0], 120), min(bandwidth[1], WIDE[1]))]
    return decibels(bands + 10 ** (-DEPTH / 10)) @ cosine_basis(bands.shape[1], count)


def cepstral_norm(measured: Tensor) -> Tensor:
    """[2, count]. Dividing by the spread's root leaves the broad shape more say than detail."""
    return torch.stack([measured.mean(0), (measured.std(0, correction=0) + 0.01).sqrt()])


def sound_keys(measured: Tensor, norm: Tensor) -> Tensor:
    # The constant keeps the direction of a nearly average row from being mere noise.
    return normalize(pad((measured - norm[0]) / norm[1], (0, 1), value=4.0), dim=1)
