"""Matrix products on torch's own kernels, and the rounding of weights to integers."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

LinearFn = Callable[[Tensor], Tensor]
"""From fp32 [rows, inputs] to fp32 [rows, outputs]."""

GROUP = 64
"""The quantisation group: consecutive inputs whose weights share a step (scale) and an offset."""

SENSITIVE_BITS = 8
"""The fewest for output heads, and for a layer's qkv and down projections.

At 4 bits those two cause most of a trained model's error, with about a third of its weights.
"""


def quantise(weight: Tensor, bits: int) -> tuple[Tensor, Tensor, Tensor]:
    """Unsigned levels, and bf16 steps and offsets, with weight = level * step + offset.

    The inputs must be a multiple of `GROUP`. The results are [outputs, groups, GROUP or 1].
    """
    groups = weight.to(torch.float32, copy=True).view(len(weight), -1, GROUP)
    top = 2**bits - 1
    low, high = groups.amin(-1, keepdim=True), groups.amax(-1, keepdim=True)
    # With only 16 levels, clipping each extreme by a third of a step lowers the overall error.
    margin = 1 / 3 if bits == 4 else 0.0
    steps = ((high - low) / (top + 2 * margin)).clamp(min=1e-20)
    offsets, steps = (low + margin * steps).bfloat16(), steps.bfloat16()
    levels = groups.sub_(offsets.float()).div_(steps.float()).round_().clamp_(0, top)
    return levels.to(torch.uint8), steps, offsets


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
    steps = (weight.abs().amax(1) / 127).clamp(min=1e-20).bfloat16()
    levels = (weight / steps[:, None]).round_().clamp_(-127, 127).to(torch.int8)
    return _with_bias(lambda x: torch._weight_int8pack_mm(x, levels, steps), bias)


def int4_linear(weight: Tensor, bias: Tensor | None) -> LinearFn:
    outputs = len(weight)
    levels, steps, offsets = quantise(pad(_padded(weight), (0, 0, 0, -outputs % 16)), 4)
    packed = torch._convert_weight_to_int4pack_for_cpu(levels.flatten(1).int(), 1)
    # torch's offset is the value of level 8, and ours is that of level 0.
    scales = torch.cat([steps, offsets + 8 * steps], -1).transpose(0, 1).contiguous()
    return _with_bias(
        lambda x: torch._weight_int4pack_mm_for_cpu(x, packed, GROUP, scales)[:, :outputs], bias
    )


def _with_bias(product: LinearFn, bias: Tensor | None) -> LinearFn:
    shift = 0.0 if bias is None else bias.to(torch.float32, copy=True)
    return lambda x: product(_padded(x.bfloat16()).contiguous()).float() + shift


def _padded(matrix: Tensor) -> Tensor:
    spare = -matrix.shape[1] % GROUP
    return pad(matrix, (0, spare)) if spare else matrix
