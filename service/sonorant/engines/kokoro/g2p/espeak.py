"""Phonemes for each word of a clause, from espeak-ng."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise

import numpy as np
import regex
from numpy.typing import NDArray

from sonorant.engines.kokoro.g2p.espeak_child import SEPARATOR
from sonorant.engines.kokoro.g2p.espeak_process import EspeakProcess
from sonorant.engines.kokoro.g2p.pieces import fold
from sonorant.engines.kokoro.g2p.symbols import STRESSES, VOWELS

GAP = " "
"""The item between two words in a list of phonemes."""

_LANGUAGE_SWITCH = re.compile(r"\([^()]*\)")
_PHONEME = re.compile(rf"[^{SEPARATOR}{GAP}]+")
_ENGLISH_SIGNS = "%&+=@$€£¥₹°×÷±"
_ALPHABETS = {
    "en-us": _ENGLISH_SIGNS,
    "en-gb-x-rp": _ENGLISH_SIGNS,
    "es": "áéíóúüñ%+=@$€£°",
    "fr": "àâçéèêëîïôùûüÿœ%&+@$€£¥°×÷±",
    "it": "àèéìíòóùú%+=@$€£₹°",
    "pt-br": "áàâãçéêíóôõúü%&+=@$€£¥°×÷",
    "hi": "\u0901-\u0903\u0905-\u0928\u092a-\u0930\u0932\u0933\u0935-\u0939\u093c"
    "\u093e-\u094d\u0950%+=$",
}
"""What each voice can read, beside ASCII letters and digits. It would describe anything else
("letter one E C five"), often in English, and some letters crash it."""
_RESPELLINGS = {
    "es": (("&", " y "),),
    "fr": (("(?i)huiti(?=[èe]m)", "huitti"), ("=", " égale ")),  # It says /s/ for that t.
    "it": (("&", " e "),),
    "hi": (("&", " और "),),
}
_NUMERAL = re.compile(r"(?i)\b[ivxlcdm]+(?:e|er|th)?\b")
_ROMAN = re.compile("ɹˌ(?:oʊ|əʊ)mən|ʁom[ˈˌ]?ɛ̃")
"""What the English and French voices add to a Roman numeral."""
_MAX_CLAUSE_PHONEMES = 400
"""espeak drops the end of a clause that overflows its buffers."""
_INDEL_COST = 2
"""The cost of a phoneme that is on only one side of an alignment."""


def phonemes_by_word(espeak: EspeakProcess, texts: Sequence[str], voice: str) -> list[list[str]]:
    """The phonemes that each text has when they are all read as one clause.

    espeak joins some words ("of the") and splits others ("42"), and does not say which. Words read
    one by one sound much as they do in the clause, so an edit alignment finds their boundaries.
    """
    texts = [_readable(text, voice) for text in texts]
    alone = [_parse(written) for written in espeak.transcribe(texts, voice)]
    words = _in_context(espeak, texts, alone, voice)
    return [
        _without_roman(word) if _NUMERAL.search(text) else word
        for text, word in zip(texts, words, strict=True)
    ]


def _readable(text: str, voice: str) -> str:
    """Fold the letters that the voice lacks to plain ones, and leave out all else that it lacks."""
    for pattern, respelling in _RESPELLINGS.get(voice, ()):
        text = re.sub(pattern, respelling, text)
    if voice == "hi":
        text = unicodedata.normalize("NFD", text)  # It knows a nukta only as a separate mark.
    alphabet = _ALPHABETS[voice] + _ALPHABETS[voice].upper()
    text = re.sub(rf"[^A-Za-z0-9 '.,:\-{alphabet}]", lambda match: fold(match[0]), text)
    # It names a mark that has no letter before it.
    text = regex.sub(r"(?<![\p{L}\p{M}])\p{M}+", "", text)
    return text if regex.search(r"[^\s'.,:-]", text) else ""


def _without_roman(phonemes: list[str]) -> list[str]:
    words = [list(word) for gap, word in groupby(phonemes, GAP.__eq__) if not gap]
    kept = [word for word in words if not _ROMAN.fullmatch("".join(word))]
    number = [phoneme for word in kept for phoneme in (*word, GAP)][:-1]
    vowels = [index for index, phoneme in enumerate(number) if phoneme[0] in VOWELS]
    if kept != words and vowels and "ˈ" not in "".join(number):
        number[vowels[-1]] = f"ˈ{number[vowels[-1]]}"  # In French, "romain" had the stress.
    return number


def _in_context(
    espeak: EspeakProcess, texts: Sequence[str], alone: list[list[str]], voice: str
) -> list[list[str]]:
    if len(texts) == 1:
        return alone
    if sum(len(word) + 1 for word in alone) > _MAX_CLAUSE_PHONEMES:
        half = len(texts) // 2
        first = _in_context(espeak, texts[:half], alone[:half], voice)
        return first + _in_context(espeak, texts[half:], alone[half:], voice)
    (clause,) = espeak.transcribe([" ".join(texts)], voice)
    parts = _split_like(_parse(clause), alone)
    # A word that espeak dropped from the clause keeps its own reading.
    return [part or word for part, word in zip(parts, alone, strict=True)]


def _split_like(clause: Sequence[str], words: Sequence[Sequence[str]]) -> list[list[str]]:
    """Cut the clause into one part for each of the words. Only gaps are left out."""
    expected = [phoneme for word in words for phoneme in (*word, GAP)]
    actual = [*clause, GAP]
    reached = _align(_substitution_costs(expected, actual))
    ends = [reached[end] for end in accumulate(len(word) + 1 for word in words)]
    return [_trim(actual[start:end]) for start, end in pairwise([0, *ends[:-1], len(actual)])]


def _substitution_costs(expected: list[str], actual: list[str]) -> NDArray[np.int64]:
    """[expected, actual]: 0 for the same letter, 1 within a class, 3 from vowel to consonant."""
    ours, theirs = _letters_and_classes(expected), _letters_and_classes(actual)
    differs = ours[:, None, 0] != theirs[None, :, 0]
    class_distance = np.abs(ours[:, None, 1] - theirs[None, :, 1])
    costs: NDArray[np.int64] = differs + 2 * class_distance
    return costs


def _letters_and_classes(phonemes: list[str]) -> NDArray[np.int64]:
    """[phonemes, 2]. A gap's class is so distant that it is never aligned with a phoneme."""
    letters = [phoneme.lstrip(STRESSES)[:1] or phoneme[0] for phoneme in phonemes]
    return np.array([(ord(c), 9 if c == GAP else c in VOWELS) for c in letters], np.int64)


def _align(costs: NDArray[np.int64]) -> list[int]:
    """For each count of expected phonemes, how many actual ones the cheapest alignment has used."""
    # Scoring what a pairing saves over skipping both phonemes makes each row a running maximum.
    savings = 2 * _INDEL_COST - costs
    rows, columns = savings.shape
    best = np.zeros((rows + 1, columns + 1), np.int64)
    for above, current, saving in zip(best, best[1:], savings, strict=False):
        np.maximum.accumulate(np.maximum(above[1:], above[:-1] + saving), out=current[1:])

    reached = [0] * (rows + 1)
    column = columns
    for row in range(rows, 0, -1):
        # Where the clause has no gap, a linking r ("there-r-are") stays with the earlier word.
        reached[row] = column
        if best[row, column] != best[row - 1, column]:
            while best[row, column] == best[row, column - 1]:
                column -= 1
            reached[row] = column
            column -= 1
    return reached


def _trim(phonemes: list[str]) -> list[str]:
    spoken = [index for index, phoneme in enumerate(phonemes) if phoneme != GAP]
    return phonemes[spoken[0] : spoken[-1] + 1] if spoken else []


def _parse(written: str) -> list[str]:
    """espeak's IPA as one phoneme an item, a vowel with its stress mark before it."""
    phonemes: list[str] = []
    for word in _LANGUAGE_SWITCH.sub("", written).split():
        if found := _PHONEME.findall(word):
            phonemes += [*found, GAP]
    return phonemes[:-1]
