"""Grapheme-to-phoneme conversion (G2P), into the phonemes that Kokoro was trained on.

Kokoro's own G2P is hexgrad's misaki (https://github.com/hexgrad/misaki, Apache-2.0). This one reads
misaki's English dictionaries, and writes every other source in misaki's symbols. The rest of the
engine uses only `Phonemiser`. Nothing here imports torch.

Words are cut into speech, punctuation and spaces. Each clause of speech goes to its language's G2P,
and the punctuation is then put back.
"""

import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from itertools import accumulate, groupby, pairwise

from sonorant.engines.kokoro.g2p.english import EnglishG2P
from sonorant.engines.kokoro.g2p.espeak import phonemes_by_word
from sonorant.engines.kokoro.g2p.espeak_process import EspeakProcess
from sonorant.engines.kokoro.g2p.japanese import JapaneseG2P
from sonorant.engines.kokoro.g2p.mandarin import MandarinG2P
from sonorant.engines.kokoro.g2p.mandarin_dictionary import cached_tables
from sonorant.engines.kokoro.g2p.pieces import (
    HAN,
    KANA,
    Piece,
    fold,
    join_readings,
    pieces_of,
    text_around,
)
from sonorant.engines.kokoro.g2p.stammers import split_stammer, stammer
from sonorant.engines.kokoro.g2p.symbols import join_ligatures, nearest_symbols, read_ipa
from sonorant.errors import Unsupported
from sonorant.text.segment import Pronunciation, Segment, Word

_ENGLISH = ("en", "en-gb")
_ESPEAK_VOICES = {"es": "es", "fr": "fr", "hi": "hi", "it": "it", "pt": "pt-br"}
_DEVANAGARI = re.compile("[\u0900-\u097f]")

CharacterG2P = MandarinG2P | JapaneseG2P
"""The G2P of a language that is written without spaces. One thread calls it at a time."""
_UNSPACED: dict[str, type[CharacterG2P]] = {"zh": MandarinG2P, "ja": JapaneseG2P}


class Phonemiser:
    """The G2P of every language. Any thread may call it."""

    def __init__(self) -> None:
        self._espeak = EspeakProcess()
        self._english = EnglishG2P(self._espeak)
        self._g2p = cache(lambda language: _UNSPACED[language]())
        """Callers hold the language's lock."""
        self._locks = {language: threading.Lock() for language in _UNSPACED}

    def warm_up(self) -> None:
        """Put Mandarin's dictionaries in the cache, so that its first text need only read them."""
        cached_tables()

    def close(self) -> None:
        self._espeak.close()

    def phonemise(self, segment: Segment) -> list[str]:
        """One string for each word, with its punctuation and the space before the next."""
        return [word.phonemes for word in self._read_words(segment)]

    def pronounce(self, segment: Segment) -> list[Pronunciation]:
        return [replace(word, phonemes=word.phonemes.strip()) for word in self._read_words(segment)]

    def _read_words(self, segment: Segment) -> list[Pronunciation]:
        words = [pieces_of(word) for word in segment.words]
        pieces = [piece for word in words for piece in word]
        readings = self._read_pieces(pieces, segment)
        written = join_readings(pieces, [reading.phonemes for reading in readings])
        bounds = pairwise(accumulate(map(len, words), initial=0))
        return [
            Pronunciation(
                "".join(written[start:end]),
                tuple(syllable for each in readings[start:end] for syllable in each.pinyin),
                any(
                    readings[at].guessed and _is_written(pieces[at], word)
                    for at in range(start, end)
                ),
            )
            for word, (start, end) in zip(segment.words, bounds, strict=True)
        ]

    def _read_pieces(self, pieces: Sequence[Piece], segment: Segment) -> list[Pronunciation]:
        """The phonemes of each piece, with a space wherever a spoken word ends."""
        language = _supported(segment.language)
        readings = [Pronunciation(piece.text) for piece in pieces]
        for spoken_in, run in groupby(
            (index for index, piece in enumerate(pieces) if piece.kind != "space"),
            lambda index: self._language_of(pieces[index], language),
        ):
            if spoken_in:
                places = list(run)
                before, after = text_around(segment, pieces, places[0], places[-1] + 1)
                clause = self._read_clause([pieces[at] for at in places], before, after, spoken_in)
                for index, reading in zip(places, clause, strict=True):
                    readings[index] = reading
        return readings

    def _read_clause(
        self, clause: Sequence[Piece], before: str, after: str, language: str
    ) -> list[Pronunciation]:
        if language in _UNSPACED:
            with self._locks[language]:
                return _read_characters(clause, before, after, self._g2p(language))
        starts, texts = zip(*map(split_stammer, clause), strict=True)
        clause = [replace(piece, text=text) for piece, text in zip(clause, texts, strict=True)]
        if language in _ENGLISH:
            readings = self._english.read(clause, before, after, british=language == "en-gb")
        else:
            readings = _read_with_espeak(self._espeak, clause, language)
        return [
            replace(reading, phonemes=f"{stammer(nearest_symbols(reading.phonemes), count)} ")
            for reading, count in zip(readings, starts, strict=True)
        ]

    def _language_of(self, piece: Piece, language: str) -> str | None:
        """A word in another script than its sentence's is read in a language with that script."""
        if piece.kind != "speech":
            return None
        if KANA.search(piece.text) and (language == "ja" or find_spec("pyopenjtalk")):
            return "ja"
        if HAN.search(piece.text):
            return "ja" if language == "ja" else "zh"
        if _DEVANAGARI.search(piece.text):
            return "hi"
        if language in _UNSPACED:
            with self._locks[language]:
                return language if self._g2p(language).reads(piece.text) else "en"
        if language == "hi" and any(map(str.isalpha, piece.text)):
            return "en"
        return language


def _is_written(piece: Piece, word: Word) -> bool:
    """False for speech that a respelling or the normaliser put there, which is nobody's guess."""
    return bool(word.stray) or fold(piece.text) in fold(word.written.replace("’", "'"))


def _supported(tag: str) -> str:
    languages = (*_ENGLISH, *_ESPEAK_VOICES, *_UNSPACED)
    for language in (tag, tag.partition("-")[0]):
        if language in languages:
            return language
    raise Unsupported(f"Kokoro does not speak {tag!r}. It speaks {', '.join(languages)}.")


def _read_with_espeak(
    espeak: EspeakProcess, clause: Sequence[Piece], language: str
) -> list[Pronunciation]:
    words = phonemes_by_word(espeak, [piece.text for piece in clause], _ESPEAK_VOICES[language])
    return [
        Pronunciation("".join(map(join_ligatures, phonemes)))
        if piece.phonemes is None
        else Pronunciation(read_ipa(piece.phonemes))
        for piece, phonemes in zip(clause, words, strict=True)
    ]


def _read_characters(
    clause: Sequence[Piece], before: str, after: str, g2p: CharacterG2P
) -> list[Pronunciation]:
    # The dictionary may lack a word that the user gave IPA for, so a placeholder (某) is looked up.
    texts = [piece.text if piece.phonemes is None else "某" for piece in clause]
    readings = g2p.read(texts, before, after)
    return [
        reading
        if piece.phonemes is None
        else Pronunciation(f"{join_ligatures(read_ipa(piece.phonemes))} ")
        for piece, reading in zip(clause, readings, strict=True)
    ]
