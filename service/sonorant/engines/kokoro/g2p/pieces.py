"""Cut words into speech, punctuation and spaces, and join their phonemes again."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import regex
from anyascii import anyascii

from sonorant.text.segment import Segment, Word

_CONTEXT_PIECES = 40
_CLOSING = ";:,.!?…”)"
HAN = re.compile("[〇\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af]")
KANA = re.compile("[々〆\u3041-\u3096\u3099-\u309f\u30a1-\u30fa\u30fc-\u30ff\u31f0-\u31ff]")

_PUNCTUATION = {
    **{mark: mark for mark in ';:,.!?—…"()“”¡¿'},
    **dict.fromkeys("。｡।॥", "."),
    **dict.fromkeys("、､", ","),
    **dict.fromkeys("‒–―", "—"),
    **dict.fromkeys("«‹„「『《〈【", "“"),
    **dict.fromkeys("»›」』》〉】", "”"),
    **dict.fromkeys("[{〔", "("),
    **dict.fromkeys("]}〕", ")"),
    **dict.fromkeys("¡¿'‘", ""),
    "⋯": "…",
    "‽": "?",
}
_EQUIVALENTS = str.maketrans(
    {"’": "'", "ʼ": "'", "‐": "-", "‑": "-", "·": " ", "・": " ", "_": " "}
)

# This matches the text with each letter as "a", digit as "0" and Han or kana as "中".
# espeak drops the end of a very long word, so such a word becomes several pieces.
_PIECE = re.compile(
    r"""(?P<speech> 中+
        | (?: (?<![^ (]) - (?=0) )? [a0] (?: [a0] | ['.&-][a0] | (?<=0) [,:]0 ){0,31} )
      | (?P<space> \ + )
      | .""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Piece:
    """A part of a word."""

    kind: Literal["speech", "punctuation", "space"]
    text: str
    phonemes: str | None = None
    """The user's IPA for this speech."""


def join_readings(pieces: Sequence[Piece], readings: Sequence[str]) -> list[str]:
    """Write each piece, with one space between words and none at either end."""
    written: list[str] = []
    last = None  # The latest piece that wrote anything: a space belongs to it.
    space_in_text = word_ended = False
    for piece, text in zip(pieces, readings, strict=True):
        if text == '"':
            text = "“" if last is None or space_in_text or written[last] in "(—:" else "”"
        written.append(text.strip())
        if not written[-1]:
            space_in_text |= piece.kind == "space"
            continue
        spaced = space_in_text or (word_ended and text != "—")
        if last is not None and spaced and text not in _CLOSING:
            written[last] += " "
        last, space_in_text = len(written) - 1, False
        word_ended = text[-1] in f" {_CLOSING}"
    return written


def pieces_of(word: Word) -> list[Piece]:
    pieces = _cut(_plain(word.spoken))
    return pieces if word.phonemes is None else _with_phonemes(pieces, word.phonemes)


def text_around(segment: Segment, pieces: Sequence[Piece], start: int, end: int) -> tuple[str, str]:
    """The sentence on each side of some of a segment's pieces, even past the segment's ends."""
    before = pieces[max(start - _CONTEXT_PIECES, 0) : start]
    after = pieces[end : end + _CONTEXT_PIECES]
    if segment.before and len(before) < _CONTEXT_PIECES:
        before = [*_cut(_plain(segment.before + _gap(segment.before))), *before]
    if segment.after and len(after) < _CONTEXT_PIECES:
        after = [*after, *_cut(_plain(_gap(segment.after[0]) + segment.after))]
    return "".join(piece.text for piece in before), "".join(piece.text for piece in after)


def _gap(text: str) -> str:
    """What stands between this text and the next word."""
    return "" if _class_of(text[-1]) == "中" else " "


def fold(text: str) -> str:
    """Latin letters without their marks (`phở` is `pho`), and no other letter or symbol."""
    return regex.sub(
        r"(\p{Latin}+)|[^\d'.-]", lambda match: re.sub(r"\W", "", anyascii(match[1] or "")), text
    )


def _plain(text: str) -> str:
    text = "".join(map(_plain_character, unicodedata.normalize("NFC", text)))
    text = text.translate(_EQUIVALENTS)
    return re.sub(r"--+|(?<!\S)-(?!\S)|——+", "—", re.sub(r"\.{3,}|…+", "…", text))


def _plain_character(character: str) -> str:
    """Undo decoration (full width, bold, ligatures, Ⅷ), and blank out control characters."""
    category = unicodedata.category(character)
    if character.isspace() or category == "Cc":
        return " "
    if category[0] == "C" or "\ufe00" <= character <= "\ufe0f":
        return ""
    if category == "Nd" or "Ⅰ" <= character <= "ⅿ":
        return str(int(unicodedata.numeric(character)))
    if category[0] == "L" or "\ufe10" <= character <= "\uff5e":
        return unicodedata.normalize("NFKC", character)
    return character


def _cut(text: str) -> list[Piece]:
    pieces = []
    for match in _PIECE.finditer("".join(map(_class_of, text))):
        found = text[match.start() : match.end()]
        if match.lastgroup == "space":
            pieces.append(Piece("space", " "))
        elif found not in _PUNCTUATION:
            pieces.append(Piece("speech", found))
        elif _PUNCTUATION[found]:
            pieces.append(Piece("punctuation", _PUNCTUATION[found]))
    return pieces


def _class_of(character: str) -> str:
    if HAN.match(character) or KANA.match(character):
        return "中"
    if character.isdecimal():
        return "0"
    return "a" if unicodedata.category(character)[0] in "LM" else character


def _with_phonemes(pieces: list[Piece], phonemes: str) -> list[Piece]:
    """Make one piece of all the speech. Its text stays, as context for the words around it."""
    spoken = [index for index, piece in enumerate(pieces) if piece.kind == "speech"]
    first, end = (spoken[0], spoken[-1] + 1) if spoken else (0, 0)
    text = " ".join(pieces[index].text for index in spoken)
    return [*pieces[:first], Piece("speech", text, phonemes), *pieces[end:]]
