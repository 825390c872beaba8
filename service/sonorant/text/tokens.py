"""What the stages of the segmenter pass to each other."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Pronunciation:
    """A respelling or IPA, never both."""

    respelling: str | None = None
    phonemes: str | None = None


@dataclass(frozen=True)
class Token:
    """A piece of the original text: a word with its punctuation, one Chinese character, or kana.

    A `label` is the number of a list item. A `close` ends a heading, an item or a paragraph, and
    a `stop` is a flush or a break tag; neither has any text.
    """

    text: str
    start: int
    kind: Literal["word", "label", "close", "stop"] = "word"
    spaced: bool = False
    """Whether white space comes before it."""
    pause: float | None = None
    pronunciation: Pronunciation | None = None

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def with_space(self) -> str:
        return f" {self.text}" if self.spaced else self.text


class Tokens:
    """A queue that fills on demand, and raises `Starved` when the text for that is still to come.

    A stage decides only from what it has peeked at, and changes nothing until it has decided. That
    is why the way a text is cut into feeds cannot change how it is read.
    """

    def __init__(self, produce: Callable[[], Sequence[Token]]) -> None:
        self._produce = produce
        self._ready: deque[Token] = deque()

    @property
    def start(self) -> int | None:
        """Where the first token that waits here starts."""
        return self._ready[0].start if self._ready else None

    def peek(self, index: int = 0) -> Token:
        while len(self._ready) <= index:
            self._ready += self._produce()
        return self._ready[index]

    def take(self, count: int = 1) -> list[Token]:
        return [self._ready.popleft() for _ in range(count)]

    def put_back(self, token: Token) -> None:
        self._ready.appendleft(token)
