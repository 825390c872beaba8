"""Layers that take one chunk at a time, as float32 (..., time, channels)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, linear

from sonorant.engines.weights import Weights

Trace = dict[object, Tensor]
"""What each layer keeps of one chunk. Once written it never changes, so jobs can share it."""


class Pass:
    """One chunk's way through a network, after the chunks that left these traces."""

    def __init__(self, past: Sequence[Trace]) -> None:
        self.past = past
        self.trace: Trace = {}

    def with_history(self, layer: object, x: Tensor) -> Tensor:
        self.trace[layer] = x
        return torch.cat([*(trace[layer] for trace in self.past), x], -2)

    def with_tail(self, layer: object, x: Tensor, rows: int) -> Tensor:
        tail = self.past[-1][layer] if self.past else x.new_zeros(*x.shape[:-2], rows, x.shape[-1])
        joined = torch.cat([tail, x], -2)
        self.trace[layer] = joined[..., -rows:, :].clone()
        return joined


class Linear:
    """It gives its own dtype. A convolution's weight makes it take `taps` rows side by side."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        if weight.ndim == 3:
            weight = weight.transpose(1, 2).flatten(1)
        self._weight = weight.to(dtype)
        self._bias = None if bias is None else bias.to(dtype)

    def __call__(self, x: Tensor) -> Tensor:
        return linear(x.to(self._weight.dtype), self._weight, self._bias)


def side_by_side(x: Tensor, taps: int) -> Tensor:
    rows = x.shape[-2] - taps + 1
    return torch.cat([x[..., tap : tap + rows, :] for tap in range(taps)], -1)


class CausalConv:
    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> None:
        self._taps = weight.shape[2]
        self._linear = Linear(weight, bias, dtype)

    def __call__(self, x: Tensor, chunk: Pass) -> Tensor:
        x = chunk.with_tail(self, x, self._taps - 1)
        return self._linear(side_by_side(x, self._taps)).float()


class Norm:
    def __init__(self, weights: Weights, name: str, width: int, eps: float = 1e-5) -> None:
        self.scale, self.shift = weights.take_layer(name, width)
        self._eps = eps

    def __call__(self, x: Tensor) -> Tensor:
        return layer_norm(x.float(), self.scale.shape, self.scale, self.shift, self._eps)


def by_head(x: Tensor, heads: int) -> Tensor:
    return torch.unflatten(x, -1, (heads, -1)).transpose(-2, -3)
