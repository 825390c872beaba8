"""Whisper's network: the encoder, in short steps, and the decoder, for several windows at once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu, pad, scaled_dot_product_attention
from transformers import WhisperFeatureExtractor

from sonorant.audio.clip import Clip
from sonorant.audio.vad import SAMPLE_RATE
from sonorant.engines.lm.linear import LinearFn
from sonorant.engines.stepping import Advance, Steps
from sonorant.engines.whisper.arithmetic import Arithmetic, CrossAttention
from sonorant.engines.whisper.checkpoint import WhisperWeights

_POSITIONS, _SAMPLES_PER_POSITION = 1500, 320
_EDGE_POSITIONS = 5
"""This far past the audio, the convolutions see only padding."""
# The padding that stays whole after the audio and at the window's end, both of which the model
# attends to closely, and how many of the positions between are pooled into one.
_KEPT_AFTER_AUDIO, _KEPT_AT_END, _POOLED = 50, 16, 5
_MOST_ROWS = 64
"""Of tokens that are known already, the decoder takes this many in one step, among all windows."""


def pooled_positions(audio_positions: int) -> tuple[Tensor, Tensor]:
    """The positions to keep of a clip that is padded to 30 s, and the attention bias of each.

    Whisper cannot do without the padding, which takes up much of its attention. But neighbouring
    positions there are nearly alike, so one of n, with log(n) added to its attention scores,
    stands in for them all.
    """
    groups = max(0, _POSITIONS - _KEPT_AT_END - _KEPT_AFTER_AUDIO - audio_positions) // _POOLED
    counts = torch.ones(_POSITIONS - groups * (_POOLED - 1), dtype=torch.long)
    counts[-_KEPT_AT_END - groups : -_KEPT_AT_END] = _POOLED
    return counts.cumsum(0) - 1 - counts // 2, counts.log()


def _weights(*layers: Any) -> tuple[Tensor, Tensor]:
    """Those of linear layers or convolutions, side by side. The keys' projection has no bias."""
    weights = [layer.weight.flatten(1) for layer in layers]
    biases = [0 * each.weight[:, 0] if each.bias is None else each.bias for each in layers]
    return torch.cat(weights) if len(layers) > 1 else weights[0], torch.cat(biases)


class _Layer:
    """The projections of one of transformers' encoder or decoder layers, and its layer norms."""

    def __init__(self, layer: Any, arithmetic: Arithmetic) -> None:
        own, cross = layer.self_attn, getattr(layer, "encoder_attn", None)
        make = arithmetic.audio_linear if cross is None else arithmetic.text_linear
        self.attention_norm = layer.self_attn_layer_norm
        self.qkv = make(*_weights(own.q_proj, own.k_proj, own.v_proj))
        self.out = make(*_weights(own.out_proj))
        self._norm = layer.final_layer_norm
        self._up, self._down = make(*_weights(layer.fc1)), make(*_weights(layer.fc2))
        if cross is not None:
            self.cross_norm = layer.encoder_attn_layer_norm
            self.cross_q = make(*_weights(cross.q_proj))
            self.cross_kv = arithmetic.audio_linear(*_weights(cross.k_proj, cross.v_proj))
            self.cross_out = make(*_weights(cross.out_proj))

    def feed_forward(self, x: Tensor) -> Tensor:
        return self._down(gelu(self._up(self._norm(x))))


class WhisperNetwork:
    """The weights in one arithmetic. It keeps no state, so any number of threads may run it."""

    def __init__(
        self,
        model: WhisperWeights,
        arithmetic: Arithmetic,
        alignment_heads: Sequence[tuple[int, int]],
    ) -> None:
        encoder, decoder = model.model.encoder, model.model.decoder
        self.max_tokens: int = model.config.max_target_positions
        self._arithmetic = arithmetic
        self._scale = math.sqrt(arithmetic.heads / model.config.d_model)
        self._features = WhisperFeatureExtractor(model.config.num_mel_bins)  # type: ignore[no-untyped-call]
        self._conv1 = arithmetic.audio_linear(*_weights(encoder.conv1))
        self._conv2 = arithmetic.audio_linear(*_weights(encoder.conv2))
        self._audio_positions = encoder.embed_positions.weight
        self._encoder = [_Layer(layer, arithmetic) for layer in encoder.layers]
        self._encoder_norm = encoder.layer_norm
        self._embedding = decoder.embed_tokens.weight
        self._text_positions = decoder.embed_positions.weight
        self._decoder = [_Layer(layer, arithmetic) for layer in decoder.layers]
        self._decoder_norm = decoder.layer_norm
        self._output_weight = model.proj_out.weight
        self._output = arithmetic.output_linear(self._output_weight)
        self._alignment_heads = alignment_heads

    def encode(self, clip: Clip, *, pool: bool) -> Steps["WindowDecoder"]:
        """Encode up to 30 s at `SAMPLE_RATE`, pausing twice a layer, and start decoding it."""
        samples = clip.samples
        count = min(len(samples) // _SAMPLES_PER_POSITION + _EDGE_POSITIONS, _POSITIONS)
        positions, bias = pooled_positions(count if pool else _POSITIONS)
        mel = self._features(
            samples, sampling_rate=SAMPLE_RATE, max_length=count * _SAMPLES_PER_POSITION
        ).input_features[0]
        x = torch.from_numpy(mel).T.to(self._embedding.device)
        x = _convolved(_convolved(x, self._conv1, 1), self._conv2, 2)
        # All of the padding is alike but for its last position, so little of it was convolved.
        x = x[torch.where(positions == _POSITIONS - 1, count - 1, positions.clamp(max=count - 2))]
        x, bias = x + self._audio_positions[positions], bias.to(x)
        for layer in self._encoder:
            yield []
            queries, keys, values = layer.qkv(layer.attention_norm(x)).chunk(3, 1)
            x += layer.out(self._arithmetic.attention(queries * self._scale, keys, values, bias))
            yield []
            x += layer.feed_forward(x)
        x, audio = self._encoder_norm(x), []
        for layer in self._decoder:
            yield []
            keys, values = layer.cross_kv(x).chunk(2, 1)
            audio.append(self._arithmetic.cross_attention(keys * self._scale, values))
        return WindowDecoder(self, audio, bias)

    def advance(self, decoders: Sequence["WindowDecoder"]) -> None:
        """Feed each its next few tokens. The weights are read once for them all."""
        share = max(1, _MOST_ROWS // len(decoders))
        tokens = [each.tokens[each.fed : each.fed + share] for each in decoders]
        counts = list(map(len, tokens))
        places = [place for each in decoders for place in range(each.fed, len(each.tokens))[:share]]

        def by_decoder(rows: Tensor) -> Iterator[tuple[WindowDecoder, Tensor]]:
            return zip(decoders, rows.split_with_sizes(counts), strict=True)

        x = self._embedding[list(chain(*tokens))].float() + self._text_positions[places]
        for index, layer in enumerate(self._decoder):
            parts = by_decoder(layer.qkv(layer.attention_norm(x)))
            x += layer.out(torch.cat([self._attend_to_text(index, *part) for part in parts]))
            parts = by_decoder(layer.cross_q(layer.cross_norm(x)))
            x += layer.cross_out(torch.cat([self._attend_to_audio(index, *part) for part in parts]))
            x += layer.feed_forward(x)
        for decoder, rows in by_decoder(self._decoder_norm(x)):
            decoder.fed, decoder.state = decoder.fed + len(rows), rows[-1]
        if done := [decoder for decoder in decoders if decoder.fed == len(decoder.tokens)]:
            logits = self._output(torch.stack([decoder.state for decoder in done])).cpu()
            for decoder, own in zip(done, logits, strict=True):
                decoder.logits = own

    def precise_logits(self, state: Tensor, tokens: Tensor) -> Tensor:
        """Those of a few tokens in float32, whatever the arithmetic."""
        return (self._output_weight[tokens].float() @ state).cpu()

    def _attend_to_text(self, layer: int, decoder: "WindowDecoder", qkv: Tensor) -> Tensor:
        rows, start = len(qkv), decoder.fed
        qkv = qkv.view(rows, 3, self._arithmetic.heads, -1).permute(1, 2, 0, 3)
        if layer == len(decoder.cache):
            decoder.cache.append(qkv.new_empty(2, qkv.shape[1], self.max_tokens, qkv.shape[3]))
        cache = decoder.cache[layer][:, :, : start + rows]
        cache[:, :, start:] = qkv[1:]
        causal = qkv.new_full((rows, start + rows), -math.inf).triu(start + 1) if rows > 1 else None
        attended = scaled_dot_product_attention(qkv[:1], cache[:1], cache[1:], causal)
        return attended[0].transpose(0, 1).flatten(1)

    def _attend_to_audio(self, layer: int, decoder: "WindowDecoder", queries: Tensor) -> Tensor:
        attended, weights = decoder.audio[layer](queries, decoder.bias)
        if decoder.alignment is not None:
            heads = [head for own, head in self._alignment_heads if own == layer]
            rows = decoder.alignment[decoder.fed :][: len(queries)]
            weights = weights[:, heads, : rows.shape[1]]
            rows += (weights / (weights.sum(2, True) + 1e-30)).sum(1).cpu()
        return attended


def _convolved(x: Tensor, linear: LinearFn, stride: int) -> Tensor:
    return gelu(linear(pad(x, (0, 0, 1, 1)).unfold(0, 3, stride).flatten(1).contiguous()))


@dataclass(eq=False)
class WindowDecoder:
    """The decoder's state for one window of audio."""

    network: WhisperNetwork
    audio: list[CrossAttention]
    """For each layer."""
    bias: Tensor
    """Added to the cross-attention scores."""
    tokens: list[int] = field(default_factory=list)
    alignment: Tensor | None = None
    """[tokens, frames], to which the attention of the alignment heads is added."""
    fed: int = 0
    cache: list[Tensor] = field(default_factory=list)
    """For each layer, [keys and values, heads, tokens, width of a head]."""
    state: Tensor = field(init=False)
    logits: Tensor = field(init=False)

    def logits_after(self, tokens: Sequence[int]) -> Steps[Tensor]:
        """On the CPU. Each `Advance` asks the caller to pass this decoder to `network.advance`."""
        if list(tokens[: self.fed]) != self.tokens:
            self.fed = 0
        self.tokens = list(tokens)
        while self.fed < len(tokens):
            yield Advance(self)
        return self.logits
