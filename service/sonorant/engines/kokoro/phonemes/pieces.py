"""Cut words into speech, punctuation and spaces. Only speech ever reaches a dictionary."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

from sonorant.text.segment import Word

Kind = Literal["speech", "mark", "space"]

HAN = re.compile("[〇\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af]")

_MARKS = {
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
_SAME = str.maketrans({"’": "'", "ʼ": "'", "‐": "-", "‑": "-", "·": " ", "・": " ", "_": " "})

# This matches the text with each letter as "a", digit as "0" and Chinese character as "中".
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
    kind: Kind
    text: str
    phonemes: str | None = None
    """The user's IPA for this speech."""


def pieces_of(word: Word) -> list[Piece]:
    pieces = _cut(_plain(word.spoken))
    return pieces if word.phonemes is None else _with_phonemes(pieces, word.phonemes)


def _plain(text: str) -> str:
    text = "".join(map(_plain_character, unicodedata.normalize("NFC", text))).translate(_SAME)
    return re.sub(r"--+|(?<!\S)-(?!\S)|——+", "—", re.sub(r"\.{3,}|…+", "…", text))


def _plain_character(character: str) -> str:
    """Undo decoration (full width, bold, ligatures), and disarm control characters."""
    category = unicodedata.category(character)
    if character.isspace() or category == "Cc":
        return " "
    if category[0] == "C" or "\ufe00" <= character <= "\ufe0f":
        return ""
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if category[0] == "L" or "\ufe10" <= character <= "\uff5e":
        return unicodedata.normalize("NFKC", character)
    return character


def _cut(text: str) -> list[Piece]:
    pieces = []
    for match in _PIECE.finditer("".join(map(_class_of, text))):
        found = text[match.start() : match.end()]
        if match.lastgroup == "space":
            pieces.append(Piece("space", " "))
        elif found not in _MARKS:
            pieces.append(Piece("speech", found))
        elif _MARKS[found]:
            pieces.append(Piece("mark", _MARKS[found]))
    return pieces


def _class_of(character: str) -> str:
    if HAN.match(character):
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
