"""The flow's streaming state, its causal convolution and the estimator's transformer block.

That block holds nine tenths of the flow's arithmetic. Activations are float32
(..., time, channels).
"""

from collections import ChainMap
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import gelu, linear, scaled_dot_product_attention

from sonorant.engines.nn.conv import StreamingConv, StreamState
from sonorant.engines.nn.layers import LayerNorm, Linear
from sonorant.engines.weights import Weights

HEAD_WIDTH = 64

LayerCache = dict[object, Tensor]
"""What each layer keeps of one chunk: its keys and values, or the tail of a convolution's input.

It never changes once its chunk is done, so the jobs that speak in one voice share the reference's.
"""

Block = Callable[[Tensor, "ChunkState"], Tensor]


class ChunkState(StreamState):
    """The state of one chunk on its way through a network.

    Layers read the caches of the `past` chunks and write only to this chunk's own.
    """

    def __init__(self, past: Sequence[LayerCache]) -> None:
        super().__init__()
        self.past = past
        self.cache: LayerCache = {}
        self._buffers = ChainMap(self.cache, *past[-1:])

    def extend_kv(self, layer: object, kv: Tensor) -> Tensor:
        """Cache this chunk's keys and values, and return them after those of the past chunks."""
        self.cache[layer] = kv
        return torch.cat([*(cache[layer] for cache in self.past), kv], -2)


def causal_conv(weight: Tensor, bias: Tensor, dtype: torch.dtype) -> StreamingConv:
    """A convolution as one matrix product in `dtype`. It takes a batch, and returns float32."""
    (outputs, _, taps), product = weight.shape, Linear(weight, bias, dtype)
    return StreamingConv(
        lambda x: product(im2col(x, taps)).float(), outputs, taps, padding=(taps - 1, 0)
    )


def im2col(x: Tensor, taps: int) -> Tensor:
    """From (..., time, channels) to (..., time - taps + 1, taps * channels)."""
    length = x.shape[-2] - taps + 1
    return torch.cat([x[..., tap : tap + length, :] for tap in range(taps)], -1)


def split_heads(x: Tensor, heads: int) -> Tensor:
    """From (..., time, heads * width) to (..., heads, time, width)."""
    return torch.unflatten(x, -1, (heads, -1)).transpose(-2, -3)


class TorchBlock:
    """A pre-norm block. Each frame attends to its whole chunk and to the cached ones before.

    Its native twin is packed from its tensors.
    """

    def __init__(
        self, weights: Weights, name: str, width: int, heads: int, dtype: torch.dtype
    ) -> None:
        def take_layer(part: str, *shape: int) -> list[Tensor]:
            return [each.to(dtype) for each in weights.take_layer(f"{name}.{part}", *shape)]

        inner, self._heads, self._dtype = heads * HEAD_WIDTH, heads, dtype
        qkv = [weights.take(f"{name}.attn1.to_{x}.weight", inner, width).to(dtype) for x in "qkv"]
        self.query, self.key_value = qkv[0], torch.cat(qkv[1:])
        self.out = take_layer("attn1.to_out.0", width, inner)
        self.up = take_layer("ff.net.0.proj", 4 * width, width)
        self.down = take_layer("ff.net.2", width, 4 * width)
        self.attention_norm = LayerNorm(weights, f"{name}.norm1", width)
        self.ffn_norm = LayerNorm(weights, f"{name}.norm3", width)

    def __call__(self, x: Tensor, chunk: ChunkState) -> Tensor:
        normed = self.attention_norm(x).to(self._dtype)
        kv = chunk.extend_kv(self, linear(normed, self.key_value))
        keys, values = split_heads(kv, 2 * self._heads).chunk(2, 1)  # (2, heads, time, width)
        queries = split_heads(linear(normed, self.query), self._heads)
        attended = scaled_dot_product_attention(queries, keys, values)
        x = x + linear(attended.transpose(1, 2).flatten(2), *self.out)
        hidden = gelu(linear(self.ffn_norm(x).to(self._dtype), *self.up))
        return x + linear(hidden, *self.down)
