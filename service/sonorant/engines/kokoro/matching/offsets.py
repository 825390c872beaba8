"""Moving a voice's norms: the scale and shift of every AdaIN layer in the decoder and generator.

A timbre's 128 numbers reach only voices like Kokoro's own. The 37,396 that they turn into reach
most speakers, and cost nothing more to speak with.
"""

import torch
from torch import Tensor

from sonorant.engines.kokoro.network.layers import AdaINCache
from sonorant.engines.kokoro.network.model import Network

GENERATOR_RATE = 0.4
"""Relative to the decoder's. The generator's norms are quicker to make the voice rough."""
MIN_GAIN = 0.1


class AdaptableNorms:
    """Norms with offsets in each channel's own units, so that one learning rate suits them all.

    Two kinds stay as they are. The decoder's first norm has channels with gains of up to 25, where
    a small offset can silence the voice. Those of the harmonic source's blocks add no likeness, and
    would add a quarter to the cost of the generator's gradient.
    """

    def __init__(self, network: Network, timbre: Tensor, norms: Tensor) -> None:
        self._network, self._timbre = network, timbre.to(network.device)
        self._norms = norms.to(network.device)
        styled = [torch.stack(layer(self._timbre)) for layer in network.timbre_layers]
        gain, self._mean = torch.cat(styled, 1)
        self._deviation = gain.abs().clamp(min=MIN_GAIN)
        stages = network.generator.first, network.generator.second
        self._fixed = {layer for stage in stages for layer in stage.source_block.modules()}
        self._fixed.add(network.decoder.encode.norm1)
        rates = dict.fromkeys(network.decoder.modules(), 1.0) | dict.fromkeys(self._fixed, 0.0)
        self._rates = torch.cat(
            [
                self._mean.new_full([layer.channels], rates.get(layer, GENERATOR_RATE))
                for layer in network.timbre_layers
            ]
        )

    def zero_offsets(self) -> Tensor:
        return torch.zeros_like(self._norms)

    def moved(self, offsets: Tensor) -> AdaINCache:
        """[2, channels]: a stretch about each channel's mean, and a shift in its deviations."""
        stretch, move = offsets.to(self._rates.device) * self._rates
        scale, shift = self._norms
        shift = shift + stretch * (shift - self._mean) + move * self._deviation
        adain = self._network.adain(self._timbre, torch.stack([scale * (1 + stretch), shift]))
        for layer, (scale, shift) in adain.affines.items():
            if layer in self._fixed:
                adain.affines[layer] = scale.detach(), shift.detach()
        return adain
