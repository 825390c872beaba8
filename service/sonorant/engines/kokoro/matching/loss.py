"""How far a rendering is from the reference that it runs in step with, over a short excerpt.

The recording's noise and echo are added to the synthetic audio before the two are compared. So is a
constant equaliser, since a difference that never changes is mostly the microphone's. The two are
aligned for each comparison, or the voice would learn to blur its sounds over the timing errors.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import interpolate, normalize

from sonorant.engines.kokoro.adapter import Adapter, adapt, equalise
from sonorant.engines.kokoro.analysis import (
    FFT,
    bands_between,
    cepstral_stats,
    decibels,
    mel_filters,
    mel_power,
    mfcc,
    phonetic_features,
)
from sonorant.engines.kokoro.matching import wav2vec2
from sonorant.engines.kokoro.matching.alignment import dtw
from sonorant.engines.kokoro.matching.evidence import Comparison
from sonorant.engines.kokoro.matching.reading import Example
from sonorant.engines.kokoro.network.generator import SAMPLE_RATE, Excite
from sonorant.engines.kokoro.network.layers import AdaINCache
from sonorant.engines.kokoro.network.model import FRAME_SAMPLES, Network
from sonorant.engines.nn.conv import StreamState
from sonorant.engines.stepping import run_to_end

EXCERPT_FRAMES, MARGIN = 24, 2
"""In the network's frames, as is a start. The margins are rendered, but come out wrong."""
SPAN = EXCERPT_FRAMES + 2 * MARGIN
MEL_WEIGHT, FEATURE_WEIGHT = 0.2, 10.0
FLOOR = 1e-6
PAUSE_WEIGHT = 0.2


def speech_shares(example: Example) -> Tensor:
    """For each start, how much of that excerpt is speech."""
    return _speech(example).unfold(0, 2 * SPAN, 2)[:, 2 * MARGIN : -2 * MARGIN].mean(1)


def _speech(example: Example) -> Tensor:
    assert example.trusted is not None, "the example must be warped"
    return example.trusted.float()


@dataclass
class Excerpt:
    """`SPAN` frames of a warped example. What no voice changes is computed only once."""

    network: Network
    features: wav2vec2.Wav2Vec2
    comparison: Comparison
    start: int
    _excite: Excite | None = None

    def __post_init__(self) -> None:
        self.rows = slice(2 * self.start, 2 * (self.start + SPAN))
        self._inner = slice(self.rows.start + 2 * MARGIN, self.rows.stop - 2 * MARGIN)
        self._reference = self.comparison.example.reference
        self._mask = _speech(self.comparison.example)[self._inner] + 1e-6
        self._mask[0] = self._mask[-1] = 0  # These frames reach past the ends of the rendering.

    def render(self, adapter: Adapter, adain: AdaINCache) -> Tensor:
        inputs, generator = self.comparison.example.inputs, self.network.generator
        if self._excite is None:
            with torch.no_grad():
                self._excite = generator.fixed_excitation(inputs.source[self.rows], adain)
        decoded = self.comparison.decoded[self.rows].to(self.network.device)
        features, gains_db = adapt([adapter], decoded, inputs.energy[self.rows])
        samples = run_to_end(generator.steps(features, self._excite, adain, StreamState(last=True)))
        # The loss ignores the level. A low one keeps the filter's limiter out of the way.
        samples = equalise(samples.cpu(), gains_db, self.comparison.static_db - 20)
        return 10 * samples[MARGIN * FRAME_SAMPLES : -MARGIN * FRAME_SAMPLES]

    def loss(self, rendered: Tensor, rng: torch.Generator) -> Tensor:
        rendered = self.comparison.room.reverberate(rendered, rng)
        mel, features = self._mel_distance(rendered), self._feature_distance(rendered, rng)
        return MEL_WEIGHT * mel + FEATURE_WEIGHT * features

    def _mel_distance(self, rendered: Tensor) -> Tensor:
        """In decibels."""
        bands, mask = bands_between(*self._reference.bandwidth), self._mask[:, None]
        power, real = mel_power(rendered), self._reference.relative_power[self._inner]
        power = power * (real[:, bands] * mask).sum() / (power[:, bands] * mask).sum()
        power = power + self._reference.noise
        cepstra = [mfcc(x.detach(), self._reference.bandwidth) for x in (power, real)]
        stats = cepstral_stats(torch.cat(cepstra))
        rows, columns = dtw(*(phonetic_features(x, stats) for x in cepstra), complete=True)
        ours, theirs = decibels(power + FLOOR), real[columns, bands] + FLOOR
        weights = mask[columns] * theirs**0.1
        distance = ((ours[rows, bands] - decibels(theirs)).abs() * weights).sum()
        # Nothing else would notice a whistle or a hiss above the recording's bandwidth.
        ceiling = ours[:, bands.stop - 6 : bands.stop].detach().amax(1, keepdim=True)
        excess = (ours[:, bands.stop :] - ceiling).relu().sum()
        return distance / weights.sum() + excess / ours.numel()

    def _feature_distance(self, rendered: Tensor, rng: torch.Generator) -> Tensor:
        """The mean cosine distance between their wav2vec2 features."""
        theirs, real_power = self._real
        speech, noise = self._in_band(rendered), self._in_band(self._hiss(len(rendered), rng))
        power = (real_power - noise.var()).clamp(min=FLOOR)
        ours = self._features_of(speech * (power / speech.var()).sqrt() + noise)
        rows, columns = dtw(ours.detach(), theirs, complete=True)
        weights = interpolate(self._mask[None, None], len(theirs), mode="linear")[0, 0]
        weights = weights.clamp(min=PAUSE_WEIGHT)[columns]
        return (1 - (ours @ theirs.T)[rows, columns]) @ weights / weights.sum()

    @cached_property
    def _real(self) -> tuple[Tensor, Tensor]:
        """The recording's features and power."""
        samples = self._reference.samples[(self.start + MARGIN) * FRAME_SAMPLES :]
        samples = samples[: EXCERPT_FRAMES * FRAME_SAMPLES] * 10 ** (-self._reference.level / 20)
        with torch.no_grad():
            return self._features_of(real := self._in_band(samples)), real.var()

    def _features_of(self, samples: Tensor) -> Tensor:
        """[frames, features] of unit length, of which each layer has an equal share."""
        layers = normalize(self.features(samples.to(self.network.device)).cpu(), dim=2)
        return torch.cat(layers.unbind(), 1) / math.sqrt(len(layers))

    def _in_band(self, samples: Tensor) -> Tensor:
        """Within the reference's bandwidth, at wav2vec2's sample rate."""
        low, high = self._reference.bandwidth
        hertz = torch.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE)
        top = min(high + 200, wav2vec2.SAMPLE_RATE // 2)
        response = (hertz / low).clamp(max=1) ** 4 * ((top - hertz) / 400).clamp(0, 1)
        length = len(samples) * wav2vec2.SAMPLE_RATE // SAMPLE_RATE
        resampled: Tensor = torch.fft.irfft(torch.fft.rfft(samples) * response, length)
        return resampled

    def _hiss(self, length: int, rng: torch.Generator) -> Tensor:
        """Noise with the spectrum and the level of the reference's."""
        white_power = mel_filters().sum(0) * 2 / FFT  # of each band, for noise of unit variance
        gains = mel_filters() @ (self._reference.noise / white_power).sqrt()
        response = interpolate(gains[None, None], length // 2 + 1, mode="linear")[0, 0]
        hiss: Tensor = torch.fft.irfft(
            torch.fft.rfft(torch.randn(length, generator=rng)) * response
        )
        return hiss
