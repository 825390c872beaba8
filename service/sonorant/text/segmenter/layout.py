"""What the layout of plain text shows: titles, scene breaks, and words broken at a line end."""

from dataclasses import replace

import regex

from sonorant.text.characters import has_clause_mark, has_speech, spoken_size
from sonorant.text.tokens import HEADING_PAUSE, PARAGRAPH_PAUSE, SCENE_PAUSE, Token

LONGEST_LINE = 200
"""A longer line or paragraph is neither a title nor a scene break."""
_LONGEST_TITLE = 60
_NUMBERED_TITLE = regex.compile(
    r"[*_]* (?: (?i:chapter|part|book|act|scene)[ ] (?:\d+|[IVXLC]+) (?:[.:]|$) | [IVXLC]+\.$ )",
    regex.VERBOSE,
)
_SENTENCE_MARK = regex.compile(r"[.!?…](?!\w)|[。！？।؟]")
_FIELD = regex.compile(r"\**\p{Lu}[\p{L} ]{0,20}\**:\** .{0,30}[^\s,]")
_SCENE_BREAK = regex.compile(r"(?!~~~$)(?:[-=_*~#•·◆◇❦─━—]\s*){3,}|⁂")
_UNDERLINE = regex.compile(r"[-=─━]{3,}[-=─━ ]*")


def pause_after_paragraph(text: str) -> float:
    """A short line that stands alone and is no sentence is a heading."""
    is_short = "\n" not in text and has_speech(text) and spoken_size(text) <= _LONGEST_TITLE
    is_sentence = _SENTENCE_MARK.search(text) or has_clause_mark(text)
    is_title = is_short and (not is_sentence or _NUMBERED_TITLE.match(text))
    return HEADING_PAUSE if is_title else PARAGRAPH_PAUSE


def is_field(line: str) -> bool:
    """Whether it is a short line such as `Total: 470`, which is read as an item of a list."""
    return _FIELD.fullmatch(line) is not None


def pause_after_line(line: str, *, under_text: bool) -> float | None:
    """The pause for a line of ornaments. Just under text, dashes underline a heading."""
    if under_text and _UNDERLINE.fullmatch(line):
        return HEADING_PAUSE
    return SCENE_PAUSE if _SCENE_BREAK.fullmatch(line) else None


BROKEN_WORD = regex.compile(r"(?r)(?<!\p{L})(\p{L}{2,})[-‐\u00ad]")
LINE_WRAP = regex.compile(r"[ \t]{0,8}\r?\n[ \t>]{0,40}(?=[\p{Ll}\p{Lu}])")
_COMPOUND_STARTS = frozenset(
    "well self half ill twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
)
_AFTER_HANGING_HYPHEN = ("and", "or", "to", "und", "oder")


def rejoin(head: Token, tail: Token) -> list[Token]:
    """One word from its parts on two lines. The hyphen stays if it looks like the word's own."""
    broken = BROKEN_WORD.match(head.text)
    if broken is None or tail.text in _AFTER_HANGING_HYPHEN:  # As in "pre- and post-war".
        return [head, replace(tail, spaced=True)]
    stem = head.text[:-1]
    is_compound = head.text[-1] != "\u00ad" and (
        broken[1].lower() in _COMPOUND_STARTS
        or "-" in stem + tail.text
        or (tail.text[0].isupper() and not stem.isupper())
    )
    text = stem + "-" * is_compound + tail.text
    return [replace(head, text=text, length=tail.end - head.start)]
