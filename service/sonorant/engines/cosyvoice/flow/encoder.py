"""The conformer, which turns each speech token into two frames of mu, a first guess at the mel."""

import math

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, pad, scaled_dot_product_attention, silu

from sonorant.engines.cosyvoice.flow.layers import ChunkState, causal_conv, im2col, split_heads
from sonorant.engines.nn.layers import LayerNorm, Linear
from sonorant.engines.weights import Weights

CODES = 6561
"""The size of the speech tokens' vocabulary."""
TOKENS_PER_SECOND = 25
MELS = 80
FRAMES_PER_TOKEN = 2
LOOK_AHEAD = 3
"""How many tokens of the next chunk the encoder must see before it can finish one."""


class ConformerEncoder:
    """Layers at the token rate, an upsampling by two, then layers at the mel's frame rate."""

    def __init__(self, weights: Weights, dtype: torch.dtype) -> None:
        width = weights.rows("encoder.after_norm.bias")
        self._token_embedding = weights.take("input_embedding.weight", CODES, width)
        self._embed = _Embedding(weights, "encoder.embed", width, dtype)

        def take_conv(name: str, taps: int) -> tuple[Tensor, Tensor]:
            return weights.take_layer(f"encoder.{name}", width, width, taps)

        def take_layers(prefix: str) -> list[_ConformerLayer]:
            return [_ConformerLayer(weights, x, width, dtype) for x in weights.numbered(prefix)]

        self._look_ahead = Linear(*take_conv("pre_lookahead_layer.conv1", LOOK_AHEAD + 1), dtype)
        self._look_back = causal_conv(*take_conv("pre_lookahead_layer.conv2", 3), dtype)
        self._token_layers = take_layers("encoder.encoders")
        self._upsample = causal_conv(*take_conv("up_layer.conv", 5), dtype)
        self._embed_frames = _Embedding(weights, "encoder.up_embed", width, dtype)
        self._frame_layers = take_layers("encoder.up_encoders")
        self._norm = LayerNorm(weights, "encoder.after_norm", width)
        self._project = Linear(*weights.take_layer("encoder_proj", MELS, width))

    def __call__(self, tokens: Tensor, count: int, chunk: ChunkState) -> Tensor:
        """The (frames, MELS) mu of the first `count` tokens. Any others are their look-ahead."""
        x = self._embed(self._token_embedding[tokens])
        ahead = im2col(pad(x, (0, 0, 0, count + LOOK_AHEAD - len(x))), LOOK_AHEAD + 1)
        x = x[:count] + self._look_back(leaky_relu(self._look_ahead(ahead)), chunk)
        x = _run_layers(self._token_layers, x, chunk)
        x = self._embed_frames(self._upsample(x.repeat_interleave(FRAMES_PER_TOKEN, 0), chunk))
        return self._project(self._norm(_run_layers(self._frame_layers, x, chunk)))


class _Embedding:
    def __init__(self, weights: Weights, name: str, width: int, dtype: torch.dtype) -> None:
        self._linear = Linear(*weights.take_layer(f"{name}.out.0", width, width), dtype)
        self._norm = LayerNorm(weights, f"{name}.out.1", width)

    def __call__(self, x: Tensor) -> Tensor:
        return self._norm(self._linear(x)) * math.sqrt(x.shape[1])


class _ConformerLayer:
    """Attention with Transformer-XL's relative positions, then a feed-forward block."""

    def __init__(self, weights: Weights, name: str, width: int, dtype: torch.dtype) -> None:
        attention, hidden = f"{name}.self_attn", weights.rows(f"{name}.feed_forward.w_1.bias")
        self._heads = heads = weights.rows(f"{attention}.pos_bias_u")
        self._content_bias, self._position_bias = (
            weights.take(f"{attention}.pos_bias_{part}", heads, width // heads)[:, None]
            for part in "uv"
        )
        self._query, self._key, self._value, self._out = (
            Linear(*weights.take_layer(f"{attention}.linear_{part}", width, width), dtype)
            for part in ("q", "k", "v", "out")
        )
        position = weights.take(f"{attention}.linear_pos.weight", width, width)
        self._position = Linear(position, None, dtype)
        self._attention_norm = LayerNorm(weights, f"{name}.norm_mha", width, eps=1e-12)
        self._ffn_norm = LayerNorm(weights, f"{name}.norm_ff", width, eps=1e-12)
        self._up = Linear(*weights.take_layer(f"{name}.feed_forward.w_1", hidden, width), dtype)
        self._down = Linear(*weights.take_layer(f"{name}.feed_forward.w_2", width, hidden), dtype)

    def __call__(self, x: Tensor, positions: Tensor, chunk: ChunkState) -> Tensor:
        x = x + self._attend(self._attention_norm(x), positions, chunk)
        return x + self._down(silu(self._up(self._ffn_norm(x))))

    def _attend(self, x: Tensor, positions: Tensor, chunk: ChunkState) -> Tensor:
        kv = chunk.extend_kv(self, torch.stack([self._key(x), self._value(x)]))
        keys, values = split_heads(kv.float(), self._heads)  # (heads, time, width) each
        queries = split_heads(self._query(x), self._heads)
        position_keys = split_heads(self._position(positions).float(), self._heads)
        scores = (queries + self._position_bias) @ position_keys.mT / math.sqrt(keys.shape[2])
        # The relative shift. Positions run from the greatest distance down, so each query's
        # scores are a window of its row that starts one column before the previous query's.
        starts = torch.arange(len(x) - 1, -1, -1, device=x.device)
        windows = starts[:, None] + torch.arange(keys.shape[1], device=x.device)
        bias = scores.gather(2, windows.expand(self._heads, -1, -1))
        attended = scaled_dot_product_attention(queries + self._content_bias, keys, values, bias)
        return self._out(attended.transpose(0, 1).flatten(1))


def _run_layers(layers: list[_ConformerLayer], x: Tensor, chunk: ChunkState) -> Tensor:
    length, width = x.shape
    earlier = sum(cache[layers[0]].shape[1] for cache in chunk.past)
    inv_freq = torch.exp(torch.arange(0, width, 2, device=x.device) * (-math.log(10_000) / width))
    angles = torch.arange(earlier + length - 1, -length, -1, device=x.device)[:, None] * inv_freq
    positions = torch.stack([angles.sin(), angles.cos()], 2).flatten(1)
    for layer in layers:
        x = layer(x, positions, chunk)
    return x
