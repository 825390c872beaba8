"""A pinyin syllable in the IPA that Kokoro learnt Mandarin from."""

import re

_INITIALS = {
    "b": "p", "p": "pʰ", "m": "m", "f": "f", "d": "t", "t": "tʰ", "n": "n", "l": "l",
    "g": "k", "k": "kʰ", "h": "x", "j": "ʨ", "q": "ʨʰ", "x": "ɕ",
    "zh": "ꭧ", "ch": "ꭧʰ", "sh": "ʂ", "r": "ɻ", "z": "ʦ", "c": "ʦʰ", "s": "s", "": "",
}  # fmt: skip
_RHYMES = {
    "e": "ɤ", "en": "ən", "eng": "əŋ", "er": "ɚ", "ao": "au", "ong": "ʊŋ", "o": "wo", "ê": "ɛ",
    "ian": "jɛn", "iao": "jau", "iu": "jou", "iong": "jʊŋ", "io": "jɔ",
    "ui": "wei", "un": "wən", "uen": "wən", "ueng": "wəŋ", "uong": "wʊŋ",
    "v": "y", "ve": "ɥe", "van": "ɥɛn", "vn": "yn",
}  # fmt: skip
"""The rhymes that are not said as they are spelt. `v` stands for `ü`."""
_INTERJECTIONS = {"o": "ɔ", "m": "m", "n": "n", "ng": "ŋ", "hm": "hm", "hng": "hŋ"}
_FULL_SPELLINGS = (
    ("^yu", "v"),
    ("(?<=^[jqx])u", "v"),
    ("^yi?", "i"),
    ("^wu?", "u"),
    ("(?<=^[zcsr])i$|(?<=^[zcs]h)i$", "ɨ"),
)
_TONES = {"1": "→", "2": "↗", "3": "↓", "4": "↘", "5": ""}


def syllable_to_ipa(numbered: str) -> str:
    """`zhang3` becomes `ꭧa↓ŋ`: the tone follows the vowel."""
    syllable, tone = numbered[:-1], _TONES[numbered[-1]]
    if syllable in _INTERJECTIONS:
        return _INTERJECTIONS[syllable] + tone
    for short, full in _FULL_SPELLINGS:
        syllable = re.sub(short, full, syllable)
    initial = max(filter(syllable.startswith, _INITIALS), key=len)
    rhyme = _rhyme(syllable.removeprefix(initial))
    vowels = rhyme.rstrip("nŋ")
    return _INITIALS[initial] + vowels + tone + rhyme.removeprefix(vowels)


def _rhyme(spelt: str) -> str:
    if spelt in _RHYMES:
        return _RHYMES[spelt]
    return re.sub("^u(?=[aeo])", "w", re.sub("^i(?=[aeo])", "j", spelt)).replace("ng", "ŋ")
