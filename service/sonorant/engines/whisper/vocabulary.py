"""Whisper's tokens: text, then control and language tokens, then timestamps."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from transformers import WhisperTokenizer
from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

from sonorant.errors import InvalidInput, Unsupported

SECONDS_PER_TIMESTAMP = 0.02
_MULTILINGUAL_SIZE = 51_865
# Standard codes that Whisper spells its own way.
_ALIASES = {"jv": "jw", "nb": "no", "iw": "he", "fil": "tl", "cmn": "zh"}


class Vocabulary:
    def __init__(self, folder: Path, size: int) -> None:
        self._tokenizer = WhisperTokenizer.from_pretrained(folder, local_files_only=True)
        ids: dict[str, int] = self._tokenizer.get_vocab()
        self.start = ids["<|startoftranscript|>"]
        self.end = ids["<|endoftext|>"]
        self.first_timestamp = ids["<|notimestamps|>"] + 1
        self.no_speech = self.first_timestamp - 2  # Its name differs between checkpoints.
        self._transcribe = ids["<|transcribe|>"]
        self._languages = {
            code: ids[f"<|{code}|>"]
            for code in LANGUAGES
            if f"<|{code}|>" in ids and size >= _MULTILINGUAL_SIZE
        }
        controls = range(self.end + 1, self.first_timestamp)
        self.never_said = torch.tensor([*_non_speech_tokens(folder, self.end), *controls])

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
        """From the logits that follow the start token."""
        tokens = self._languages
        return max(tokens, key=lambda code: float(logits[tokens[code]]), default="en")

    def prompt(self, language: str) -> list[int]:
        """What follows the start token. English-only models take nothing."""
        return [self._languages[language], self._transcribe] if self._languages else []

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
