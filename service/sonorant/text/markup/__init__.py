"""Finding markup in text that arrives in pieces: tags, pauses, voices, directions and formulas.

Markdown is left to the scanner, because its marks never reach beyond one word.
"""

from dataclasses import dataclass
from typing import NamedTuple

import regex

from sonorant.text.markup import brackets, directions, formulas, tags, turns
from sonorant.text.tokens import Token

_FORMS = (*tags.FORMS, *brackets.FORMS, *turns.FORMS, *directions.FORMS, *formulas.FORMS)
"""Where two start at one place, the earlier wins."""
_OPENER = regex.compile(f"[{regex.escape(''.join(form.openers for form in _FORMS))}]")
_CONTEXT = 8
"""How many characters a form may look behind."""


@dataclass(frozen=True)
class Markup:
    """A span of the text, and the tokens that stand for it. No word reaches across it."""

    start: int
    end: int
    tokens: tuple[Token, ...] = ()
    hidden: bool = False
    """Whether it is inside `<think>`. There, each feed makes a span of its own."""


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
        self._thinking = False

    def feed(self, text: str, *, flush: bool = False) -> Settled:
        """With `flush`, nothing is held back. If this raises `InvalidInput`, nothing changed."""
        text = self._behind + self._held + text
        offset, end = self._settled - _CONTEXT, len(text)
        text += "\n" * flush  # For the forms that look at the character after them.
        found: list[Markup] = []
        position, thinking = _CONTEXT, self._thinking
        while position < end:
            if thinking:
                close = tags.THINKING_END.search(text, position, partial=not flush)
                thinking = close is None or close.partial
                stop = end if close is None else close.start() if thinking else close.end()
                found.append(Markup(offset + position, offset + stop, hidden=True))
                position = stop
                if thinking:
                    break
            elif opener := _OPENER.search(text, position):
                position = opener.start()
                match, tokens = self._match(text, position, offset, partial=not flush)
                if match is None:
                    position += 1
                elif match.partial:
                    break
                else:
                    found.append(Markup(offset + position, offset + match.end(), tuple(tokens)))
                    position, thinking = match.end(), match.re is tags.THINKING.pattern
            else:
                position = end
        found = [markup for markup in found if markup.start < markup.end]
        prose = _blanked(text[_CONTEXT:position], found, self._settled)
        self._behind, self._held = text[position - _CONTEXT : position], text[position:end]
        self._settled, self._thinking = offset + position, thinking
        return Settled(found, prose)

    def _match(
        self, text: str, position: int, offset: int, *, partial: bool
    ) -> tuple[regex.Match[str] | None, list[Token]]:
        """The first form that fits here, or that may fit once more text has come."""
        for form in self._forms:
            if text[position] not in form.openers:
                continue
            match = form.pattern.match(text, position, partial=partial)
            if match and match.partial:
                return match, []
            if match and (tokens := form.read(match, offset)) is not None:
                return match, tokens
        return None, []


def _blanked(text: str, found: list[Markup], offset: int) -> str:
    pieces, reached = [], 0
    for markup in found:
        pieces += [text[reached : markup.start - offset], " " * (markup.end - markup.start)]
        reached = markup.end - offset
    return "".join(pieces) + text[reached:]
