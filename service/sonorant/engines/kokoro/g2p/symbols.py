"""The model's phoneme symbols, and the mapping to them from the rest of the IPA."""

import re
import unicodedata

from sonorant.errors import Unsupported

STRESSES = "ˈˌ"
VOWELS = "AIOQWYaeiouyɑɐɒæɔəɚɛɜɨɪɯøœʊʌɤᵊᵻ"
_CONSONANTS = "STbcdfhjklmnpqrstvwxzʣʥʦʨꭧβɕçɖðʤɟɡɥʝɰŋɳɲɴɸθɹɾɻʁɽʂʃʈʧʋɣχʎʒʔ"
_MODIFIERS = "\u0303ᵝːʰʲ↓→↗↘"
_SYMBOLS = frozenset(STRESSES + VOWELS + _CONSONANTS + _MODIFIERS + " ")

# misaki's single symbols for diphthongs and affricates.
_LIGATURES = {
    "aɪ": "I", "aʊ": "W", "eɪ": "A", "oʊ": "O", "əʊ": "Q", "ɔɪ": "Y",
    "dz": "ʣ", "dʒ": "ʤ", "ts": "ʦ", "tʃ": "ʧ", "ss": "S", "tɕ": "ʨ", "dʑ": "ʥ", "ʈʂ": "ꭧ",
}  # fmt: skip
_LIGATURE = re.compile("|".join(_LIGATURES))

_NEAREST = {
    "g": "ɡ", "ɢ": "ɡ", "ɠ": "ɡ", "ʛ": "ɡ", "ɓ": "b", "ʙ": "b", "ɗ": "d", "ʄ": "ɟ", "ɱ": "m",
    "ɫ": "l", "ɬ": "l", "ɭ": "l", "ɮ": "l", "ʟ": "l", "ɺ": "ɾ", "ʀ": "ʁ", "ʐ": "ʒ", "ʑ": "ʒ",
    "ɦ": "h", "ħ": "h", "ʜ": "h", "ɧ": "ʃ", "ʕ": "ʔ", "ʡ": "ʔ", "ʢ": "ʔ", "ʍ": "w", "ⱱ": "v",
    "ʘ": "p", "ǀ": "t", "ǃ": "k", "ǂ": "k", "ǁ": "k",
    "ʏ": "y", "ʉ": "u", "ᵿ": "ʊ", "ɘ": "ə", "ɵ": "ə", "ɞ": "ɜ", "ɝ": "ɜɹ", "ɶ": "œ", "ε": "ɛ",
    "ʱ": "ʰ", "ʷ": "w", "ⁿ": "n", "ˡ": "l", "ʳ": "ɹ", "˞": "ɹ", "ˑ": "ː",
    "˥": "→", "˦": "→", "˧": "→", "˨": "↓", "˩": "↓",
}  # fmt: skip
_SILENT = "-.‿|‖/[]ʼˠˤ"
"""Boundaries, and secondary articulations that the model has no symbol for."""
_TYPED = str.maketrans("':,", "ˈːˌ")
_CONTOURS = {"˨˩˦": "↓", "˧˩˧": "↓", "˧˥": "↗", "˥˩": "↘", "˥˥": "→", "˨˩": "↓"}
_TIED = re.compile("(.)[\u0361\u035c](.)")
_EARLY_STRESS = re.compile(f"([{STRESSES}])([{_CONSONANTS}ʰʲ]+)")


def join_ligatures(ipa: str) -> str:
    """Write diphthongs and affricates as the model's single symbols."""
    return _LIGATURE.sub(lambda match: _LIGATURES[match[0]], ipa)


def stressed(phonemes: str, *, lightly: bool = False) -> str:
    """Give a stress to a word that has none, or only a light one."""
    if "ˈ" in phonemes:
        return phonemes
    if "ˌ" not in phonemes:
        phonemes = re.sub(f"(?=[{VOWELS}])", "ˌ", phonemes, count=1)
    return phonemes if lightly else phonemes.replace("ˌ", "ˈ", 1)


def nearest_symbols(ipa: str) -> str:
    """Replace each sound that the model lacks with the nearest one that it has, if there is one."""
    return " ".join("".join(_nearest(letter) or "" for letter in ipa).split())


def read_ipa(ipa: str) -> str:
    """A user's IPA in the model's symbols, with stress moved from the syllable to its vowel."""
    ipa = ipa.translate(_TYPED)
    for letter in ipa:
        if _nearest(letter) is None and not letter.isalpha():
            raise Unsupported(
                f"The pronunciation has {letter!r} (U+{ord(letter):04X}), which is not IPA."
            )
    for contour, arrow in _CONTOURS.items():
        ipa = ipa.replace(contour, arrow)
    ipa = _TIED.sub(lambda match: join_ligatures(match[1] + match[2]), ipa)
    # "ts" and "dz" are more often two sounds than one, unless they are tied.
    ipa = re.sub("[aeoəɔ][ɪʊ]|tʃ|dʒ|tɕ|dʑ|ʈʂ", lambda match: join_ligatures(match[0]), ipa)
    ipa = re.sub("(.)\u0329", r"ᵊ\1", ipa)
    return _EARLY_STRESS.sub(r"\2\1", nearest_symbols(ipa))


def _nearest(letter: str) -> str | None:
    if letter in _SYMBOLS:
        return letter
    if letter in _NEAREST:
        return _NEAREST[letter]
    if letter in _SILENT or unicodedata.combining(letter):
        return ""
    parts = unicodedata.normalize("NFD", letter)
    return None if parts == letter else nearest_symbols(parts) or None
