"""A Llama-style decoder: its sizes, its KV cache, and its layers in plain torch.

The names are the same whatever a checkpoint calls them. `TorchDecoder` runs anywhere, and tests
hold the other `Decoder`s to it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import rms_norm, scaled_dot_product_attention, silu

from sonorant.engines.lm.linear import LinearFn

CACHE_GROWTH = 1.5

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
"""From queries, keys and values to attention's output. All are [batch, heads, steps, head_dim]."""
Attention = Callable[[int, Tensor, Tensor, Tensor], Tensor]
"""An `Attend` for a whole decoder, which first takes the index of the layer."""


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

    def __post_init__(self) -> None:
        # The native kernels take a head's channels eight at a time.
        if self.head_dim % 8 or self.heads % self.kv_heads:
            raise ValueError("the heads do not divide the width")

    @property
    def query_width(self) -> int:
        return self.heads * self.head_dim

    @property
    def qkv_width(self) -> int:
        return self.query_width + 2 * self.kv_heads * self.head_dim

    @property
    def weight_count(self) -> int:
        return self.layers * self.dim * (self.qkv_width + self.query_width + 3 * self.hidden)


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


class Decoder(Protocol):
    """A decoder's layers, without its embeddings, final norm and output head."""

    def new_cache(self) -> KVCache: ...

    def __call__(self, x: Tensor, caches: Sequence[KVCache]) -> Tensor:
        """Continue each cache's sequence. In and out: fp32 [batch, steps, dim]."""


@dataclass(frozen=True, eq=False)
class DecoderLayer:
    """A pre-norm block: grouped-query attention with RoPE, then a SwiGLU feed-forward.

    A `Backend` makes its parts. RoPE here rotates adjacent pairs of channels.
    """

    attention_norm: Tensor
    qkv: LinearFn
    out: LinearFn
    feed_forward_norm: Tensor
    gate_and_up: LinearFn
    down: LinearFn

    def __call__(self, x: Tensor, args: ModelArgs, rope_table: Tensor, attend: Attend) -> Tensor:
        """`x` is [batch * steps, dim], and `rope_table` is [batch, steps, head_dim / 2, 2]."""
        qkv = self.qkv(rms_norm(x, [args.dim], self.attention_norm, args.norm_eps))
        heads = qkv.reshape(*rope_table.shape[:2], -1, args.head_dim).transpose(1, 2)
        rotated = _apply_rope(heads[:, : -args.kv_heads], rope_table[:, None])
        queries, keys = rotated[:, : args.heads], rotated[:, args.heads :]
        attended = attend(queries, keys, heads[:, -args.kv_heads :])
        x = x + self.out(attended.transpose(1, 2).reshape(len(x), -1))
        normed = rms_norm(x, [args.dim], self.feed_forward_norm, args.norm_eps)
        gate, up = self.gate_and_up(normed).chunk(2, -1)
        return x + self.down(silu(gate) * up)


@dataclass(eq=False)
class TorchDecoder:
    """The eager `Decoder`. Activations are fp32."""

    args: ModelArgs
    layers: Sequence[DecoderLayer]
    rope_table: Tensor
    cache_dtype: torch.dtype

    def new_cache(self) -> KVCache:
        return KVCache(self.args, self.cache_dtype, self.rope_table.device)

    def __call__(self, x: Tensor, caches: Sequence[KVCache]) -> Tensor:
        steps = x.shape[1]
        starts = [cache.extend(steps) for cache in caches]
        positions = (torch.tensor(starts)[:, None] + torch.arange(steps)).to(x.device)
        masks = [_causal_mask(start, steps, x.device) for start in starts]
        return self.forward(x, positions, partial(_attend, caches, masks))

    def forward(self, x: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        """`x` is [batch, steps, dim], and `positions` is [batch, steps]."""
        rows, rope_table = x.flatten(0, 1), self.rope_table[positions]
        for index, layer in enumerate(self.layers):
            rows = layer(rows, self.args, rope_table, partial(attention, index))
        return rows.view(x.shape)


def _attend(
    caches: Sequence[KVCache], masks: Sequence[Tensor | None], layer: int, *qkv: Tensor
) -> Tensor:
    """An `Attention` for sequences of any lengths. It fills the last positions of their caches."""
    outputs = []
    for cache, mask, queries, keys, values in zip(caches, masks, *qkv, strict=True):
        stored, steps = cache.data[layer, :, :, : cache.length], keys.shape[1]
        stored[0, :, -steps:], stored[1, :, -steps:] = keys, values
        query = queries[None].to(stored.dtype)
        outputs.append(
            scaled_dot_product_attention(query, stored[:1], stored[1:], mask, enable_gqa=True)
        )
    return torch.cat(outputs).float()


def _causal_mask(start: int, steps: int, device: torch.device) -> Tensor | None:
    if steps == 1:
        return None
    return torch.ones(steps, start + steps, dtype=torch.bool, device=device).tril(start)


def rope_frequencies(head_dim: int, base: float) -> Tensor:
    return 1.0 / base ** (torch.arange(0, head_dim, 2).float() / head_dim)


def precompute_rope(positions: int, frequencies: Tensor) -> Tensor:
    """The cosine and sine for each position and pair of channels: [positions, head_dim / 2, 2]."""
    angles = torch.outer(torch.arange(positions), frequencies)
    return torch.view_as_real(torch.polar(torch.ones_like(angles), angles))


def _apply_rope(x: Tensor, rope_table: Tensor) -> Tensor:
    even, odd, cos, sin = x[..., 0::2], x[..., 1::2], rope_table[..., 0], rope_table[..., 1]
    return torch.stack([even * cos - odd * sin, odd * cos + even * sin], -1).flatten(-2)
