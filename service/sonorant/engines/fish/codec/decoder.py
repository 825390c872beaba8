"""From latents to samples: a causal HiFi-GAN, 2048 samples for each latent."""

import torch
from torch import Tensor
from torch.nn.functional import silu

from sonorant.engines.fish.codec.layers import Conv, ConvNeXt, Stream, Upsample
from sonorant.engines.weights import Weights

RATES = (8, 8, 2, 2, 2)
RESIDUAL_TAPS = (3, 7, 11)
DILATIONS = (1, 3, 5)
OUTER_TAPS = 13


class Decoder:
    """Products are in `dtype`. Sums and the last layer stay float32, or rounding adds hiss."""

    def __init__(self, weights: Weights, width: int, dtype: torch.dtype) -> None:
        channels = weights.rows("head.conv_pre.conv.bias")
        self._doublings = [
            _Doubling(weights, f"quantizer.upsample.{stage}", width, dtype) for stage in range(2)
        ]
        self._first = Conv(*_normed(weights, "head.conv_pre", channels, width, OUTER_TAPS), dtype)
        self._stages = [
            _Stage(weights, stage, channels >> stage, dtype) for stage in range(len(RATES))
        ]
        self._last = Conv(
            *_normed(weights, "head.conv_post", 1, channels >> len(RATES), OUTER_TAPS)
        )

    def __call__(self, latents: Tensor, stream: Stream) -> Tensor:
        x = latents
        for doubling in self._doublings:
            x = doubling(x, stream)
        x = self._first(x, stream)
        for stage in self._stages:
            x = stage(x, stream)
        return self._last(silu(x), stream)[:, 0].tanh()


class _Doubling:
    def __init__(self, weights: Weights, name: str, width: int, dtype: torch.dtype) -> None:
        weight = weights.take(f"{name}.0.conv.weight", width, width, 2)
        self._upsample = Upsample(weight, weights.take(f"{name}.0.conv.bias", width), 2, dtype)
        self._block = ConvNeXt(weights, f"{name}.1", width, dtype)

    def __call__(self, x: Tensor, stream: Stream) -> Tensor:
        return self._block(self._upsample(x, stream).float(), stream)


class _Stage:
    """Raises the rate, halves the channels, and averages three residual branches."""

    def __init__(self, weights: Weights, stage: int, inputs: int, dtype: torch.dtype) -> None:
        rate, outputs, name = RATES[stage], inputs // 2, f"head.ups.{stage}.conv"
        weight = weights.take_normed(name, inputs, outputs, 2 * rate)
        self._upsample = Upsample(weight, weights.take(f"{name}.bias", outputs), rate, dtype)
        self._branches = [
            _Branch(weights, f"head.resblocks.{stage}.blocks.{branch}", outputs, taps, dtype)
            for branch, taps in enumerate(RESIDUAL_TAPS)
        ]

    def __call__(self, x: Tensor, stream: Stream) -> Tensor:
        x = self._upsample(silu(x), stream).float()
        first, second, third = (branch(x, stream) for branch in self._branches)
        return first.add_(second).add_(third).div_(3)


class _Branch:
    def __init__(
        self, weights: Weights, name: str, width: int, taps: int, dtype: torch.dtype
    ) -> None:
        # Unlike in stock HiFi-GAN, the second convolution of a pair is dilated too.
        self._pairs = [
            [
                Conv(
                    *_normed(weights, f"{name}.{side}.{pair}", width, width, taps), dtype, dilation
                )
                for side in ("convs1", "convs2")
            ]
            for pair, dilation in enumerate(DILATIONS)
        ]

    def __call__(self, x: Tensor, stream: Stream) -> Tensor:
        for first, second in self._pairs:
            x = x + second(silu(first(silu(x), stream), inplace=True), stream)
        return x


def _normed(weights: Weights, name: str, *shape: int) -> tuple[Tensor, Tensor]:
    return weights.take_normed(f"{name}.conv", *shape), weights.take(f"{name}.conv.bias", shape[0])
