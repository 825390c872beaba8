"""Finding markup in text that arrives in pieces: tags, pauses, voices, directions and formulas.

Markdown is left to the scanner, because its marks never reach beyond one word.
"""

import io
from dataclasses import dataclass
from typing import NamedTuple

import regex

from sonorant.text.markup import brackets, directions, formulas, hidden, tags, turns
from sonorant.text.markup.forms import Form, Match
from sonorant.text.tokens import Token

_FORMS = [
    form for kind in (hidden, tags, brackets, turns, directions, formulas) for form in kind.FORMS
]
"""Where two start at one place, the earlier wins."""
_OPENER = regex.compile(f"[{regex.escape(''.join(form.openers for form in _FORMS))}]")
_CONTEXT = 24
"""How many characters a form may look behind."""
_LINE_START = regex.compile(r"(?<=[\n>\ufeff][ \t]{0,8})")
_LONGEST_INLINE_BLOCK = 2000
"""Inside a line a tag may only be mentioned, so live text does not wait long for its end."""


@dataclass(frozen=True)
class Markup:
    """A span of the text, and the tokens that stand for it. No word reaches across it."""

    start: int
    end: int
    tokens: tuple[Token, ...] = ()


class Settled(NamedTuple):
    """A stretch of the text whose markup is now known."""

    markup: list[Markup]
    prose: str
    """The stretch, with a space for each character of markup."""

    @property
    def tokens(self) -> list[Token]:
        return [token for markup in self.markup for token in markup.tokens]


class MarkupFinder:
    """One text's finder. It holds back the end of the text while that could still be markup."""

    def __init__(self, *, normalize: bool) -> None:
        self._forms = [form for form in _FORMS if normalize or form.always]
        self._behind = "\n" * _CONTEXT
        self._held = ""
        self._settled = 0
        self.open_block: _OpenBlock | None = None

    def feed(self, text: str, *, flush: bool = False, final: bool = True) -> Settled:
        """If this raises `InvalidInput`, nothing changed.

        After a flush only an open block is held back, and after a final flush nothing is.
        """
        final &= flush
        if (block := self.open_block) and not final and block.take(text):
            return Settled([], "")
        text = self._behind + self._held + (block.text.getvalue() if block else "") + text
        offset, end = self._settled - _CONTEXT, len(text)
        text += "\n" * flush  # For the forms that look at the character after them.
        found: list[Markup] = []
        unclosed: set[regex.Pattern[str]] = set()
        position, block = _CONTEXT, None
        while opener := _OPENER.search(text, position, end):
            position = opener.start()
            if (fit := self._match(text, position, offset, partial=not flush)) is None:
                position += 1
                continue
            form, match, tokens = fit
            if match.partial:
                break
            stop = min(match.end(), end)
            if form.until:
                closer = regex.compile(match.expandf(form.until), regex.IGNORECASE)
                starts_line = _LINE_START.match(text, position)
                limit = len(text) if starts_line else stop + _LONGEST_INLINE_BLOCK
                close = None if closer in unclosed else closer.search(text, stop, limit)
                if starts_line and not close and not final:
                    block = _OpenBlock(match[0], closer, text[position:end])
                    break
                if not close and not flush and limit > end:
                    break
                if not close or (not starts_line and match[0] in text[stop : close.start()]):
                    unclosed |= {closer} if starts_line else set()
                    position += 1
                    continue
                stop = close.end()
            found.append(Markup(offset + position, offset + stop, tuple(tokens)))
            position = stop
        else:
            position = end
        prose = _blanked(text[_CONTEXT:position], found, self._settled)
        # What comes after a flush starts a line, since it is usually a new reply.
        self._behind = (text[position - _CONTEXT : position] + "\n" * flush)[-_CONTEXT:]
        self._held = "" if block else text[position:end]
        self._settled, self.open_block = offset + position, block
        return Settled(found, prose)

    def _match(
        self, text: str, position: int, offset: int, *, partial: bool
    ) -> tuple[Form, Match, list[Token]] | None:
        """The first form that fits here, or that may fit once more text has come."""
        for form in self._forms:
            if text[position] not in form.openers:
                continue
            match = form.pattern.match(text, position, partial=partial)
            if match and (tokens := [] if match.partial else form.read(match, offset)) is not None:
                return form, match, tokens
        return None


class _OpenBlock:
    """A hidden block whose end has not come. Only each new piece is searched for that."""

    def __init__(self, opening: str, closer: regex.Pattern[str], text: str) -> None:
        self.opening = opening
        self._closer = closer
        self.text = io.StringIO(newline="")
        self.text.write(text)
        self._tail = text[-2 * _CONTEXT :]

    def take(self, text: str) -> bool:
        """Add the text, unless the block ends in it."""
        if self._closer.search(self._tail + text):
            return False
        self.text.write(text)
        self._tail = (self._tail + text)[-2 * _CONTEXT :]
        return True


def _blanked(text: str, found: list[Markup], offset: int) -> str:
    pieces, reached = [], 0
    for markup in found:
        pieces += [text[reached : markup.start - offset], " " * (markup.end - markup.start)]
        reached = markup.end - offset
    return "".join(pieces) + text[reached:]
