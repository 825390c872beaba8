"""Moving a voice's norms: the scale and shift of the generator's AdaIN layers.

A timbre's 128 numbers reach only voices like Kokoro's own. The thousands that they turn into reach
further, and cost nothing more to speak with.
"""

import torch
from torch import Tensor

from sonorant.engines.kokoro.network.layers import AdaIN, AdaINCache
from sonorant.engines.kokoro.network.model import Network

MIN_GAIN = 0.1


def adaptable_layers(network: Network) -> list[AdaIN]:
    """The source's blocks are left out. They add no likeness, and so need to run only once."""
    stages = network.generator.first, network.generator.second
    return [x for stage in stages for x in stage.blocks.modules() if isinstance(x, AdaIN)]


class AdaptableNorms:
    """Norms with offsets in each channel's own units, so that one learning rate suits them all."""

    def __init__(self, network: Network, adain: AdaINCache) -> None:
        self._adain, self._layers = adain, adaptable_layers(network)
        style = adain.style.to(network.device)
        gain, self._mean = torch.cat([torch.stack(layer(style)) for layer in self._layers], 1)
        self._deviation = gain.abs().clamp(min=MIN_GAIN)
        self._norms = torch.cat([torch.stack(adain.affines[layer]) for layer in self._layers], 1)

    def zero_offsets(self) -> Tensor:
        return torch.zeros(self._norms.shape)

    def moved(self, offsets: Tensor) -> AdaINCache:
        """[2, channels]: a stretch about each channel's mean, and a shift in its deviations."""
        (scale, shift), (stretch, move) = self._norms, offsets.to(self._norms.device)
        shift = shift + stretch * (shift - self._mean) + move * self._deviation
        sizes = [layer.channels for layer in self._layers]
        pairs = zip((scale * (1 + stretch)).split(sizes), shift.split(sizes), strict=True)
        moved = dict(zip(self._layers, pairs, strict=True))
        return AdaINCache(self._adain.style, self._adain.affines | moved)
