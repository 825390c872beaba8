"""Text that arrives in pieces: the characters fed so far, and the markup among them."""

import io
from collections import deque
from typing import NamedTuple

from sonorant.text.markup import Markup, MarkupFinder, Settled
from sonorant.text.tokens import Starved, Token


class Source:
    """The text fed so far, and the markup and flushes in it that have not been taken yet."""

    def __init__(self) -> None:
        self.length = 0
        self._settled = 0
        """The text after this is held back, while it could still be the start of markup."""
        self._text = io.StringIO(newline="")
        self._markup: deque[Markup] = deque()

    def append(self, text: str, settled: Settled) -> None:
        self._markup += settled.markup
        self._settled += len(settled.prose)
        self._text.seek(self.length)
        self.length += self._text.write(text)

    def flush(self, settled: Settled) -> None:
        self.append("", settled)
        if not self._markup or self._markup[-1].start < self._settled:
            flush = Token("", self._settled, "flush")
            self._markup.append(Markup(flush.start, flush.start, (flush,)))

    def look(self, start: int, size: int) -> tuple[str, bool]:
        """Up to `size` characters before the next markup, and whether more text would add none."""
        end = self._markup[0].start if self._markup else self._settled
        text = self.slice(start, min(end, start + size))
        return text, bool(self._markup) or len(text) == size

    def slice(self, start: int, end: int) -> str:
        self._text.seek(start)
        return self._text.read(end - start)

    def take_markup(self) -> Markup:
        if not self._markup:
            raise Starved
        return self._markup.popleft()


class Extent(NamedTuple):
    letters: int
    """Letters and digits, outside markup."""
    pauses: float
    """In seconds."""
    highest_rate: float


def measure(text: str) -> Extent:
    """What decides how long a whole text takes to say."""
    settled = MarkupFinder(normalize=True).feed(text, flush=True)
    tokens = settled.tokens
    return Extent(
        sum(map(str.isalnum, settled.prose)),
        sum(token.pause or 0.0 for token in tokens if token.kind == "stop"),
        max([1.0, *(token.rate for token in tokens)]),
    )
