"""Text that arrives in pieces: the characters fed so far, and a queue of the tokens made of them.

Both raise `Starved` when asked for something that depends on text still to come.
"""

import io
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import regex

from sonorant.errors import InvalidInput

LONGEST_PAUSE = 10.0

_STRENGTHS = {"none": 0.0, "x-weak": 0.1, "weak": 0.25, "medium": 0.5, "strong": 1, "x-strong": 1.5}
# Every repeat is bounded, so only a few characters are ever held back as the start of a tag.
_TAG = regex.compile(
    r"""<break (?: \s{0,20} /?>
                 | \s{1,20} (?P<attribute> \w{1,20} \s{0,20} = [^<>]{0,80}+ ) (?P<last>.) )""",
    regex.VERBOSE | regex.IGNORECASE | regex.DOTALL,
)
_ATTRIBUTE = regex.compile(r"""(\w+)\s*=\s*(["']?)\s*([^"'/]*?)\s*\2\s*/?\s*""")
_TIME = regex.compile(r"(\d+(?:\.\d+)?|\.\d+) ?(ms|s)")


class Starved(Exception):
    """The answer depends on text that has not arrived. Nothing has changed: ask again later."""


@dataclass(frozen=True)
class Stop:
    """A flush or a `<break>` tag. No word spans it, and no look-ahead goes past it."""

    start: int
    end: int
    pause: float | None


class Source:
    """The text fed so far, and the stops in it that have not been taken yet."""

    def __init__(self) -> None:
        self.length = 0
        self._text = io.StringIO(newline="")
        self._stops: deque[Stop] = deque()
        self._held = ""
        """The end of the text, held back while it could still be the start of a tag."""

    def append(self, text: str) -> None:
        unsettled, offset = self._held + text, self.length - len(self._held)
        stops, held = [], ""
        for tag in _TAG.finditer(unsettled, partial=True):
            if tag.partial:
                held = tag[0]
                break
            stops.append(Stop(offset + tag.start(), offset + tag.end(), _seconds(tag)))
        self._stops += stops
        self._held = held
        self._text.seek(self.length)
        self.length += self._text.write(text)

    def flush(self) -> None:
        if "=" in self._held:
            raise _malformed(self._held)
        self._held = ""
        if not self._stops or self._stops[-1].start < self.length:
            self._stops.append(Stop(self.length, self.length, None))

    def look(self, start: int, size: int) -> tuple[str, bool]:
        """Up to `size` characters before the next stop, and whether more text would not add any."""
        end = self._stops[0].start if self._stops else self.length - len(self._held)
        text = self.slice(start, min(end, start + size))
        return text, bool(self._stops) or len(text) == size

    def slice(self, start: int, end: int) -> str:
        self._text.seek(start)
        return self._text.read(end - start)

    def take_stop(self) -> Stop:
        if not self._stops:
            raise Starved
        return self._stops.popleft()


def measure(text: str) -> tuple[int, float]:
    """How many letters and digits a whole text has outside its markup, and its seconds of pause."""
    source = Source()
    source.append(text)
    letters, pauses = sum(map(str.isalnum, text)), 0.0
    with suppress(Starved):
        while stop := source.take_stop():
            letters -= sum(map(str.isalnum, text[stop.start : stop.end]))
            pauses += stop.pause or 0.0
    return letters, pauses


def _seconds(tag: regex.Match[str]) -> float:
    if tag["attribute"] is None:
        return _STRENGTHS["medium"]
    attribute = _ATTRIBUTE.fullmatch(tag["attribute"].lower())
    if attribute is None or tag["last"] != ">":
        raise _malformed(tag[0])
    name, _, value = attribute.groups()
    if name == "strength" and value in _STRENGTHS:
        return float(_STRENGTHS[value])
    time = _TIME.fullmatch(value)
    if name != "time" or time is None:
        raise _malformed(tag[0])
    seconds = float(time[1]) / (1000 if time[2] == "ms" else 1)
    if seconds > LONGEST_PAUSE:
        raise InvalidInput(f"A break of {value} is past the limit of {LONGEST_PAUSE:g} s.")
    return seconds


def _malformed(tag: str) -> InvalidInput:
    return InvalidInput(
        f'The break tag {tag!r} is malformed. Write <break time="500ms"/> or <break time="1.5s"/>.'
    )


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
