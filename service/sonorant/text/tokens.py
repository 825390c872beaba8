"""Tokens, and the queue through which each stage of the segmenter pulls them."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from sonorant.text.segment import Stray

PARAGRAPH_PAUSE, HEADING_PAUSE, SCENE_PAUSE = 0.4, 0.8, 1.5
"""In seconds, on top of the pause that an engine leaves after any sentence."""


class Starved(Exception):
    """The answer depends on text that has not arrived. Nothing has changed: ask again later."""


@dataclass(frozen=True)
class Override:
    """A reading that the user gave, in the lexicon or in markup: a respelling or IPA."""

    respelling: str | None = None
    phonemes: str | None = None
    say_as: str | None = None
    """The kind of text that the respelling is, if it is still to be put into words."""


@dataclass(frozen=True)
class Token:
    """A piece of the original text: a word with its punctuation, one Chinese character, or kana.

    A `label` is the number of a list item, and `ruby` is the reading of the kanji before it. A
    `direction` has a stage direction's name as its text, and a `setting` its element's, if any.
    The other kinds have no text, and no look-ahead goes past them: a `close` ends a sentence or a
    block, a `stop` is a pause, a `turn` changes the voice or the rate, and a `flush` ends the text
    so far.
    """

    text: str
    start: int
    kind: Literal[
        "word", "label", "ruby", "direction", "setting", "close", "stop", "turn", "flush"
    ] = "word"
    spaced: bool = False
    """Whether white space comes before it."""
    pause: float | None = None
    voice: str | None = None
    """Of a `turn`: a name, or empty for the request's own voice. None keeps the speaker."""
    rate: float = 1.0
    settings: Mapping[str, Any] = field(default_factory=dict)
    override: Override | None = None
    stray: Stray | None = None
    length: int | None = None
    """Its length in the original text, if `text` has been rewritten."""
    needs: tuple[str, ...] = ()
    """What a model must follow to act on it, such as `laughter`, `speaker` or `phonemes`."""

    @property
    def end(self) -> int:
        return self.start + (len(self.text) if self.length is None else self.length)

    @property
    def with_space(self) -> str:
        return f" {self.text}" if self.spaced else self.text


class TokenQueue:
    """A queue that fills on demand, and raises `Starved` when the text for that is still to come.

    A stage decides only from what it has peeked at, and changes nothing until it has decided. That
    is why the way a text is cut into feeds cannot change how it is read.
    """

    def __init__(self, produce: Callable[[], Sequence[Token]]) -> None:
        self._produce = produce
        self._ready: deque[Token] = deque()

    @property
    def start(self) -> int | None:
        """Where the first queued token starts in the text."""
        return self._ready[0].start if self._ready else None

    def peek(self, index: int = 0) -> Token:
        while len(self._ready) <= index:
            self._ready += self._produce()
        return self._ready[index]

    def take(self, count: int = 1) -> list[Token]:
        return [self._ready.popleft() for _ in range(count)]

    def put_back(self, token: Token) -> None:
        self._ready.appendleft(token)
