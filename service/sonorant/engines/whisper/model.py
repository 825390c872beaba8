"""transformers' Whisper, run one layer or one token at a time, and its vocabulary."""

import math
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu
from transformers import (
    DynamicCache,
    EncoderDecoderCache,
    WhisperFeatureExtractor,
    WhisperForConditionalGeneration,
    WhisperTokenizer,
)
from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

from sonorant.audio.clip import Clip
from sonorant.engines.kernels import Kernels
from sonorant.engines.lm.native import NativeLinear
from sonorant.engines.stepping import Steps
from sonorant.engines.whisper.checkpoint import generation_setting
from sonorant.errors import InvalidInput, Unsupported

SAMPLE_RATE = 16_000
SECONDS_PER_TIMESTAMP = 0.02
PREFILL_TOKENS = 16
"""How many tokens that are known already the decoder takes in one step."""
_MULTILINGUAL_SIZE = 51_865
# Half of the decoder's positions, as in training.
_MOST_PROMPT_TOKENS, _MOST_PROMPT_CHARACTERS = 223, 4096
# Standard codes that Whisper spells its own way.
_ALIASES = {"jv": "jw", "nb": "no", "iw": "he", "fil": "tl", "cmn": "zh"}
# In encoder positions: the padding that stays whole after the audio and at the window's end, both
# of which the model attends to closely, and how many of those between are pooled into one.
_KEPT_AFTER_AUDIO, _KEPT_AT_END, _POOLED = 50, 16, 16


class WhisperNetwork:
    """The loaded weights, which every job shares. Only the worker thread runs them."""

    def __init__(
        self,
        model: WhisperForConditionalGeneration,
        *,
        pooling: bool = False,
        alignment_heads: Sequence[tuple[int, int]] = (),
    ) -> None:
        layers, heads = model.config.decoder_layers, model.config.decoder_attention_heads
        upper_half = product(range(layers // 2, layers), range(heads))
        self.alignment_heads = tuple(alignment_heads or upper_half)
        """The layer and index of each cross-attention head that follows the speech through time."""
        self._model = model
        self._pooling = pooling
        self._features = WhisperFeatureExtractor(model.config.num_mel_bins)  # type: ignore[no-untyped-call]
        self.max_tokens: int = model.config.max_target_positions

    def encode(self, clip: Clip, *, exact: bool = False) -> Steps["WindowDecoder"]:
        """Encode up to 30 s of audio, pausing before each layer, and start decoding it."""
        encoder = self._model.model.encoder
        samples = clip.resampled(SAMPLE_RATE).samples
        mel = self._features(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        hidden = gelu(encoder.conv2(gelu(encoder.conv1(mel.to(encoder.conv1.weight)))))
        hidden = hidden.transpose(1, 2).contiguous() + encoder.embed_positions.weight
        pools = self._pooling and not exact
        hidden, bias = pool_padding(hidden, clip.seconds) if pools else (hidden, None)
        for layer in encoder.layers:
            yield []
            hidden = layer(hidden, None if bias is None else bias.to(hidden))
        encoded = encoder.layer_norm(hidden)  # [1, positions, width]
        # The first token would otherwise compute every layer's cross-attention keys and values in
        # one long step. Attending once with any query leaves a layer's in the cache.
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        for layer in self._model.model.decoder.layers:
            yield []
            layer.encoder_attn(encoded[:, :1], key_value_states=encoded, cache=cache)
        return WindowDecoder(self._model, encoded, bias, cache)


def pool_padding(hidden: Tensor, seconds: float) -> tuple[Tensor, Tensor | None]:
    """Shorten the silence that pads a clip to 30 s, and return the attention bias to go with it.

    Whisper cannot do without the padding, which takes up much of its attention. But neighbouring
    positions there are nearly alike, so the mean of n, with log(n) added to its attention scores,
    stands in for them all.
    """
    end = hidden.shape[1] - _KEPT_AT_END
    groups = (end - math.ceil(seconds / SECONDS_PER_TIMESTAMP) - _KEPT_AFTER_AUDIO) // _POOLED
    if groups <= 0:
        return hidden, None
    start = end - groups * _POOLED
    pooled = hidden[:, start:end].reshape(1, groups, _POOLED, -1).mean(2)
    hidden = torch.cat([hidden[:, :start], pooled, hidden[:, end:]], 1)  # [1, positions, width]
    bias = torch.zeros(1, 1, 1, hidden.shape[1])  # [batch, head, query, key]
    bias[..., start : start + groups] = math.log(_POOLED)
    return hidden, bias


def quantise_decoder(model: WhisperForConditionalGeneration, kernels: Kernels) -> None:
    """Give the decoder 8-bit weights, since reading them is most of what a token costs."""
    layers = model.model.decoder.layers
    for name, module in list(layers.named_modules()):
        if isinstance(module, nn.Linear):
            layers.set_submodule(name, _Int8Linear(kernels, module))
    model.set_submodule("proj_out", _Int8Linear(kernels, model.proj_out))


class _Int8Linear(nn.Module):
    def __init__(self, kernels: Kernels, linear: nn.Linear) -> None:
        super().__init__()
        self._linear = NativeLinear(kernels, 8, linear.weight, linear.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self._linear(x[0])[None]  # [1, rows, width]


@dataclass(frozen=True)
class WindowDecoder:
    """The text decoder with the encoder's output and the KV cache of one window of audio."""

    model: WhisperForConditionalGeneration
    encoded: Tensor
    bias: Tensor | None
    """Added to the cross-attention scores, if the padding was pooled."""
    cache: EncoderDecoderCache

    @property
    def is_pooled(self) -> bool:
        return self.bias is not None

    def feed(self, *tokens: int) -> Tensor:
        """Append tokens, and return the logits of the next one, on the CPU."""
        decoder = self.model.model.decoder
        start, count = self.cache.get_seq_length(), len(tokens)
        positions = decoder.embed_positions.weight[start : start + count]
        hidden = (decoder.embed_tokens.weight[list(tokens)] + positions)[None]  # [1, count, width]
        causal = None
        if count > 1:
            causal = hidden.new_full((1, 1, count, start + count), -math.inf).triu(start + 1)
        for layer in decoder.layers:
            hidden = layer(hidden, causal, self.encoded, self.bias, cache=self.cache)
        logits: Tensor = self.model.proj_out(decoder.layer_norm(hidden[:, -1:]))
        return logits.flatten().cpu()

    def cross_attention_queries(self, *tokens: int) -> Tensor:
        """Append tokens, and return what each asks of the audio: [layers, tokens, width]."""
        queries: list[Tensor] = []
        with ExitStack() as hooks:
            for layer in self.model.model.decoder.layers:
                projection = layer.encoder_attn.q_proj
                hook = projection.register_forward_hook(lambda _, __, out: queries.append(out))
                hooks.enter_context(hook)
            self.feed(*tokens)
        return torch.cat(queries)

    def cross_attention(self, queries: Tensor, layer: int, head: int, frames: int) -> Tensor:
        """One head's attention to the first `frames` of the audio: [tokens, frames], on the CPU."""
        cached: Any = self.cache.cross_attention_cache.layers[layer]
        keys = cached.keys[0, head, :frames]
        width = keys.shape[1]
        own = queries[layer, :, head * width : (head + 1) * width]
        attention: Tensor = (own @ keys.T / math.sqrt(width)).softmax(1)
        return attention.cpu()

    def restarted(self) -> "WindowDecoder":
        """A decoder of the same audio that has been fed no tokens."""
        cache = EncoderDecoderCache(DynamicCache(), self.cache.cross_attention_cache)
        return replace(self, cache=cache)


class Vocabulary:
    """Whisper's token ids: text first, then control and language tokens, then timestamps."""

    def __init__(self, folder: Path, size: int) -> None:
        self._tokenizer = WhisperTokenizer.from_pretrained(folder, local_files_only=True)
        ids: dict[str, int] = self._tokenizer.get_vocab()
        self.start = ids["<|startoftranscript|>"]
        self.end = ids["<|endoftext|>"]
        self.no_timestamps = ids["<|notimestamps|>"]
        self.first_timestamp = self.no_timestamps + 1
        self.no_speech = self.first_timestamp - 2  # Its name differs between checkpoints.
        self._previous = ids["<|startofprev|>"]
        self._transcribe, self._translate = ids["<|transcribe|>"], ids["<|translate|>"]
        self._languages = {
            code: ids[f"<|{code}|>"]
            for code in LANGUAGES
            if f"<|{code}|>" in ids and size >= _MULTILINGUAL_SIZE
        }
        controls = range(self.end + 1, self.first_timestamp)
        self.suppressed = torch.tensor([*_non_speech_tokens(folder, self.end), *controls])

    def language_code(self, name: str | None) -> str | None:
        """Whisper's code for `en`, `en-US` or `English`; None if the language is to be detected."""
        wanted = (name or "").strip().lower()
        if wanted in ("", "auto"):
            return None
        code = re.split("[-_]", wanted)[0]
        code = TO_LANGUAGE_CODE.get(code) or _ALIASES.get(code, code)
        if code not in LANGUAGES:
            raise InvalidInput(f"unknown language {wanted[:40]!r}: give a code such as en, or auto")
        if code not in (self._languages or ["en"]):
            raise Unsupported(f"this Whisper model does not know {LANGUAGES[code].title()}")
        return code

    def likeliest_language(self, logits: Tensor, among: Sequence[str] = ()) -> str:
        """Detect the language from the logits that follow the start token."""
        tokens = self._languages
        return (
            max(among or tokens, key=lambda code: float(logits[tokens[code]])) if tokens else "en"
        )

    def prompt(self, language: str, *, translate: bool = False) -> list[int]:
        """The language and task tokens after the start token. English-only models have none."""
        task = self._translate if translate else self._transcribe
        return [self._languages[language], task] if self._languages else []

    def preceding(self, text: str) -> list[int]:
        """The tokens that go before the start token to say that this text came before the audio."""
        text = text[-_MOST_PROMPT_CHARACTERS:].strip()
        return [self._previous, *self.tokens(f" {text}")[-_MOST_PROMPT_TOKENS:]] if text else []

    def tokens(self, text: str) -> list[int]:
        plain = text.replace("<|", "< |")  # A control token that is typed into the text stays text.
        return list(self._tokenizer.backend_tokenizer.encode(plain, add_special_tokens=False).ids)

    def is_timestamp(self, token: int) -> bool:
        return token >= self.first_timestamp

    def seconds(self, timestamp: int) -> float:
        return (timestamp - self.first_timestamp) * SECONDS_PER_TIMESTAMP

    def text(self, tokens: Sequence[int]) -> str:
        decoded: str = self._tokenizer.backend_tokenizer.decode(list(tokens))
        return decoded.strip()


def _non_speech_tokens(folder: Path, end: int) -> list[int]:
    """Brackets, music notes and the like, which the checkpoint asks not to be generated."""
    return [token for token in generation_setting(folder, "suppress_tokens") if 0 <= token < end]
