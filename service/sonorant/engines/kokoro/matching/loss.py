"""How far a rendering is from the reference that it runs in step with, over a short excerpt.

The recording's noise and echo are added to the synthetic audio before the two are compared.
A constant difference in spectrum is discounted, since it is mostly the microphone's.
"""

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, interpolate

from sonorant.engines.kokoro.analysis import FFT, bands_between, decibels, mel_filters, mel_power
from sonorant.engines.kokoro.matching import wav2vec2
from sonorant.engines.kokoro.matching.reading import Example
from sonorant.engines.kokoro.matching.room import Room
from sonorant.engines.kokoro.network.generator import SAMPLE_RATE
from sonorant.engines.kokoro.network.layers import AdaINCache
from sonorant.engines.kokoro.network.model import FRAME_SAMPLES, Network

EXCERPT_FRAMES = 24
"""In the network's frames, as is an excerpt's start."""
MEL_WEIGHT, FEATURE_WEIGHT = 0.2, 10.0
CHANNEL_SHARE = 0.8
"""How much of a constant difference in spectrum is discounted."""
FLOOR = 1e-6
PAUSE_WEIGHT = 0.2


class ExcerptLoss:
    """The loss on one example, which must be warped and at least an excerpt long."""

    def __init__(self, network: Network, features: wav2vec2.Wav2Vec2, example: Example) -> None:
        self._network, self._features = network, features
        self._inputs, self._reference = example.inputs, example.pairs.reference
        self._bands = bands_between(*self._reference.bandwidth)
        self._mask = torch.zeros(2 * len(example.inputs))  # 1 where both are speech
        self._mask[example.pairs.reference_frames] = 1
        self._room = Room.of(self._reference)
        self._channel_db: Tensor | None = None

    @property
    def speech_shares(self) -> Tensor:
        """For each start, how much of that excerpt is speech."""
        return self._mask.unfold(0, 2 * EXCERPT_FRAMES, 2).mean(1)

    def render(self, start: int, adain: AdaINCache) -> Tensor:
        return self._network.render(self._inputs, range(start, start + EXCERPT_FRAMES), adain).cpu()

    def __call__(self, start: int, rendered: Tensor, rng: torch.Generator) -> Tensor:
        rows = slice(2 * start, 2 * (start + EXCERPT_FRAMES))
        mask = self._mask[rows] + 1e-6
        mask[0] = mask[-1] = 0  # These frames reach past the ends of the rendering.
        real = self._reference.samples[start * FRAME_SAMPLES :][: len(rendered)]
        real = real * 10 ** (-self._reference.level / 20)
        rendered = self._room.reverberate(rendered, rng)
        mel = self._mel_distance(rendered, rows, mask[:, None])
        return MEL_WEIGHT * mel + FEATURE_WEIGHT * self._feature_distance(rendered, real, mask, rng)

    def forget_channel(self) -> None:
        self._channel_db = None

    def _mel_distance(self, rendered: Tensor, rows: slice, mask: Tensor) -> Tensor:
        """In decibels."""
        ours = mel_power(rendered)[:, self._bands]
        theirs = self._reference.relative_power[rows, self._bands]
        ours = ours * (theirs * mask).sum() / (ours * mask).sum()
        noise = self._reference.noise[self._bands]
        difference = decibels(ours + noise + FLOOR) - decibels(theirs + FLOOR)
        weights = mask * (theirs + FLOOR) ** 0.1
        mean = ((difference * weights).sum(0) / weights.sum(0)).detach()
        self._channel_db = mean if self._channel_db is None else self._channel_db.lerp(mean, 0.2)
        residual = difference - CHANNEL_SHARE * self._channel_db
        return (residual.abs() * weights).sum() / weights.sum()

    def _feature_distance(
        self, rendered: Tensor, real: Tensor, mask: Tensor, rng: torch.Generator
    ) -> Tensor:
        """The mean cosine distance between their wav2vec2 features."""
        with torch.no_grad():
            theirs = self._features_of(self._in_band(real))
        speech, noise = self._in_band(rendered), self._in_band(self._hiss(len(real), rng))
        power = (self._in_band(real).var() - noise.var()).clamp(min=FLOOR)
        ours = self._features_of(speech * (power / speech.var()).sqrt() + noise)
        weights = interpolate(mask[None, None], ours.shape[1], mode="linear")[0, 0]
        weights = weights.clamp(min=PAUSE_WEIGHT)
        return ((1 - cosine_similarity(ours, theirs, 2)).mean(0) * weights).sum() / weights.sum()

    def _features_of(self, samples: Tensor) -> Tensor:
        features: Tensor = self._features(samples.to(self._network.device))
        return features.cpu()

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
