"""The two tokenizers. Text never becomes a control token: those are looked up by name."""

import json
import re
from abc import ABC, abstractmethod
from base64 import b64decode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import tiktoken
import tokenizers

from sonorant.errors import ModelError

# The seventh choice is a mistyped look-ahead. The model was trained with it, so it stays.
SPLIT_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|\p{P}|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(\?!\S)|\s+"
)


class Tokenizer(ABC):
    size: int
    _path: Path
    _controls: Mapping[str, int]

    def control(self, name: str) -> int:
        if (token := self._controls.get(f"<|{name}|>")) is None:
            raise ModelError(f"{self._path} is not this model's tokenizer: it has no <|{name}|>")
        return token

    @abstractmethod
    def encode(self, text: str) -> list[int]: ...

    @abstractmethod
    def decode(self, tokens: list[int]) -> str: ...


class TiktokenTokenizer(Tokenizer):
    def __init__(self, ranks_path: Path, controls_path: Path) -> None:
        self._path = controls_path
        with _reading(controls_path):
            named = json.loads(controls_path.read_bytes())
            self._controls = {name: int(token) for name, token in named.items()}
            first, self.size = min(self._controls.values()), max(self._controls.values()) + 1
        with _reading(ranks_path):
            lines = (line.split() for line in ranks_path.read_bytes().splitlines() if line)
            ranks = {b64decode(token): int(rank) for token, rank in lines}
            if sorted(ranks.values()) != list(range(first)):
                raise ValueError(f"it has {len(ranks)} tokens, and {first} are expected")
            self._encoding = tiktoken.Encoding(
                "fish", pat_str=SPLIT_PATTERN, mergeable_ranks=ranks, special_tokens={}
            )

    def encode(self, text: str) -> list[int]:
        return self._encoding.encode_ordinary(text)

    def decode(self, tokens: list[int]) -> str:
        return self._encoding.decode(tokens)


class JsonTokenizer(Tokenizer):
    def __init__(self, path: Path) -> None:
        self._path = path
        with _reading(path):
            self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
        added = self._tokenizer.get_added_tokens_decoder()
        self._controls = {token.content: number for number, token in added.items()}
        self.size = max(self._tokenizer.get_vocab().values()) + 1
        # Only tokens marked as special can be kept out of text, and a file may not mark them all.
        controls = [name for name in self._controls if re.fullmatch(r"<\|.*\|>", name)]
        self._tokenizer.add_special_tokens(controls)
        self._tokenizer.encode_special_tokens = True
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

    def encode(self, text: str) -> list[int]:
        # Half a surrogate pair becomes U+FFFD, as it does in tiktoken.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def decode(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=False))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # `tokenizers` raises the bare class.
        raise ModelError(f"{path} is cut short, damaged or not a tokenizer: {error}") from error
