"""Whether English capitals are said as letters (`AWS`, `plan A`) or as a word (`IT WAS COLD`)."""

import re
from collections.abc import Sequence
from itertools import takewhile

from sonorant.engines.kokoro.g2p.dictionary import Dictionary, split_contraction
from sonorant.engines.kokoro.g2p.pieces import fold

_REACH = 3
"""How many tokens on each side can show that a word is part of a shouted phrase."""
_SHORT_WORDS = frozenset((
    "an", "as", "at", "be", "by", "do", "go", "he", "hi", "if", "in", "is", "me", "my", "no", "of",
    "oh", "on", "or", "so", "to", "up", "we",
))  # fmt: skip
_ALSO_WORDS = frozenset((
    "abs", "ad", "aga", "ahi", "am", "ani", "arb", "ati", "avi", "bae", "bcc", "cis", "cod", "coo",
    "cps", "cru", "dab", "doe", "dep", "eft", "eta", "ese", "ess", "est", "gsm", "hin", "id", "imu",
    "ira", "ist", "it", "led", "lei", "mor", "mot", "oca", "ode", "oft", "oka", "opa", "ora", "ort",
    "ova", "pac", "pes", "pia", "pir", "poi", "rai", "rav", "rip", "roc", "sai", "sat", "sec",
    "sef", "sib", "sob", "soc", "sot", "sus", "tik", "tui", "ups", "us", "who",
))  # fmt: skip
"""Initialisms that spell a word, and are letters unless the words around them are capitals too."""
_ARTICLES = ("the", "a", "an")
_LABELS = frozenset((
    "appendix", "class", "column", "exhibit", "figure", "grade", "group", "hepatitis", "level",
    "model", "option", "part", "plan", "point", "section", "series", "team", "type", "vitamin",
))  # fmt: skip
_NEVER_AFTER_AN_ARTICLE = frozenset((
    "and", "are", "as", "at", "equals", "has", "in", "is", "of", "or", "to", "was",
))  # fmt: skip
_ONSET = "(?:[BCFGP][LR]|[DT]R|[CPSTW]H|S[CKLMNPTW]|S[CPT]R|[CT]HR|SCH|[DT]W|KN|WR|[^AEIOU])?"
_CODA = "(?:[LR][BDFGKMNPT]|N[CDGKTZ]|MP|[CFPSX]T|[CS]K|[CGST]H|GHT|SP|LL|FF|RL|[^AEIOU])?S?"
_CLUSTERS = (re.compile(_ONSET), re.compile(_CODA + _ONSET), re.compile(_CODA))


def split_ending(word: str) -> tuple[str, str]:
    """`PDFs` becomes `PDF` and `s`, and `CEO's` becomes `CEO` and `'s`."""
    return (word[:-1], "s") if re.fullmatch("[A-Z]{2,}s", word) else split_contraction(word)


def is_spelt(tokens: Sequence[str], index: int, dictionary: Dictionary) -> bool:
    """Whether the word at `index` is said as the names of its letters."""
    word = fold(tokens[index])
    letters, ending = split_ending(word)
    before = tokens[index - 1] if index else ""
    if len(word) == 1:
        return _is_letter(tokens, index, dictionary)
    if not letters.isupper() or dictionary.is_acronym(letters) or letters == "I":
        return False
    if len(letters) == 1:
        return True
    lower = letters.lower()
    if ending and dictionary.entry(word.lower()) and word.isupper():
        return False
    if lower in _ALSO_WORDS or (len(lower) == 2 and lower not in _SHORT_WORDS):
        if (before, letters) == ("I", "AM"):
            return False
        if before.lower() in _ARTICLES or (letters == "US" and not before.isupper()):
            return True
        return not (dictionary.entry(lower) and _is_shouted(tokens, index, dictionary))
    if len(lower) <= 3:
        return not dictionary.entry(lower)
    return not (dictionary.is_word(lower) or dictionary.look_up(lower) or _can_be_said(letters))


def _is_letter(tokens: Sequence[str], index: int, dictionary: Dictionary) -> bool:
    """Whether a single letter is its name, as all are but the words `a` and `I`."""
    letter = fold(tokens[index])
    before = tokens[index - 1] if index else ""
    after = tokens[index + 1] if index + 1 < len(tokens) else ""
    is_followed_by_letter = len(after) == 1 and after.isupper()
    if is_followed_by_letter and re.match(r"-|\.[A-Z]$", "".join(tokens[index + 2 : index + 4])):
        is_followed_by_letter = False  # "A T-shirt" and "A U.S. court" open with an article.
    if letter.upper() == "I":
        return is_followed_by_letter and after != "A"
    if letter.upper() != "A" or after.lower() in _NEVER_AFTER_AN_ARTICLE or after in "+=×&":
        return True
    if letter == "a":
        return False
    if is_followed_by_letter or before.lower() in _LABELS:
        return True
    in_title = before.istitle() and len(before) > 1 and after.istitle()
    return before.isalnum() and not in_title and not _is_shouted(tokens, index, dictionary)


def _is_shouted(tokens: Sequence[str], index: int, dictionary: Dictionary) -> bool:
    """Whether the run of capitals around a token has an ordinary word."""
    sides = (tokens[max(index - _REACH, 0) : index][::-1], tokens[index + 1 : index + 1 + _REACH])
    return any(
        word not in _ALSO_WORDS
        and (word in _SHORT_WORDS or (len(word) > 2 and dictionary.is_word(word)))
        for side in sides
        for word in map(str.lower, takewhile(str.isupper, side))
    )


def _can_be_said(letters: str) -> bool:
    """Whether the letters make English syllables, as COVID's do and HTTPS's do not."""
    first, *rest = re.split("(?:[AEIOU]|(?<=[^AEIOU])Y){1,2}", letters)
    if not rest or (len(letters) == 4 and not first):  # Most like UCLA and ADHD are spelt.
        return False
    onset, middle, coda = _CLUSTERS
    return bool(
        onset.fullmatch(first)
        and all(cluster and middle.fullmatch(cluster) for cluster in rest[:-1])
        and coda.fullmatch(rest[-1])
    )
