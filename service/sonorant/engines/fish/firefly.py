"""Firefly's networks: a ConvNeXt encoder, a finite scalar quantiser and a HiFi-GAN decoder.

Every layer is causal, so decoding needs no look-ahead. Activations are (time, channels).
"""

from collections.abc import Callable
from functools import reduce

import torch
from torch import Tensor
from torch.nn.functional import gelu, pad, silu

from sonorant.engines.kernels import Kernels
from sonorant.engines.nn.conv import StreamingConv, StreamState, conv1d, conv_transpose1d
from sonorant.engines.nn.fused_conv import Signal
from sonorant.engines.nn.layers import LayerNorm, Linear, take_normed_conv
from sonorant.engines.nn.native import IntegerConv
from sonorant.engines.weights import Weights

MEL_BANDS = 160
ENCODER_DEPTHS = (3, 3, 9, 3)
NORM_EPS = 1e-6

FSQ_GROUPS = 8
FSQ_LEVELS = (8, 5, 5, 5)

UPSAMPLE_RATES = (8, 8, 2, 2, 2)
RESBLOCK_TAPS = (3, 7, 11)
RESBLOCK_DILATIONS = (1, 3, 5)
PRE_POST_TAPS = 13
FFT_SIZES = {3: 16, 7: 32, 11: 32}
"""For the native kernels, by a layer's taps. They were the fastest on Zen 3."""

Layer = Callable[[Tensor, StreamState], Tensor]


def take_encoder(weights: Weights) -> Layer:
    """From log-mel frames to latents, one for every four frames.

    Every chunk but a clip's last must have a multiple of four. It is always float32, because a
    small error here flips a code.
    """

    def norm(name: str, width: int) -> Layer:
        return _stateless(LayerNorm(weights, name, width, NORM_EPS))

    def project(name: str, *shape: int) -> Layer:
        return _stateless(Linear(*weights.take_layer(name, *shape)))

    prefix, width = "backbone.downsample_layers", weights.rows("backbone.stages.0.0.gamma")
    stem = weights.take_layer(f"{prefix}.0.0.conv", width, MEL_BANDS, 7)
    layers: list[Layer] = [conv1d(*stem, causal=True), norm(f"{prefix}.0.1", width)]
    for stage, depth in enumerate(ENCODER_DEPTHS):
        blocks = f"backbone.stages.{stage}"
        if stage:  # Each stage is wider than the one before.
            inputs, width = width, weights.rows(f"{blocks}.0.gamma")
            layers.append(norm(f"{prefix}.{stage}.0", inputs))
            layers.append(project(f"{prefix}.{stage}.1", width, inputs, 1))
        layers += [_ConvNeXtBlock(weights, f"{blocks}.{block}", width) for block in range(depth)]
    layers.append(norm("backbone.norm", width))
    # Each halves the frame rate. Its strided convolution has no overlap, so it needs no state.
    for name in ("quantizer.downsample.0", "quantizer.downsample.1"):
        layers += [_stateless(_pair_frames), project(f"{name}.0.conv", width, width, 2)]
        layers.append(_ConvNeXtBlock(weights, f"{name}.1", width))
    return _sequential(layers)


def take_decoder(
    weights: Weights, width: int, dtype: torch.dtype, kernels: Kernels | None
) -> Layer:
    """From latents to (samples, 1), 2048 for each.

    It multiplies in `dtype`. Its sums and its last layer stay float32, because rounding them
    would add hiss. Given `kernels`, the ResBlocks, which are nearly all of its work, run on those.
    """
    layers: list[Layer] = []
    for name in ("quantizer.upsample.0", "quantizer.upsample.1"):  # Each doubles the frame rate.
        up = weights.take_layer(f"{name}.0.conv", width, width, 2)
        layers += [conv_transpose1d(*up, dtype, stride=2, causal=True), _stateless(Tensor.float)]
        layers.append(_ConvNeXtBlock(weights, f"{name}.1", width, dtype))
    channels = weights.rows("head.conv_pre.conv.bias")
    pre = take_normed_conv(weights, "head.conv_pre.conv", channels, width, PRE_POST_TAPS)
    layers.append(conv1d(*pre, dtype, causal=True))
    for stage in range(len(UPSAMPLE_RATES)):
        layers.append(_HifiGanStage(weights, stage, channels, dtype, kernels))
        channels //= 2
    post = take_normed_conv(weights, "head.conv_post.conv", 1, channels, PRE_POST_TAPS)
    layers += [_stateless(silu), conv1d(*post, causal=True), _stateless(torch.tanh)]
    return _sequential(layers)


class Quantiser:
    """Grouped finite scalar quantisation (FSQ).

    Each eighth of a latent is projected to four values, which are rounded to the digits of a code.
    """

    def __init__(self, weights: Weights, width: int, device: torch.device) -> None:
        def all_groups(name: str, *shape: int) -> Linear:
            layers = [
                weights.take_layer(f"quantizer.residual_fsq.rvqs.{group}.{name}", *shape)
                for group in range(FSQ_GROUPS)
            ]
            matrices, biases = zip(*layers, strict=True)
            matrix = torch.block_diag(*matrices)  # type: ignore[no-untyped-call]
            return Linear(matrix, torch.cat(biases))

        self._project_in = all_groups("project_in", len(FSQ_LEVELS), width // FSQ_GROUPS)
        self._project_out = all_groups("project_out", width // FSQ_GROUPS, len(FSQ_LEVELS))
        self._levels = torch.tensor(FSQ_LEVELS, device=device)
        self._half_levels = self._levels // 2
        self._place_values = self._levels.cumprod(0) // self._levels

    def encode(self, latents: Tensor) -> Tensor:
        """From (frames, width) to (codebooks, frames)."""
        values = self._project_in(latents).reshape(-1, FSQ_GROUPS, len(FSQ_LEVELS))
        # The library that the codec was trained with applies the bound twice, so we must too.
        digits = self._bound(self._bound(values)).round().long() + self._half_levels
        return (digits * self._place_values).sum(-1).T

    def decode(self, codes: Tensor) -> Tensor:
        """From (codebooks, frames) to (frames, width)."""
        digits = codes.T[:, :, None] // self._place_values % self._levels
        return self._project_out(((digits - self._half_levels) / self._half_levels).flatten(1))

    def _bound(self, values: Tensor) -> Tensor:
        """Squash into the range that rounds to each digit's levels, keeping 0 where it is."""
        radius = (self._levels - 1) * (1 + 1e-3) / 2
        offset = (1 - self._levels % 2) / 2
        return (values + (offset / radius).atanh()).tanh() * radius - offset


class _ConvNeXtBlock:
    def __init__(
        self, weights: Weights, name: str, width: int, dtype: torch.dtype = torch.float32
    ) -> None:
        depthwise = weights.take_layer(f"{name}.dwconv.conv", width, 1, 7)
        self._depthwise = conv1d(*depthwise, causal=True)
        self._norm = LayerNorm(weights, f"{name}.norm", width, NORM_EPS)
        self._up = Linear(*weights.take_layer(f"{name}.pwconv1", 4 * width, width), dtype)
        self._down = Linear(*weights.take_layer(f"{name}.pwconv2", width, 4 * width), dtype)
        self._gamma = weights.take(f"{name}.gamma", width)

    def __call__(self, x: Tensor, state: StreamState) -> Tensor:
        hidden = gelu(self._up(self._norm(self._depthwise(x, state))))
        return x + self._gamma * self._down(hidden)


class _HifiGanStage:
    """Upsamples, halves the channels, and averages three ResBlocks of different kernel sizes."""

    def __init__(
        self, weights: Weights, stage: int, inputs: int, dtype: torch.dtype, kernels: Kernels | None
    ) -> None:
        rate, outputs, name = UPSAMPLE_RATES[stage], inputs // 2, f"head.ups.{stage}.conv"
        weight = weights.take_normed(name, inputs, outputs, 2 * rate)
        bias = weights.take(f"{name}.bias", outputs)
        self._upsample = conv_transpose1d(weight, bias, dtype, stride=rate, causal=True)
        blocks = f"head.resblocks.{stage}.blocks"
        self._resblocks = [
            _ResBlock(weights, f"{blocks}.{index}", outputs, taps, dtype, kernels)
            for index, taps in enumerate(RESBLOCK_TAPS)
        ]

    def __call__(self, x: Tensor, state: StreamState) -> Tensor:
        x = self._upsample(silu(x), state).float()
        first, second, third = (block(x, state) for block in self._resblocks)
        return first.add_(second).add_(third).div_(3)


class _ResBlock:
    def __init__(
        self,
        weights: Weights,
        name: str,
        width: int,
        taps: int,
        dtype: torch.dtype,
        kernels: Kernels | None,
    ) -> None:
        def conv(layer: str, dilation: int) -> StreamingConv | _NativeConv:
            tensors = take_normed_conv(weights, f"{name}.{layer}.conv", width, width, taps)
            if kernels:
                return _NativeConv(kernels, *tensors, dilation)
            return conv1d(*tensors, dtype, dilation=dilation, causal=True)

        # Unlike in stock HiFi-GAN, the second convolution of a pair is dilated too.
        self._pairs = [
            (conv(f"convs1.{index}", dilation), conv(f"convs2.{index}", dilation))
            for index, dilation in enumerate(RESBLOCK_DILATIONS)
        ]

    def __call__(self, x: Tensor, state: StreamState) -> Tensor:
        for first, second in self._pairs:
            inner = silu(first(silu(x), state), inplace=True)
            x = (
                second(inner, state, x)
                if isinstance(second, _NativeConv)
                else x + second(inner, state)
            )
        return x


class _NativeConv:
    """A causal convolution in 16-bit integers, in the frequency domain if it is wide enough."""

    def __init__(self, kernels: Kernels, weight: Tensor, bias: Tensor, dilation: int) -> None:
        _, inputs, taps = weight.shape
        fft_size = 0 if inputs % (4 * kernels.lanes) else FFT_SIZES[taps]
        self._conv = IntegerConv(kernels, weight.mT.contiguous(), bias, 16, dilation, fft_size)

    def __call__(self, x: Tensor, state: StreamState, *residuals: Tensor) -> Tensor:
        reach, skips = self._conv.reach, [Signal(each.contiguous()) for each in residuals]
        padding = reach - state.queued(self)
        return self._conv(Signal(x, state.carry(self, x, reach)), None, padding, skips, len(x))


def _sequential(layers: list[Layer]) -> Layer:
    return lambda x, state: reduce(lambda y, layer: layer(y, state), layers, x)


def _stateless(function: Callable[[Tensor], Tensor]) -> Layer:
    return lambda x, state: function(x)


def _pair_frames(x: Tensor) -> Tensor:
    return pad(x, (0, 0, 0, len(x) % 2)).reshape(-1, 2 * x.shape[1])
