"""Which language a text in Latin letters looks like, by a small model of each word's spelling.

The model is a logistic regression on hashed character n-grams, as in fastText.
`tools/fit_languages.py` fits it to how often each word occurs in each language.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from zlib import crc32

import numpy as np
import regex
from numpy.typing import NDArray

NAMES = {
    "en": "English", "es": "Spanish", "fr": "French", "it": "Italian", "pt": "Portuguese",
    "de": "German", "nl": "Dutch", "pl": "Polish", "ca": "Catalan", "cs": "Czech", "da": "Danish",
    "fi": "Finnish", "fil": "Filipino", "hu": "Hungarian", "id": "Indonesian", "nb": "Norwegian",
    "ro": "Romanian", "sh": "Serbo-Croatian", "sv": "Swedish", "tr": "Turkish", "vi": "Vietnamese",
}  # fmt: skip
"""The languages that the model knows, in the order of its outputs."""
WEIGHTS = Path(__file__).with_name("latin.npz")
BUCKETS = 2**17
WEIGHT_STEP = 1 / 8
WORD = regex.compile(r"\p{Latin}{1,30}")

_ONLY_A_NAME = regex.compile(r"\P{L}*+\p{Lu}\p{L}*+ \p{Lu}(?!.*\b\p{Ll})")
"""As in "Los Angeles, 5 PM": a capitalised pair, and no word in lower case."""
_PARTICLES = regex.compile(
    r"(?<=\p{Lu}\p{Ll}{1,30} )(?:(?:d[aeiou]s?|de[lnr]|della|l[aeo]s?|v[ao]n|e[lnt]?|al|y) ){1,2}"
    r"(?=\p{Lu})"
)
"""They are part of a name, as in Maria de la Cruz."""
_DRAWN_OUT = regex.compile(r"(?i)(\p{L})\1{2,}")
"""A cry such as "aaaah" would look Dutch or Finnish."""
MOST_WORDS = 32
_MOST_EVIDENCE = 7.0
"""A limit on how much one word can count against a language, since it may be borrowed."""
_PLAIN_LEAD = 2.0
_NAME_WEIGHT = 0.1
_LETTER_WEIGHT = 0.5

LogLikelihoods = dict[str, NDArray[np.float64]]


def buckets_of(word: str) -> list[int]:
    """The rows of the weights that a word in lower case adds up: its own, and its n-grams'."""
    marked = f"<{word}>"
    grams = [marked[at : at + size] for size in (2, 3, 4) for at in range(len(marked) - size + 1)]
    # Several rows, so that no single collision in the hash decides a short word.
    own = [f"{copy}{word}" for copy in range(4)]
    return [crc32(gram.encode()) % BUCKETS for gram in (*own, *grams)]


def log_likelihoods(text: str) -> LogLikelihoods:
    """By language, for each of the text's first words. A word's likeliest language has 0."""
    text = _DRAWN_OUT.sub(r"\1", unicodedata.normalize("NFC", text))
    text = _PARTICLES.sub(lambda particles: particles[0].title(), text)
    words = WORD.findall(text.lower() if text.isupper() and text.count(" ") > 2 else text)
    words = words[:MOST_WORDS]
    # A repeated word is no new evidence.
    weights = {word.casefold(): _weight(word) for word in words[1:]}
    if words and not _ONLY_A_NAME.match(text):
        # The first word has a capital whatever it is.
        weights[words[0].casefold()] = _weight(words[0][0].lower() + words[0][1:])
    rows = [_evidence(word) * weight for word, weight in weights.items()]
    return dict(zip(NAMES, np.reshape(rows, (-1, len(NAMES))).T, strict=True))


def is_plainly_in(word: str, languages: Sequence[str]) -> bool:
    """Whether a word in lower case is much likelier in one of these than in any other language."""
    evidence = zip(NAMES, _evidence(word).tolist(), strict=True)
    return all(score <= -_PLAIN_LEAD for tag, score in evidence if tag not in languages)


def _weight(word: str) -> float:
    """Names, abbreviations and single letters say little of the language."""
    if not word.islower() and word != "I":
        return _NAME_WEIGHT
    return _LETTER_WEIGHT if len(word) == 1 else 1.0


@lru_cache(maxsize=4096)
def _evidence(word: str) -> NDArray[np.float64]:
    logits = WEIGHT_STEP * _weights()[buckets_of(word)].sum(0)
    evidence: NDArray[np.float64] = np.maximum(logits - logits.max(), -_MOST_EVIDENCE)
    return evidence


@cache
def _weights() -> NDArray[np.int8]:
    """[buckets, languages]"""
    with np.load(WEIGHTS) as arrays:
        weights: NDArray[np.int8] = arrays["weights"]
    return weights
