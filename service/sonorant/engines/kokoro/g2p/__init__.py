"""Grapheme-to-phoneme conversion (G2P), into the phonemes that Kokoro was trained on.

Kokoro's own G2P is hexgrad's misaki (https://github.com/hexgrad/misaki, Apache-2.0). This one uses
espeak-ng, and for Mandarin jieba and pypinyin, and rewrites their output in misaki's symbols.
The rest of the engine uses only `Phonemiser`. Nothing here imports torch.

Words are cut into speech, punctuation and spaces. Each clause of speech goes to its language's G2P,
and the punctuation is then put back.
"""

import re
import threading
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from inspect import signature
from itertools import accumulate, groupby, pairwise
from typing import Literal, Protocol

from sonorant.engines.kokoro.g2p import english
from sonorant.engines.kokoro.g2p.espeak import phonemes_by_word
from sonorant.engines.kokoro.g2p.symbols import join_ligatures, nearest_symbols, read_ipa
from sonorant.errors import Unsupported
from sonorant.text.segment import Pronunciation, Segment, Word

_ESPEAK_VOICES = {
    "en": "en-us", "en-gb": "en-gb-x-rp",
    "es": "es", "fr": "fr", "hi": "hi", "it": "it", "pt": "pt-br",
}  # fmt: skip
_UNSPACED = {"zh": ("mandarin", "MandarinG2P"), "ja": ("japanese", "JapaneseG2P")}
"""The module and class of each `CharacterG2P`."""
_CONTEXT_PIECES = 40
"""How much of the segment on each side of a clause is its context."""
_DEVANAGARI = re.compile("[\u0900-\u097f]")
_CLOSING = ";:,.!?…”)"
_HAN = re.compile("[〇\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af]")
_KANA = re.compile("[々〆\u3041-\u3096\u3099-\u309f\u30a1-\u30fa\u30fc-\u30ff\u31f0-\u31ff]")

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
class _Piece:
    """A part of a word."""

    kind: Literal["speech", "punctuation", "space"]
    text: str
    phonemes: str | None = None
    """The user's IPA for this speech."""


class CharacterG2P(Protocol):
    """The G2P of a language that is written without spaces. One thread calls it at a time."""

    def reads(self, text: str) -> bool:
        """Whether it reads this text, which has no Chinese characters or kana, as it may digits."""

    def read(self, clause: Sequence[str], before: str, after: str) -> list[Pronunciation]:
        """One for each text, with a space after its phonemes wherever a spoken word ends.

        `before` and `after` are the rest of the segment, as context.
        """


class Phonemiser:
    """The G2P of every language. Any thread may call it."""

    def __init__(self) -> None:
        self._loaded: dict[str, CharacterG2P] = {}
        self._locks = {language: threading.Lock() for language in _UNSPACED}

    def warm_up(self) -> None:
        """Load the dictionaries, which would otherwise delay the first text that needs each."""
        for language, text in (("zh", "你好"), ("en", "Hello")):
            self.phonemise(Segment((Word(text, text, 0),), language))

    def phonemise(self, segment: Segment) -> list[str]:
        """One string for each word, with its punctuation and the space before the next."""
        return [word.phonemes for word in self._read_words(segment)]

    def pronounce(self, segment: Segment) -> list[Pronunciation]:
        return [replace(word, phonemes=word.phonemes.strip()) for word in self._read_words(segment)]

    def _read_words(self, segment: Segment) -> list[Pronunciation]:
        words = [_pieces_of(word) for word in segment.words]
        pieces = [piece for word in words for piece in word]
        readings = self._read_pieces(pieces, _supported(segment.language))
        written = _spaced(pieces, [reading.phonemes for reading in readings])
        return [
            Pronunciation(
                "".join(written[start:end]),
                tuple(syllable for each in readings[start:end] for syllable in each.pinyin),
            )
            for start, end in pairwise(accumulate(map(len, words), initial=0))
        ]

    def _read_pieces(self, pieces: Sequence[_Piece], language: str) -> list[Pronunciation]:
        """The phonemes of each piece, with a space wherever a spoken word ends."""
        readings = [Pronunciation(piece.text) for piece in pieces]
        for spoken_in, run in groupby(
            (index for index, piece in enumerate(pieces) if piece.kind != "space"),
            lambda index: self._language_of(pieces[index], language),
        ):
            if spoken_in:
                places = list(run)
                before = pieces[max(places[0] - _CONTEXT_PIECES, 0) : places[0]]
                after = pieces[places[-1] + 1 : places[-1] + 1 + _CONTEXT_PIECES]
                clause = self._read_clause(
                    [pieces[index] for index in places], _text(before), _text(after), spoken_in
                )
                for index, reading in zip(places, clause, strict=True):
                    readings[index] = reading
        return readings

    def _read_clause(
        self, clause: Sequence[_Piece], before: str, after: str, language: str
    ) -> list[Pronunciation]:
        if language in _UNSPACED:
            with self._locks[language]:
                return _read_characters(clause, before, after, self._g2p(language))
        if language in ("en", "en-gb"):
            readings = _read_english(clause, language)
        else:
            readings = _read_with_espeak(clause, language)
        return [Pronunciation(f"{nearest_symbols(reading)} ") for reading in readings]

    def _language_of(self, piece: _Piece, language: str) -> str | None:
        """A word in another script than its sentence's is read in a language with that script."""
        if piece.kind != "speech":
            return None
        if language == "ja" and (_HAN.search(piece.text) or _KANA.search(piece.text)):
            return "ja"
        if _HAN.search(piece.text):
            return "zh"
        if _DEVANAGARI.search(piece.text):
            return "hi"
        if language in _UNSPACED:
            with self._locks[language]:
                return language if self._g2p(language).reads(piece.text) else "en"
        if language == "hi" and any(map(str.isalpha, piece.text)):
            return "en"
        return language

    def _g2p(self, language: str) -> CharacterG2P:
        """Callers hold the language's lock."""
        if language not in self._loaded:
            module, name = _UNSPACED[language]
            self._loaded[language] = getattr(import_module(f"{__name__}.{module}"), name)()
        return self._loaded[language]


def _supported(tag: str) -> str:
    languages = (*_ESPEAK_VOICES, *_UNSPACED)
    for language in (tag, tag.partition("-")[0]):
        if language in languages:
            return language
    raise Unsupported(f"Kokoro does not speak {tag!r}. It speaks {', '.join(languages)}.")


def _text(pieces: Sequence[_Piece]) -> str:
    return "".join(piece.text for piece in pieces)


def _read_english(clause: Sequence[_Piece], language: str) -> list[str]:
    british = language == "en-gb"
    texts = english.respell([piece.text for piece in clause])
    words = phonemes_by_word(texts, _ESPEAK_VOICES[language])
    readings = [
        english.from_espeak(phonemes, british=british)
        if piece.phonemes is None
        else english.from_ipa(piece.phonemes, british=british)
        for piece, phonemes in zip(clause, words, strict=True)
    ]
    # A word with the user's own IPA takes no weak form.
    correctable = [
        text if piece.phonemes is None else "" for piece, text in zip(clause, texts, strict=True)
    ]
    return english.with_weak_forms(correctable, readings, british=british)


def _read_with_espeak(clause: Sequence[_Piece], language: str) -> list[str]:
    words = phonemes_by_word([piece.text for piece in clause], _ESPEAK_VOICES[language])
    return [
        "".join(map(join_ligatures, phonemes))
        if piece.phonemes is None
        else read_ipa(piece.phonemes)
        for piece, phonemes in zip(clause, words, strict=True)
    ]


def _read_characters(
    clause: Sequence[_Piece], before: str, after: str, g2p: CharacterG2P
) -> list[Pronunciation]:
    # The dictionary may lack a word that the user gave IPA for, so a placeholder (某) is looked up.
    texts = [piece.text if piece.phonemes is None else "某" for piece in clause]
    if len(signature(g2p.read).parameters) == 1:
        readings = [Pronunciation(each) for each in g2p.read(texts)]  # type: ignore
    else:
        readings = g2p.read(texts, before, after)
    return [
        reading
        if piece.phonemes is None
        else Pronunciation(f"{join_ligatures(read_ipa(piece.phonemes))} ")
        for piece, reading in zip(clause, readings, strict=True)
    ]


def _spaced(pieces: Sequence[_Piece], readings: Sequence[str]) -> list[str]:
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


def _pieces_of(word: Word) -> list[_Piece]:
    pieces = _cut(_plain(word.spoken))
    return pieces if word.phonemes is None else _with_phonemes(pieces, word.phonemes)


def _plain(text: str) -> str:
    text = "".join(map(_plain_character, unicodedata.normalize("NFC", text)))
    text = text.translate(_EQUIVALENTS)
    return re.sub(r"--+|(?<!\S)-(?!\S)|——+", "—", re.sub(r"\.{3,}|…+", "…", text))


def _plain_character(character: str) -> str:
    """Undo decoration (full width, bold, ligatures), and blank out control characters."""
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


def _cut(text: str) -> list[_Piece]:
    pieces = []
    for match in _PIECE.finditer("".join(map(_class_of, text))):
        found = text[match.start() : match.end()]
        if match.lastgroup == "space":
            pieces.append(_Piece("space", " "))
        elif found not in _PUNCTUATION:
            pieces.append(_Piece("speech", found))
        elif _PUNCTUATION[found]:
            pieces.append(_Piece("punctuation", _PUNCTUATION[found]))
    return pieces


def _class_of(character: str) -> str:
    if _HAN.match(character) or _KANA.match(character):
        return "中"
    if character.isdecimal():
        return "0"
    return "a" if unicodedata.category(character)[0] in "LM" else character


def _with_phonemes(pieces: list[_Piece], phonemes: str) -> list[_Piece]:
    """Make one piece of all the speech. Its text stays, as context for the words around it."""
    spoken = [index for index, piece in enumerate(pieces) if piece.kind == "speech"]
    first, end = (spoken[0], spoken[-1] + 1) if spoken else (0, 0)
    text = " ".join(pieces[index].text for index in spoken)
    return [*pieces[:first], _Piece("speech", text, phonemes), *pieces[end:]]
