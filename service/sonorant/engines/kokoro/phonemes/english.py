"""English as Kokoro spells it, which differs from espeak's IPA and from a dictionary's."""

import re
from collections.abc import Sequence

from sonorant.engines.kokoro.phonemes.symbols import VOWELS, join_ligatures, read_ipa

_Rules = tuple[tuple[re.Pattern[str], str], ...]


def _rules(*pairs: tuple[str, str]) -> _Rules:
    """Ordered rewrites of one word, in which V stands for any vowel."""
    return tuple((re.compile(old.replace("V", VOWELS)), new) for old, new in pairs)


_SHARED = _rules(
    ("r", "ɹ"),
    ("[xç]", "k"),
    ("ʲ(?=[oə])", "j"),
    ("[ʲ\u0303]", ""),
    ("ʔˌ?n\u0329", "tn"),
    ("ʔ", "t"),
    ("(.)\u0329", r"ᵊ\1"),
    ("e", "ɛ"),
    ("ɛə", "ɛː"),
    ("o", "ɔ"),
)
_AMERICAN = _SHARED + _rules(
    ("ɜːɹ?|ɝɹ?", "ɜɹ"),
    ("ɚɹ?", "əɹ"),
    ("ː", ""),
    ("ɹɹ", "ɹ"),
    ("ɾ", "T"),
    ("Q", "O"),
    ("[aɒ]", "ɑ"),
)
_BRITISH = _SHARED + _rules(
    ("æ", "a"),
    ("O", "Q"),
)


def respell(clause: Sequence[str]) -> list[str]:
    """espeak takes `A` for the article wherever another word follows, as in "plan A is"."""
    texts = list(clause)
    for index, (text, following) in enumerate(zip(clause, clause[1:], strict=False)):
        if text == "A" and (index or (len(following) == 1 and following.isupper())):
            texts[index] = "eigh"
    return texts


def from_espeak(
    texts: Sequence[str], words: Sequence[Sequence[str]], *, british: bool
) -> list[str]:
    joined = ("".join(join_ligatures(s).replace("əl", "ᵊl") for s in word) for word in words)
    return [_rewrite(word, _BRITISH if british else _AMERICAN) for word in joined]


def from_ipa(ipa: str, *, british: bool) -> str:
    return _rewrite(read_ipa(ipa), _BRITISH if british else _AMERICAN)


def _rewrite(word: str, rules: _Rules) -> str:
    for pattern, replacement in rules:
        word = pattern.sub(replacement, word)
    return word
