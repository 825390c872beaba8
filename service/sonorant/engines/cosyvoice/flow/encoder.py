"""The conformer, which turns each speech token into the outlines of two mel frames."""

import math

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, pad, scaled_dot_product_attention, silu

from sonorant.engines.cosyvoice.config import CODES
from sonorant.engines.cosyvoice.flow.layers import (
    CausalConv,
    Linear,
    Norm,
    Pass,
    by_head,
    side_by_side,
)
from sonorant.engines.weights import Weights

MELS = 80
FRAMES_PER_TOKEN = 2
LOOK_AHEAD = 3


class Encoder:
    def __init__(self, weights: Weights, dtype: torch.dtype) -> None:
        width = weights.rows("encoder.after_norm.bias")
        self._table = weights.take("input_embedding.weight", CODES, width)
        self._embed = _Embedding(weights, "encoder.embed", width, dtype)
        ahead, square = "encoder.pre_lookahead_layer", (width, width)
        self._ahead = Linear(*weights.take_layer(f"{ahead}.conv1", *square, LOOK_AHEAD + 1), dtype)
        self._behind = CausalConv(*weights.take_layer(f"{ahead}.conv2", *square, 3), dtype)
        self._token_layers = _layers(weights, "encoder.encoders", width, dtype)
        self._upsample = CausalConv(*weights.take_layer("encoder.up_layer.conv", *square, 5), dtype)
        self._embed_frames = _Embedding(weights, "encoder.up_embed", width, dtype)
        self._frame_layers = _layers(weights, "encoder.up_encoders", width, dtype)
        self._norm = Norm(weights, "encoder.after_norm", width)
        self._project = Linear(*weights.take_layer("encoder_proj", MELS, width), torch.float32)

    def __call__(self, tokens: Tensor, count: int, chunk: Pass) -> Tensor:
        """The frames of the first `count` tokens. Any others are their look-ahead."""
        x = self._embed(self._table[tokens])
        ahead = side_by_side(pad(x, (0, 0, 0, count + LOOK_AHEAD - len(x))), LOOK_AHEAD + 1)
        x = x[:count] + self._behind(leaky_relu(self._ahead(ahead)), chunk)
        x = _through(self._token_layers, x, chunk)
        x = self._embed_frames(self._upsample(x.repeat_interleave(FRAMES_PER_TOKEN, 0), chunk))
        return self._project(self._norm(_through(self._frame_layers, x, chunk)))


class _Embedding:
    def __init__(self, weights: Weights, name: str, width: int, dtype: torch.dtype) -> None:
        self._linear = Linear(*weights.take_layer(f"{name}.out.0", width, width), dtype)
        self._norm = Norm(weights, f"{name}.out.1", width)

    def __call__(self, x: Tensor) -> Tensor:
        return self._norm(self._linear(x)) * math.sqrt(x.shape[1])


class _Layer:
    """Attention that is told how far apart rows are, then a feed-forward block."""

    def __init__(self, weights: Weights, name: str, width: int, dtype: torch.dtype) -> None:
        attention, hidden = f"{name}.self_attn", weights.rows(f"{name}.feed_forward.w_1.bias")
        self._heads = heads = weights.rows(f"{attention}.pos_bias_u")
        self._content_bias, self._distance_bias = (
            weights.take(f"{attention}.pos_bias_{part}", heads, width // heads)[:, None]
            for part in "uv"
        )
        self._query, self._key, self._value, self._out = (
            Linear(*weights.take_layer(f"{attention}.linear_{part}", width, width), dtype)
            for part in ("q", "k", "v", "out")
        )
        distance = weights.take(f"{attention}.linear_pos.weight", width, width)
        self._distance = Linear(distance, None, dtype)
        self._attention_norm = Norm(weights, f"{name}.norm_mha", width, eps=1e-12)
        self._feed_norm = Norm(weights, f"{name}.norm_ff", width, eps=1e-12)
        self._widen = Linear(*weights.take_layer(f"{name}.feed_forward.w_1", hidden, width), dtype)
        self._narrow = Linear(*weights.take_layer(f"{name}.feed_forward.w_2", width, hidden), dtype)

    def __call__(self, x: Tensor, distances: Tensor, chunk: Pass) -> Tensor:
        x = x + self._attend(self._attention_norm(x), distances, chunk)
        return x + self._narrow(silu(self._widen(self._feed_norm(x))))

    def _attend(self, x: Tensor, distances: Tensor, chunk: Pass) -> Tensor:
        history = chunk.with_history(self, torch.stack([self._key(x), self._value(x)]))
        keys, values = by_head(history.float(), self._heads)
        queries = by_head(self._query(x), self._heads)
        marks = by_head(self._distance(distances).float(), self._heads)
        by_distance = (queries + self._distance_bias) @ marks.mT / math.sqrt(marks.shape[2])
        # Distances run downwards, so each query reads a window that starts one before the last's.
        starts = torch.arange(len(x) - 1, -1, -1, device=x.device)
        windows = starts[:, None] + torch.arange(keys.shape[1], device=x.device)
        bias = by_distance.gather(2, windows.expand(self._heads, -1, -1))
        heard = scaled_dot_product_attention(queries + self._content_bias, keys, values, bias)
        return self._out(heard.transpose(0, 1).flatten(1))


def _layers(weights: Weights, prefix: str, width: int, dtype: torch.dtype) -> list[_Layer]:
    return [_Layer(weights, name, width, dtype) for name in weights.numbered(prefix)]


def _through(layers: list[_Layer], x: Tensor, chunk: Pass) -> Tensor:
    rows, width = x.shape
    earlier = sum(trace[layers[0]].shape[1] for trace in chunk.past)
    speeds = torch.exp(torch.arange(0, width, 2, device=x.device) * (-math.log(10_000) / width))
    angles = torch.arange(earlier + rows - 1, -rows, -1, device=x.device)[:, None] * speeds
    distances = torch.stack([angles.sin(), angles.cos()], 2).flatten(1)
    for layer in layers:
        x = layer(x, distances, chunk)
    return x
