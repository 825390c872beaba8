"""A segment as the model's input, word by word."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

from sonorant.engines.kokoro.phonemes import english, espeak
from sonorant.engines.kokoro.phonemes.alignment import split_like
from sonorant.engines.kokoro.phonemes.mandarin import Mandarin
from sonorant.engines.kokoro.phonemes.pieces import HAN, Piece, pieces_of
from sonorant.engines.kokoro.phonemes.symbols import join_ligatures, nearest_symbols, read_ipa
from sonorant.errors import Unsupported
from sonorant.text.segment import Segment, Word

_ESPEAK_VOICES = {
    "en": "en-us", "en-gb": "en", "es": "es", "fr": "fr", "hi": "hi", "it": "it", "pt": "pt-br",
}  # fmt: skip
_ENGLISH = ("en", "en-gb")
_DEVANAGARI = re.compile("[\u0900-\u097f]")
_FOLLOWED_BY_SPACE = ";:,.!?…”)"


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
        texts = [piece.text for piece in clause]
        if language == "zh":
            readings = self._mandarin.read(texts)
        else:
            readings = [f"{reading} " for reading in _read_with_espeak(texts, language)]
        return [
            reading if piece.phonemes is None else f"{_from_user(piece.phonemes, language)} "
            for piece, reading in zip(clause, readings, strict=True)
        ]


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


def _read_with_espeak(texts: Sequence[str], language: str) -> list[str]:
    voice = _ESPEAK_VOICES[language]
    if language in _ENGLISH:
        texts = english.respell(texts)
    words = [espeak.sounds_of(text, voice) for text in texts]
    if len(words) > 1:
        words = split_like(espeak.sounds_of(" ".join(texts), voice), words)
    if language in _ENGLISH:
        readings = english.from_espeak(texts, words, british=language == "en-gb")
    else:
        readings = ["".join(map(join_ligatures, word)) for word in words]
    return [nearest_symbols(reading) for reading in readings]


def _from_user(ipa: str, language: str) -> str:
    if language in _ENGLISH:
        return english.from_ipa(ipa, british=language == "en-gb")
    return read_ipa(ipa)


def _spaced(pieces: Sequence[Piece], readings: Sequence[str]) -> list[str]:
    """Write each piece, with one space between words, and none before a mark or at either end."""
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
        opens = piece.kind == "speech" or text in "“("
        if last is not None and (space_asked or (word_ended and opens)):
            written[last] += " "
        last, space_asked = len(written) - 1, False
        word_ended = text[-1] in f" {_FOLLOWED_BY_SPACE}"
    return written
