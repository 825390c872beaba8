"""A segment as the model's input, word by word."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

from sonorant.engines.kokoro.phonemes import english
from sonorant.engines.kokoro.phonemes.alignment import sounds_by_word
from sonorant.engines.kokoro.phonemes.mandarin import Mandarin
from sonorant.engines.kokoro.phonemes.pieces import HAN, Piece, pieces_of
from sonorant.engines.kokoro.phonemes.symbols import join_ligatures, nearest_symbols, read_ipa
from sonorant.errors import Unsupported
from sonorant.text.segment import Segment, Word

_ESPEAK_VOICES = {
    "en": "en-us", "en-gb": "en-gb-x-rp",
    "es": "es", "fr": "fr", "hi": "hi", "it": "it", "pt": "pt-br",
}  # fmt: skip
_DEVANAGARI = re.compile("[\u0900-\u097f]")
_CLOSING = ";:,.!?…”)"


class Phonemiser:
    def warm_up(self) -> None:
        """Load the dictionaries, which would otherwise delay the first text that needs each."""
        for language, text in (("zh", "你好"), ("en", "Hello")):
            self.phonemise(Segment((Word(text, text, 0),), language))

    def phonemise(self, segment: Segment) -> list[str]:
        """One string for each word, with its punctuation and the space before the next."""
        language = _supported(segment.language)
        words = [pieces_of(word) for word in segment.words]
        pieces = [piece for word in words for piece in word]
        written = iter(_spaced(pieces, self._read(pieces, language)))
        return ["".join(next(written) for _ in word) for word in words]

    @cached_property
    def _mandarin(self) -> Mandarin:
        return Mandarin()

    def _read(self, pieces: Sequence[Piece], language: str) -> list[str]:
        """The phonemes of each piece of speech, with a space wherever a spoken word ends."""
        readings: list[str] = []
        for spoken_in, run in groupby(
            (piece for piece in pieces if piece.kind != "space"),
            lambda piece: _language_of(piece.text, language) if piece.kind == "speech" else None,
        ):
            if spoken_in:
                readings += self._read_clause(list(run), spoken_in)
        return readings

    def _read_clause(self, clause: Sequence[Piece], language: str) -> list[str]:
        if language == "zh":
            return _read_mandarin(clause, self._mandarin)
        if language in ("en", "en-gb"):
            readings = _read_english(clause, language)
        else:
            readings = _read_with_espeak(clause, language)
        return [f"{nearest_symbols(reading)} " for reading in readings]


def _supported(tag: str) -> str:
    languages = (*_ESPEAK_VOICES, "zh")
    for language in (tag, tag.partition("-")[0]):
        if language in languages:
            return language
    raise Unsupported(f"Kokoro does not speak {tag!r}. It speaks {', '.join(languages)}.")


def _language_of(text: str, language: str) -> str:
    """A word in another script than its sentence is read in a language that uses that script."""
    if HAN.search(text):
        return "zh"
    if _DEVANAGARI.search(text):
        return "hi"
    if language == "zh":
        return "zh" if Mandarin.reads(text) else "en"
    if language == "hi" and any(map(str.isalpha, text)):
        return "en"
    return language


def _read_english(clause: Sequence[Piece], language: str) -> list[str]:
    british = language == "en-gb"
    texts = english.respell([piece.text for piece in clause])
    readings = [
        english.from_espeak(sounds, british=british)
        if piece.phonemes is None
        else english.from_ipa(piece.phonemes, british=british)
        for piece, sounds in zip(
            clause, sounds_by_word(texts, _ESPEAK_VOICES[language]), strict=True
        )
    ]
    ours = [
        text if piece.phonemes is None else "" for piece, text in zip(clause, texts, strict=True)
    ]
    return english.with_weak_forms(ours, readings, british=british)


def _read_with_espeak(clause: Sequence[Piece], language: str) -> list[str]:
    words = sounds_by_word([piece.text for piece in clause], _ESPEAK_VOICES[language])
    return [
        "".join(map(join_ligatures, sounds)) if piece.phonemes is None else read_ipa(piece.phonemes)
        for piece, sounds in zip(clause, words, strict=True)
    ]


def _read_mandarin(clause: Sequence[Piece], mandarin: Mandarin) -> list[str]:
    # The user may have given a reading because the dictionary has none, so "so-and-so" stands in.
    texts = [piece.text if piece.phonemes is None else "某" for piece in clause]
    return [
        reading if piece.phonemes is None else f"{join_ligatures(read_ipa(piece.phonemes))} "
        for piece, reading in zip(clause, mandarin.read(texts), strict=True)
    ]


def _spaced(pieces: Sequence[Piece], readings: Sequence[str]) -> list[str]:
    """Write each piece, with one space between words and none at either end."""
    unread = iter(readings)
    written: list[str] = []
    last = None  # The latest piece that wrote anything: a space belongs to it.
    space_asked = word_ended = False
    for piece in pieces:
        text = next(unread) if piece.kind == "speech" else piece.text
        if text == '"':
            text = "“" if last is None or space_asked or written[last] in "(—:" else "”"
        written.append(text.strip())
        if not written[-1]:
            space_asked |= piece.kind == "space"
            continue
        spaced = space_asked or (word_ended and text != "—")
        if last is not None and spaced and text not in _CLOSING:
            written[last] += " "
        last, space_asked = len(written) - 1, False
        word_ended = text[-1] in f" {_CLOSING}"
    return written
