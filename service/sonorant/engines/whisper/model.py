"""transformers' Whisper, run one layer or one token at a time, and its vocabulary."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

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
from sonorant.errors import InvalidInput, Unsupported

SAMPLE_RATE = 16_000
SECONDS_PER_TIMESTAMP = 0.02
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

    def __init__(self, model: WhisperForConditionalGeneration, *, pooling: bool = False) -> None:
        self._model = model
        self._pooling = pooling
        self._features = WhisperFeatureExtractor(model.config.num_mel_bins)  # type: ignore[no-untyped-call]
        self.max_tokens: int = model.config.max_target_positions

    def encode(self, clip: Clip) -> Steps["WindowDecoder"]:
        """Encode up to 30 s of audio, pausing before each layer, and start decoding it."""
        encoder = self._model.model.encoder
        samples = clip.resampled(SAMPLE_RATE).samples
        mel = self._features(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        hidden = gelu(encoder.conv2(gelu(encoder.conv1(mel.to(encoder.conv1.weight)))))
        hidden = hidden.transpose(1, 2).contiguous() + encoder.embed_positions.weight
        hidden, bias = pool_padding(hidden, clip.seconds) if self._pooling else (hidden, None)
        for layer in encoder.layers:
            yield []
            hidden = layer(hidden, None if bias is None else bias.to(hidden))
        encoded = encoder.layer_norm(hidden).float()  # [1, positions, width]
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
        self.first_timestamp = ids["<|notimestamps|>"] + 1
        self.no_speech = self.first_timestamp - 2  # Its name differs between checkpoints.
        self._previous = ids["<|startofprev|>"]
        self._transcribe = ids["<|transcribe|>"]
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

    def likeliest_language(self, logits: Tensor) -> str:
        """Detect the language from the logits that follow the start token."""
        tokens = self._languages
        return max(tokens, key=lambda code: float(logits[tokens[code]]), default="en")

    def prompt(self, language: str) -> list[int]:
        """The language and task tokens after the start token. English-only models have none."""
        return [self._languages[language], self._transcribe] if self._languages else []

    def preceding(self, text: str) -> list[int]:
        """The tokens that go before the start token to say that this text came before the audio."""
        # A control token that is typed into the text stays text.
        plain = text[-_MOST_PROMPT_CHARACTERS:].strip().replace("<|", "< |")
        encoding = self._tokenizer.backend_tokenizer.encode(f" {plain}", add_special_tokens=False)
        return [self._previous, *encoding.ids[-_MOST_PROMPT_TOKENS:]] if plain else []

    def is_timestamp(self, token: int) -> bool:
        return token >= self.first_timestamp

    def seconds(self, timestamp: int) -> float:
        return (timestamp - self.first_timestamp) * SECONDS_PER_TIMESTAMP

    def text(self, tokens: Sequence[int]) -> str:
        decoded: str = self._tokenizer.backend_tokenizer.decode(list(tokens))
        return decoded.strip()


def _non_speech_tokens(folder: Path, end: int) -> list[int]:
    """Brackets, music notes and the like, which the checkpoint asks not to be generated."""
    for path in (folder / "generation_config.json", folder / "config.json"):
        if path.is_file() and (tokens := json.loads(path.read_bytes()).get("suppress_tokens")):
            return [token for token in tokens if 0 <= token < end]
    return []
