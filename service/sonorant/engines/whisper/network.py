"""transformers' Whisper modules, run a layer or a token at a time."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn.functional import gelu, scaled_dot_product_attention
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

from sonorant.audio.clip import Clip

SAMPLE_RATE = 16_000

T = TypeVar("T")
Work = Generator[None, None, T]
"""A computation that can pause at each `yield`."""

KeysValues = tuple[Tensor, Tensor]
"""Each [1, heads, positions, head size]."""


class Network:
    def __init__(self, model: WhisperForConditionalGeneration) -> None:
        self._model = model
        self._features = WhisperFeatureExtractor(model.config.num_mel_bins)  # type: ignore[no-untyped-call]
        self.max_tokens: int = model.config.max_target_positions

    def listen(self, clip: Clip) -> Work["Decoder"]:
        """Encode up to 30 s of audio."""
        encoder = self._model.model.encoder
        samples = clip.resampled(SAMPLE_RATE).samples
        mel = self._features(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        hidden = gelu(encoder.conv2(gelu(encoder.conv1(mel.to(encoder.conv1.weight)))))
        hidden = hidden.transpose(1, 2).contiguous() + encoder.embed_positions.weight
        for layer in encoder.layers:
            yield
            hidden = layer(hidden, None)
        hidden = encoder.layer_norm(hidden).float()  # [1, 1500, width]
        heard = []
        for layer in self._model.model.decoder.layers:
            yield
            heard.append(_keys_values(layer.encoder_attn, hidden))
        return Decoder(self._model, heard)


@dataclass
class _LayerCache:
    heard: KeysValues
    said: KeysValues


class Decoder:
    """The text decoder and its cache, for one window of audio."""

    def __init__(self, model: WhisperForConditionalGeneration, heard: Sequence[KeysValues]) -> None:
        self._decoder = model.model.decoder
        self._output = model.proj_out
        self._caches = [_LayerCache((k, v), (k[:, :, :0], v[:, :, :0])) for k, v in heard]
        self._position = 0

    def feed(self, token: int) -> Tensor:
        """The logits of the token after this one, on the CPU."""
        decoder = self._decoder
        hidden = decoder.embed_tokens.weight[token] + decoder.embed_positions.weight[self._position]
        hidden = hidden.view(1, 1, -1)
        for layer, cache in zip(decoder.layers, self._caches, strict=True):
            hidden = _decoder_layer(layer, hidden, cache)
        self._position += 1
        logits: Tensor = self._output(decoder.layer_norm(hidden))
        return logits.flatten().cpu()


def _decoder_layer(layer: Any, hidden: Tensor, cache: _LayerCache) -> Tensor:
    normed = layer.self_attn_layer_norm(hidden)
    key, value = _keys_values(layer.self_attn, normed)
    cache.said = torch.cat([cache.said[0], key], 2), torch.cat([cache.said[1], value], 2)
    hidden = hidden + _attend(layer.self_attn, normed, cache.said)
    normed = layer.encoder_attn_layer_norm(hidden)
    hidden = hidden + _attend(layer.encoder_attn, normed, cache.heard)
    update: Tensor = layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(hidden))))
    return hidden + update


def _keys_values(attention: Any, hidden: Tensor) -> KeysValues:
    return _heads(attention, attention.k_proj(hidden)), _heads(attention, attention.v_proj(hidden))


def _attend(attention: Any, hidden: Tensor, memory: KeysValues) -> Tensor:
    mixed = scaled_dot_product_attention(_heads(attention, attention.q_proj(hidden)), *memory)
    output: Tensor = attention.out_proj(mixed.transpose(1, 2).flatten(2))
    return output


def _heads(attention: Any, hidden: Tensor) -> Tensor:
    return hidden.view(1, -1, attention.num_heads, attention.head_dim).transpose(1, 2).contiguous()
