"""Finding markup in text that arrives in pieces: tags, pauses, voices, directions and formulas."""

import io
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import regex

from sonorant.text.markup import (
    brackets,
    captions,
    delivery,
    directions,
    formulas,
    hidden,
    markdown,
    ruby,
    tags,
)
from sonorant.text.markup.forms import Form, Match
from sonorant.text.tokens import Token

_KINDS = (hidden, captions, ruby, tags, delivery, brackets, directions, formulas, markdown)
"""Where two forms start at one place, the earlier wins."""
_CONTEXT = 128
"""How many characters a form may look behind."""
_LINE_START = regex.compile(r"(?<=[\n>\ufeff][ \t]{0,8})|\]\(data:")
"""A block that opens here, or an embedded picture, may be of any length."""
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


class _Forms:
    """The forms that apply to a text, by the character that each starts with."""

    def __init__(self, forms: list[Form]) -> None:
        openers = {each for form in forms for each in form.openers}
        self._forms = {each: [form for form in forms if each in form.openers] for each in openers}
        inline = {each for form in forms if not form.starts_line for each in form.openers}
        anywhere, all_ = (regex.escape("".join(each)) for each in (inline, openers))
        self.opener = regex.compile(rf"[{all_}](?<=[{anywhere}]|[\n\ufeff].)")

    def match(
        self, text: str, position: int, offset: int, *, partial: bool
    ) -> tuple[Form, Match, list[Token]] | None:
        """The first form that fits here, or that may fit once more text has come."""
        for form in self._forms[text[position]]:
            match = form.pattern.match(text, position, partial=partial)
            if match and (tokens := [] if match.partial else form.read(match, offset)) is not None:
                return form, match, tokens
        return None


@cache
def _forms_for(*, normalize: bool, in_captions: bool = False) -> _Forms:
    forms = [form for kind in _KINDS for form in kind.FORMS if normalize or form.always]
    return _Forms([*captions.LATER_FORMS, *forms] if in_captions else forms)


class MarkupFinder:
    """One text's finder. It holds back the end of the text while that could still be markup."""

    def __init__(self, *, normalize: bool) -> None:
        self._forms = _forms_for(normalize=normalize)
        self._delivery = delivery.Delivery()
        self._behind = "\n".rjust(_CONTEXT, "\0")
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
        text = text.replace("\xa0", " ")  # Text from a web page has no-break spaces anywhere.
        offset, end = self._settled - _CONTEXT, len(text)
        text += "\n\n" * flush  # For the forms that look at what comes after them.
        found: list[Markup] = []
        unclosed: set[regex.Pattern[str]] = set()  # So that no search is made in vain twice.
        position, block, forms = _CONTEXT, None, self._forms
        while opener := forms.opener.search(text, position, end):
            position = opener.start()
            if (fit := forms.match(text, position, offset, partial=not flush)) is None:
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
                if not close and (not final if starts_line else not flush and limit > end):
                    # Its end may be still to come.
                    if starts_line:
                        block = _OpenBlock(match[0], closer, text[position:end])
                    break
                # If the tag opens again before it closes, the first only mentioned it.
                if not close or (not starts_line and match[0][:6] in text[stop : close.start()]):
                    unclosed |= {closer} if starts_line else set()
                    position += 1
                    continue
                stop = close.end()
            found.append(Markup(offset + position, offset + stop, tuple(tokens)))
            position = stop
            if form.starts_line and form in captions.FORMS:
                forms = _forms_for(normalize=True, in_captions=True)
        else:
            position = end
        prose = _blanked(text[_CONTEXT:position], found, self._settled)
        # What comes after a flush starts a line, since it is usually a new reply.
        self._behind = (text[position - _CONTEXT : position] + "\n" * flush)[-_CONTEXT:]
        self._held = "" if block else text[position:end]
        self._settled, self.open_block, self._forms = offset + position, block, forms
        return Settled([self._with_delivery(markup) for markup in found], prose)

    def _with_delivery(self, markup: Markup) -> Markup:
        tokens = tuple(each for token in markup.tokens for each in self._delivery.apply(token))
        return Markup(markup.start, markup.end, tokens) if tokens else markup


class _OpenBlock:
    """A hidden block whose end has not come. Only each new piece is searched for that."""

    def __init__(self, opening: str, closer: regex.Pattern[str], text: str) -> None:
        self.opening = opening
        self._closer = closer
        self.text = io.StringIO(newline="")
        self.text.write(text)
        self._tail = text[-_CONTEXT:]

    def take(self, text: str) -> bool:
        """Add the text, unless the block ends in it."""
        if self._closer.search(self._tail + text):
            return False
        self.text.write(text)
        self._tail = (self._tail + text)[-_CONTEXT:]
        return True


def _blanked(text: str, found: list[Markup], offset: int) -> str:
    pieces, reached = [], 0
    for markup in found:
        pieces += [text[reached : markup.start - offset], " " * (markup.end - markup.start)]
        reached = markup.end - offset
    return "".join(pieces) + text[reached:]
