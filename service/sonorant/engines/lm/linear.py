"""Matrix products on torch's own kernels, and the rounding of weights to integers."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

LinearFn = Callable[[Tensor], Tensor]
"""From fp32 [rows, inputs] to fp32 [rows, outputs]."""

GROUP = 64
"""The quantisation group: consecutive inputs whose weights share a scale and an offset."""


def quantise(weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Unsigned 8-bit levels, and bf16 scales and offsets, with weight = level * scale + offset.

    The inputs must be a multiple of `GROUP`. The results are [outputs, groups, GROUP or 1].
    """
    groups = weight.to(torch.float32, copy=True).view(len(weight), -1, GROUP)
    low, high = groups.amin(-1, keepdim=True), groups.amax(-1, keepdim=True)
    offsets, scales = low.bfloat16(), ((high - low) / 255).clamp(min=1e-20).bfloat16()
    levels = groups.sub_(offsets.float()).div_(scales.float()).round_().clamp_(0, 255)
    return levels.to(torch.uint8), scales, offsets


def constant(tensor: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
    """A copy that a CUDA graph reads in place. It would copy a plain tensor at every replay."""
    return nn.Parameter(tensor.to(device, dtype, copy=True), requires_grad=False)


def dense_linear(
    weight: Tensor, bias: Tensor | None, dtype: torch.dtype, device: torch.device
) -> LinearFn:
    weight = constant(weight, device, dtype)
    bias = None if bias is None else constant(bias, device, dtype)
    return lambda x: linear(x.to(dtype), weight, bias).float()


def int8_linear(weight: Tensor, bias: Tensor | None) -> LinearFn:
    weight = _padded(weight).float()
    scales = (weight.abs().amax(1) / 127).clamp(min=1e-20).bfloat16()
    levels = (weight / scales[:, None]).round_().clamp_(-127, 127).to(torch.int8)
    shift = 0.0 if bias is None else bias.to(torch.float32, copy=True)
    product = torch._weight_int8pack_mm
    return lambda x: product(_padded(x.bfloat16()).contiguous(), levels, scales).float() + shift


def _padded(matrix: Tensor) -> Tensor:
    spare = -matrix.shape[1] % GROUP
    return pad(matrix, (0, spare)) if spare else matrix
