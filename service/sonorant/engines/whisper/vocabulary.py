"""Whisper's tokens."""

import re
from collections.abc import Sequence
from pathlib import Path

import torch
from transformers import WhisperTokenizer
from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

from sonorant.engines.whisper.checkpoint import generation_setting
from sonorant.errors import InvalidInput, Unsupported

SECONDS_PER_TIMESTAMP = 0.02
_MULTILINGUAL_SIZE = 51_865
# Half of the decoder's positions, as in training.
_MOST_PROMPT_TOKENS, _MOST_PROMPT_CHARACTERS = 223, 4096
# Standard codes that Whisper spells its own way.
_ALIASES = {"jv": "jw", "nb": "no", "iw": "he", "fil": "tl", "cmn": "zh"}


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
        self.languages = {
            code: ids[f"<|{code}|>"]
            for code in LANGUAGES
            if f"<|{code}|>" in ids and size >= _MULTILINGUAL_SIZE
        }
        """The token of each code. An English-only model has none."""
        controls = range(self.end + 1, self.first_timestamp)
        # Brackets, music notes and the like, which the checkpoint asks not to be generated.
        non_speech = (n for n in generation_setting(folder, "suppress_tokens") if 0 <= n < self.end)
        self.suppressed = torch.tensor([*non_speech, *controls])

    def language_code(self, name: str | None) -> str | None:
        """Whisper's code for `en`, `en-US` or `English`; None if the language is to be detected."""
        wanted = (name or "").strip().lower()
        if wanted in ("", "auto"):
            return None
        code = re.split("[-_]", wanted)[0]
        code = TO_LANGUAGE_CODE.get(code) or _ALIASES.get(code, code)
        if code not in LANGUAGES:
            raise InvalidInput(f"unknown language {wanted[:40]!r}: give a code such as en, or auto")
        if code not in (self.languages or ["en"]):
            raise Unsupported(f"this Whisper model does not know {LANGUAGES[code].title()}")
        return code

    def prompt(self, language: str, *, translate: bool = False) -> list[int]:
        """The language and task tokens after the start token. English-only models have none."""
        task = self._translate if translate else self._transcribe
        return [self.languages[language], task] if self.languages else []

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

    def differ_in_words(self, first: int, second: int) -> bool:
        """False if choosing between two tokens changes only case, punctuation or timing."""
        one, other = sorted(map(self._letters, (first, second)))
        return one != other and (one != "" or not other.startswith(" "))

    def _letters(self, token: int) -> str:
        """With a space before them, if they begin a word."""
        if token == self.end or self.is_timestamp(token):
            return ""
        text: str = self._tokenizer.backend_tokenizer.decode([token])
        if token > self.end or "\ufffd" in text:  # A language, or part of a character.
            return f"#{token}"
        return re.sub(r"[^\w ]", "", text.lower()).rstrip()
