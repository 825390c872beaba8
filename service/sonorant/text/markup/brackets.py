"""Pauses and pronunciations in square brackets, and the marks of print and of terminals."""

import regex

from sonorant.errors import InvalidInput
from sonorant.text.markup.forms import (
    TEXT_START,
    Form,
    Match,
    overridden,
    parse_phonemes,
    parse_seconds,
)
from sonorant.text.tokens import Token

_SURELY_PHONEMES = regex.compile(r"[æðøŋœθ\u0250-\u02ff ]")
_PLAIN_PHONEMES = regex.compile(r"[a-z]{1,5}|(?![A-Z][a-z]{4})[a-zAIOQWY]*[AIOQWY'][a-zAIOQWY']*")
"""Phonemes in ASCII alone: a short word, or one with a stress mark or Kokoro's capitals."""
_FEATURES = frozenset("ಠ°´^▽◕‿□≧ﾟʖ")
"""The eyes and mouths of faces such as (ಠ_ಠ), which borrow letters from any script."""
_CITATION = r"\[ [1-9]\d{0,2} (?: [,–-][ ]?\d{1,3} ){0,8} \]"
_CITED = r"(?: \[\d{1,3}\] ,?[ ]? ){0,8}"
_WANTS_A_NUMBER = regex.compile(
    rf"""(?<= \b (?: press|dial|type|enter|choose|select|option|key|see|in|of|to|by|from|is|are|be
    |array|list|vector|range|interval|shape|index|returns?|gives?|prints?|get|like|as|and|or
    |issue|version|page|number|step|item|line|chapter|figure|table
    |pulsa|pulse|marque|ver|véase|es|en|de|y|o|sur|tapez|voir|est|dans|et|ou|premi|premere|vedi|è|di
    |e|pressione|digite|veja|é|em|drücke|siehe|ist ) [ ] {_CITED} )""",
    regex.VERBOSE | regex.IGNORECASE,
)


def _read_citation(mark: Match, _: int) -> list[Token] | None:
    """The number may be a part of its sentence, as in "For sales, press [1] or [2]"."""
    return None if _WANTS_A_NUMBER.match(mark.string, mark.start()) else []


def _refuse_rtf(*_: object) -> None:
    raise InvalidInput("The text is an RTF document. Save it as plain text, and send that.")


def _read_pause(tag: Match, offset: int) -> list[Token]:
    if (seconds := parse_seconds(tag["time"])) is None:
        raise InvalidInput(
            f"The pause {tag[0]!r} is malformed. Write [pause:500ms] or [pause:1.5s]."
        )
    return [Token("", offset + tag.start(), "stop", pause=seconds)]


def _read_pronunciation(link: Match, offset: int) -> list[Token] | None:
    """It has the form of a Markdown link to a folder, such as `[our blog](/blog/)`."""
    target = link["target"]
    plain = _PLAIN_PHONEMES.fullmatch(target) and target not in link["text"].lower().split()
    if not target.strip() or not (plain or _SURELY_PHONEMES.search(target)):
        return None
    return overridden(link, offset, parse_phonemes(target))


def _skip(face: Match, offset: int) -> list[Token]:
    return [Token(face[0], offset + face.start(), stray="skipped")]


def _skip_face(brackets: Match, offset: int) -> list[Token] | None:
    return None if _FEATURES.isdisjoint(brackets[0]) else _skip(brackets, offset)


FORMS = (
    Form("[", r"""\[ (?i:pause) (?: [ ]?[:=][ ]? | [ ](?=\d) )
         (?P<time> [^\s\[\]]{0,40}+ (?: [ ] (?:m?s|secs?|seconds?) )? )
         (?: [ ]?\] | (?<=\S{40}) (?=[^\s\]]) )""", _read_pause, always=True),
    Form("[", r"""\[ [*_`]{0,3}+ (?P<text> [^\s\[\]*_`] [^\n\[\]*`]{0,99}+ ) [*`]{0,3} \]
         \(/ (?P<target> [^\n/()]{1,200}+ ) /\)""", _read_pronunciation, always=True),
    # A footnote's number touches its word or follows punctuation. `xs[1]` is an index.
    Form("[", rf"""(?<= \p{{L}}{{3}} | \p{{Han}} | \d{{4}} | [.,;:!?)\]"'’”。，%\p{{Hiragana}}]
         | [.!?][ ] ) {_CITATION} (?=[^()`])"""),
    # After a space it must end a clause.
    Form("[", rf"""(?<= [\p{{L}}\p{{M}}\d)%"”.][ ]?{_CITED} ) (?<=[ ]) {_CITATION}
         (?= [.,;:!?)।。，\r\n] | [ ]?\[\d | [ ](?:and|or|but|y|et|e|und)[ ] )""", _read_citation),
    Form("[", rf"""(?: \[{_CITATION}\] | (?<=[\w)]|[.!?][ ]?) {_CITATION} )
         \(http [^\s()]{{1,2000}}+ \)"""),
    Form("[", r"\[\^ [\w-]{1,40}+ \] (?: : | (?=[^:]) )"),
    Form("{", rf"{TEXT_START} \{{\\rtf\d", _refuse_rtf, always=True),
    Form("［", r"［＃ [^\n［］]{1,100}+ ］"),  # A note of Aozora Bunko's.
    Form("[", r"""\[ (?i: (?:pg|page)\.?[ ]?[\divxlc]{1,8} | note[ ]\d{1,3} | citation[ ]needed
         | illustration | blank[ ]page ) \] (?=[^(]) | \[ (?i:illustration|sidenote) :"""),
    Form("【", r"【 \d{1,3} (?::\d{1,3})? † [^\n【】]{0,80}+ 】"),
    # A terminal's colour code, or one that was copied as it is typed.
    Form("\x1b", r"\x1b \[ [\d;?]{0,40} [A-Za-z]", always=True),
    Form("\\", r"\\ (?:x1[bB]|033|e|u001[bB]) \[ [\d;]{0,40} m"),
    Form("¯", r"¯ \\{0,3} _{0,2} \( [^\n()]{1,9} \) \\?_{0,2} /¯", _skip, always=True),
    Form("(", r"\( [^\p{Latin}\d\n()。！？.!?]{3,12}+ \)", _skip_face, always=True),
)  # fmt: skip
