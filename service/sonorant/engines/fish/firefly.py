"""Firefly's networks: a ConvNeXt encoder, a finite scalar quantiser and a HiFi-GAN decoder.

Every layer is causal, so decoding needs no look-ahead. Activations are (time, channels).
"""

from itertools import pairwise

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


class FireflyEncoder:
    """From log-mel frames to latents, one for every four frames.

    It is always float32, because a small error here flips a code.
    """

    def __init__(self, weights: Weights) -> None:
        stages = [f"backbone.stages.{stage}" for stage in range(len(ENCODER_DEPTHS))]
        widths = [weights.rows(f"{stage}.0.gamma") for stage in stages]
        self.width = widths[-1]
        prefix = "backbone.downsample_layers"
        stem = weights.take_layer(f"{prefix}.0.0.conv", widths[0], MEL_BANDS, 7)
        self._stem = conv1d(*stem, causal=True)
        self._transitions: list[LayerNorm | _Transition] = [
            LayerNorm(weights, f"{prefix}.0.1", widths[0], NORM_EPS)
        ]
        for stage, (inputs, outputs) in enumerate(pairwise(widths), start=1):
            self._transitions.append(_Transition(weights, f"{prefix}.{stage}", inputs, outputs))
        self._stages = [
            [_ConvNeXtBlock(weights, f"{stage}.{block}", width) for block in range(depth)]
            for stage, width, depth in zip(stages, widths, ENCODER_DEPTHS, strict=True)
        ]
        self._norm = LayerNorm(weights, "backbone.norm", self.width, NORM_EPS)
        self._downsamples = [
            _Downsample(weights, f"quantizer.downsample.{stage}", self.width) for stage in range(2)
        ]

    def __call__(self, mel: Tensor, state: StreamState) -> Tensor:
        """Every chunk but a clip's last must have a multiple of four frames."""
        x = self._stem(mel, state)
        for transition, blocks in zip(self._transitions, self._stages, strict=True):
            x = transition(x)
            for block in blocks:
                x = block(x, state)
        x = self._norm(x)
        for downsample in self._downsamples:
            x = downsample(x, state)
        return x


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


class FireflyDecoder:
    """From latents to samples, 2048 for each.

    It multiplies in `dtype`. Its sums and its last layer stay float32, because rounding them
    would add hiss. Given `kernels`, the ResBlocks, which are nearly all of its work, run on those.
    """

    def __init__(
        self, weights: Weights, width: int, dtype: torch.dtype, kernels: Kernels | None
    ) -> None:
        channels = weights.rows("head.conv_pre.conv.bias")
        self._upsamples = [
            _Upsample(weights, f"quantizer.upsample.{stage}", width, dtype) for stage in range(2)
        ]
        pre = take_normed_conv(weights, "head.conv_pre.conv", channels, width, PRE_POST_TAPS)
        self._conv_pre = conv1d(*pre, dtype, causal=True)
        self._stages = [
            _HifiGanStage(weights, stage, channels >> stage, dtype, kernels)
            for stage in range(len(UPSAMPLE_RATES))
        ]
        channels >>= len(UPSAMPLE_RATES)
        post = take_normed_conv(weights, "head.conv_post.conv", 1, channels, PRE_POST_TAPS)
        self._conv_post = conv1d(*post, causal=True)

    def __call__(self, latents: Tensor, state: StreamState) -> Tensor:
        x = latents
        for upsample in self._upsamples:
            x = upsample(x, state)
        x = self._conv_pre(x, state)
        for stage in self._stages:
            x = stage(x, state)
        return self._conv_post(silu(x), state)[:, 0].tanh()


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


class _Transition:
    """Widens the channels between two of the encoder's stages."""

    def __init__(self, weights: Weights, name: str, inputs: int, outputs: int) -> None:
        self._norm = LayerNorm(weights, f"{name}.0", inputs, NORM_EPS)
        self._project = Linear(*weights.take_layer(f"{name}.1", outputs, inputs, 1))

    def __call__(self, x: Tensor) -> Tensor:
        return self._project(self._norm(x))


class _Downsample:
    """Halves the frame rate. Its strided convolution has no overlap, so it needs no state."""

    def __init__(self, weights: Weights, name: str, width: int) -> None:
        self._conv = Linear(*weights.take_layer(f"{name}.0.conv", width, width, 2))
        self._block = _ConvNeXtBlock(weights, f"{name}.1", width)

    def __call__(self, x: Tensor, state: StreamState) -> Tensor:
        pairs = pad(x, (0, 0, 0, len(x) % 2)).reshape(-1, 2 * x.shape[1])
        return self._block(self._conv(pairs), state)


class _Upsample:
    """Doubles the frame rate."""

    def __init__(self, weights: Weights, name: str, width: int, dtype: torch.dtype) -> None:
        layer = weights.take_layer(f"{name}.0.conv", width, width, 2)
        self._conv = conv_transpose1d(*layer, dtype, stride=2, causal=True)
        self._block = _ConvNeXtBlock(weights, f"{name}.1", width, dtype)

    def __call__(self, x: Tensor, state: StreamState) -> Tensor:
        return self._block(self._conv(x, state).float(), state)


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
