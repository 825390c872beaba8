"""A Llama-style decoder: its sizes, its weights, its KV cache, and its layers in plain torch.

The names are the same whatever a checkpoint calls them. `TorchDecoder` runs anywhere, and tests
hold the other `Decoder`s to it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import rms_norm, scaled_dot_product_attention, silu

from sonorant.engines.lm.linear import LinearFn, constant

CACHE_GROWTH = 1.5

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
"""From queries, keys and values to attention's output. All are [batch, heads, steps, head_dim]."""
Attention = Callable[[int, Tensor, Tensor, Tensor], Tensor]
"""An `Attend` for a whole decoder, which first takes the index of the layer."""


class MakeLinear(Protocol):
    def __call__(self, weight: Tensor, bias: Tensor | None, /, *, sensitive: bool) -> LinearFn:
        """A `sensitive` matrix keeps `SENSITIVE_BITS`, or more."""


@dataclass(frozen=True)
class ModelArgs:
    """The sizes of a decoder."""

    layers: int
    dim: int
    heads: int
    kv_heads: int
    head_dim: int
    hidden: int
    """The width of the feed-forward block."""
    norm_eps: float

    @property
    def qkv_width(self) -> int:
        return (self.heads + 2 * self.kv_heads) * self.head_dim

    @property
    def weight_count(self) -> int:
        widths = self.qkv_width + self.heads * self.head_dim + 3 * self.hidden
        return self.layers * self.dim * widths

    def check_heads(self) -> None:
        if self.dim % (2 * self.heads) or self.heads % self.kv_heads:
            raise ValueError("the heads do not divide the width")


@dataclass(frozen=True)
class LayerWeights:
    """One decoder layer's tensors. Matrices are [outputs, inputs].

    RoPE here rotates adjacent pairs of channels. For a model that rotates a head's first half
    against its second, pass the queries' and keys' rows through `interleave_halves`.
    """

    attention_norm: Tensor
    qkv: Tensor
    qkv_bias: Tensor | None
    out: Tensor
    feed_forward_norm: Tensor
    gate: Tensor
    up: Tensor
    down: Tensor


class KVCache:
    """Keys and values that grow with the sequence, so a short request needs little memory."""

    def __init__(self, args: ModelArgs, dtype: torch.dtype, device: torch.device) -> None:
        # [layer, keys or values, head, position, channel]
        size = (args.layers, 2, args.kv_heads, 0, args.head_dim)
        self.data = torch.empty(size, dtype=dtype, device=device)
        self.length = 0
        self.version = object()
        """Replaced at every change, so that a copy can tell whether it is current."""

    @property
    def capacity(self) -> int:
        return self.data.shape[3]

    def reserve(self, capacity: int) -> None:
        if capacity > self.capacity:
            layers, _, heads, _, head_dim = self.data.shape
            capacity = max(capacity, int(self.capacity * CACHE_GROWTH))
            grown = self.data.new_empty((layers, 2, heads, capacity, head_dim))
            if self.length:
                grown[:, :, :, : self.length] = self.data[:, :, :, : self.length]
            self.data = grown

    def extend(self, count: int) -> int:
        """Add positions for the caller to fill, and return the first."""
        start = self.length
        self.reserve(start + count)
        self.length, self.version = start + count, object()
        return start

    def truncate(self, length: int) -> None:
        self.length, self.version = min(length, self.length), object()

    def copy_from(self, other: "KVCache", length: int) -> None:
        self.truncate(0)
        self.extend(length)
        self.data[:, :, :, :length] = other.data[:, :, :, :length]


class CachedAttention:
    """Causal attention for one forward pass, in which each sequence has its own cache and length.

    Creating it adds `steps` positions to every cache, and each layer's call fills its share.
    """

    def __init__(self, caches: Sequence[KVCache], steps: int, device: torch.device) -> None:
        self._caches = caches
        starts = [cache.extend(steps) for cache in caches]
        self.positions = (torch.tensor(starts)[:, None] + torch.arange(steps)).to(device)
        """Those of the new steps: [batch, steps]."""
        self._masks = [_causal_mask(start, steps, device) for start in starts]

    def __call__(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """All are [batch, heads, steps, head_dim], with fewer heads for the keys and values."""
        steps, outputs = keys.shape[2], []
        for index, (cache, mask) in enumerate(zip(self._caches, self._masks, strict=True)):
            stored = cache.data[layer, :, :, : cache.length]
            stored[0, :, -steps:], stored[1, :, -steps:] = keys[index], values[index]
            query = queries[index, None].to(stored.dtype)
            outputs.append(
                scaled_dot_product_attention(query, stored[:1], stored[1:], mask, enable_gqa=True)
            )
        return torch.cat(outputs).float()


class Decoder(Protocol):
    """A decoder's layers, without its embeddings, final norm and output head."""

    def new_cache(self) -> KVCache: ...

    def __call__(self, x: Tensor, caches: Sequence[KVCache]) -> Tensor:
        """Continue each cache's sequence. In and out: fp32 [batch, steps, dim]."""


class DecoderLayer:
    """A pre-norm block: grouped-query attention with RoPE, then a SwiGLU feed-forward."""

    def __init__(
        self, args: ModelArgs, weights: LayerWeights, linear: MakeLinear, device: torch.device
    ) -> None:
        self._args = args
        self._attention_norm = constant(weights.attention_norm, device, torch.float32)
        self._feed_forward_norm = constant(weights.feed_forward_norm, device, torch.float32)
        self._qkv = linear(weights.qkv, weights.qkv_bias, sensitive=True)
        self._out = linear(weights.out, None, sensitive=False)
        self._gate_and_up = linear(torch.cat([weights.gate, weights.up]), None, sensitive=False)
        self._down = linear(weights.down, None, sensitive=True)

    def __call__(self, x: Tensor, rope_table: Tensor, attend: Attend) -> Tensor:
        """`x` is [batch * steps, dim], and `rope_table` is [batch, steps, head_dim / 2, 2]."""
        args = self._args
        qkv = self._qkv(rms_norm(x, [args.dim], self._attention_norm, args.norm_eps))
        heads = qkv.reshape(*rope_table.shape[:2], -1, args.head_dim).transpose(1, 2)
        rotated = _apply_rope(heads[:, : -args.kv_heads], rope_table[:, None])
        queries, keys = rotated[:, : args.heads], rotated[:, args.heads :]
        attended = attend(queries, keys, heads[:, -args.kv_heads :])
        x = x + self._out(attended.transpose(1, 2).reshape(len(x), -1))
        normed = rms_norm(x, [args.dim], self._feed_forward_norm, args.norm_eps)
        gate, up = self._gate_and_up(normed).chunk(2, -1)
        return x + self._down(silu(gate) * up)


class TorchDecoder:
    """The eager `Decoder`. Activations are fp32, and `linear` decides how weights are stored."""

    def __init__(
        self,
        args: ModelArgs,
        layers: Iterable[LayerWeights],
        rope_table: Tensor,
        linear: MakeLinear,
        cache_dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        self.args = args
        self.max_positions = len(rope_table)
        self._layers = [DecoderLayer(args, weights, linear, device) for weights in layers]
        self._rope_table = constant(rope_table, device, torch.float32)
        self._new_cache = partial(KVCache, args, cache_dtype, device)

    def new_cache(self) -> KVCache:
        return self._new_cache()

    def __call__(self, x: Tensor, caches: Sequence[KVCache]) -> Tensor:
        attention = CachedAttention(caches, x.shape[1], x.device)
        return self.forward(x, attention.positions, attention)

    def forward(self, x: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        rows, rope_table = x.flatten(0, 1), self._rope_table[positions]
        for index, layer in enumerate(self._layers):
            rows = layer(rows, rope_table, partial(attention, index))
        return rows.view(x.shape)


def _causal_mask(start: int, steps: int, device: torch.device) -> Tensor | None:
    if steps == 1:
        return None
    return torch.ones(steps, start + steps, dtype=torch.bool, device=device).tril(start)


def precompute_rope(positions: int, head_dim: int, base: float) -> Tensor:
    """The cosine and sine for each position and pair of channels: [positions, head_dim / 2, 2]."""
    frequencies = 1.0 / base ** (torch.arange(0, head_dim, 2).float() / head_dim)
    angles = torch.outer(torch.arange(positions), frequencies)
    return torch.view_as_real(torch.polar(torch.ones_like(angles), angles))


def interleave_halves(rows: Tensor, head_dim: int) -> Tensor:
    """Reorder the rows of query and key heads whose RoPE pairs a head's two halves, for ours."""
    return torch.unflatten(rows, 0, (-1, 2, head_dim // 2)).transpose(1, 2).flatten(0, 2)


def _apply_rope(x: Tensor, rope_table: Tensor) -> Tensor:
    even, odd, cos, sin = x[..., 0::2], x[..., 1::2], rope_table[..., 0], rope_table[..., 1]
    return torch.stack([even * cos - odd * sin, odd * cos + even * sin], -1).flatten(-2)
