"""Whisper's matrix products: in float32 on torch, or in 16 bits on the native kernels."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import linear, scaled_dot_product_attention

from sonorant.engines.devices import has_fast_bf16
from sonorant.engines.kernels import Kernels
from sonorant.engines.lm.linear import LinearFn
from sonorant.engines.lm.native import NativeLinear
from sonorant.engines.nn.fused_conv import Signal
from sonorant.engines.nn.native import IntegerConv

CrossAttention = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""From [rows, width] queries and a bias, to the outputs and [rows, heads, positions] weights."""


class Arithmetic:
    """Float32. Throughout, queries are scaled already, and a bias has a number for each key."""

    def __init__(self, heads: int) -> None:
        self.heads = heads

    def by_head(self, x: Tensor) -> Tensor:
        """[rows, width] -> [heads, rows, width of a head]"""
        return x.view(len(x), self.heads, -1).transpose(0, 1)

    def audio_linear(self, weight: Tensor, bias: Tensor) -> LinearFn:
        """For hundreds of rows. On AMD's processors oneDNN is twice as fast as torch's default."""
        if not (weight.is_cpu and torch.backends.mkldnn.is_available()):  # type: ignore[no-untyped-call]
            return self.text_linear(weight, bias)
        return lambda x: linear(x.to_mkldnn(), weight.float(), bias.float()).to_dense()

    def text_linear(self, weight: Tensor, bias: Tensor) -> LinearFn:
        """For a few rows."""
        return lambda x: linear(x, weight.float(), bias.float())

    def output_linear(self, weight: Tensor) -> LinearFn:
        return lambda x: linear(x, weight.float())

    def attention(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        q, k, v = (self.by_head(each)[None] for each in (queries, keys, values))
        attended = scaled_dot_product_attention(q, k, v, attn_mask=bias[None], scale=1)
        return attended[0].transpose(0, 1).flatten(1)

    def cross_attention(self, keys: Tensor, values: Tensor) -> CrossAttention:
        keys, values = self.by_head(keys).mT.contiguous(), self.by_head(values).contiguous()

        def attend(queries: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
            weights = (self.by_head(queries) @ keys + bias).softmax(2)
            return (weights @ values).transpose(0, 1).flatten(1), weights.transpose(0, 1)

        return attend


class NativeArithmetic(Arithmetic):
    """Only the output layer has 8 bits. Elsewhere they would leave too many choices in doubt."""

    def __init__(self, heads: int, kernels: Kernels) -> None:
        super().__init__(heads)
        self._kernels = kernels
        self._has_bf16 = has_fast_bf16(torch.device("cpu"))

    def audio_linear(self, weight: Tensor, bias: Tensor) -> LinearFn:
        conv = IntegerConv(self._kernels, weight[:, None].float(), bias.float(), 16)
        del conv._weight  # It is kept only for gradients, and is twice the size of the rest.
        return lambda x: conv(Signal(x), None, 0, [], len(x))

    def text_linear(self, weight: Tensor, bias: Tensor) -> LinearFn:
        return NativeLinear(self._kernels, 16, weight, bias)

    def output_linear(self, weight: Tensor) -> LinearFn:
        return NativeLinear(self._kernels, 8, weight)

    def attention(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        if not self._has_bf16:
            return super().attention(queries, keys, values, bias)
        # Centring the keys changes no weight, and keeps the scores small, where bf16 is precise.
        heads = (self.by_head(each.bfloat16()) for each in (queries, keys - keys.mean(0), values))
        added = bias.bfloat16() if bias.any() else None
        # One head at a time, so that its scores stay in the processor's cache.
        attended = [
            linear(q, k.contiguous(), added).softmax(1) @ v.contiguous()
            for q, k, v in zip(*heads, strict=True)
        ]
        return torch.cat(attended, 1).float()

    def cross_attention(self, keys: Tensor, values: Tensor) -> CrossAttention:
        """Reading the keys and values is the cost, so each is one matrix for all the heads."""
        score = NativeLinear(self._kernels, 16, keys)
        read = NativeLinear(self._kernels, 16, values.bfloat16().T.contiguous())
        width = keys.shape[1]
        own = torch.eye(self.heads).repeat_interleave(width // self.heads, 1)  # [heads, width]

        def attend(queries: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
            shape = len(queries), self.heads, -1
            weights = score((queries[:, None] * own).view(-1, width)).add_(bias).softmax(1)
            return read(weights).view(shape).mul_(own).sum(1), weights.view(shape)

        return attend
