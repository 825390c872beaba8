"""Qwen2's tokenizer with the checkpoint's own merges.

It knows no control tokens, so text cannot become one.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tokenizers
from tokenizers import models, normalizers, pre_tokenizers

from sonorant.errors import ModelError

SPLIT_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class Tokenizer:
    def __init__(self, vocabulary_path: Path, merges_path: Path, settings_path: Path) -> None:
        with _reading(vocabulary_path):
            vocabulary = json.loads(vocabulary_path.read_bytes())
            last = max(vocabulary.values())
            if not all(byte in vocabulary for byte in pre_tokenizers.ByteLevel.alphabet()):
                raise ValueError("some bytes have no token")
        with _reading(merges_path):
            self._tokenizer = tokenizers.Tokenizer(models.BPE(vocabulary, _merges(merges_path)))
        self._tokenizer.normalizer = normalizers.NFC()
        self._tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(tokenizers.Regex(SPLIT_PATTERN), "isolated"),
                pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
            ]
        )
        with _reading(settings_path):
            added = json.loads(settings_path.read_bytes())["added_tokens_decoder"]
            numbers = {token["content"]: int(number) for number, token in added.items()}
        # The publisher's code adds this token as it loads, after all that the files hold.
        self.end_of_prompt: int = numbers.get("<|endofprompt|>", max([last, *numbers.values()]) + 1)
        self.size: int = max(last, self.end_of_prompt) + 1

    def encode(self, text: str) -> list[int]:
        # Half a surrogate pair becomes U+FFFD.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return list(self._tokenizer.encode(text).ids)


def _merges(path: Path) -> list[tuple[str, str]]:
    lines = [line for line in path.read_text("utf-8").splitlines() if line[:8] != "#version"]
    if not lines:
        raise ValueError("it is empty")
    return [(left, right) for left, right in (line.split(" ") for line in lines if line)]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # `tokenizers` raises the bare class.
        raise ModelError(f"{path} is cut short, damaged or not a tokenizer's: {error}") from error
