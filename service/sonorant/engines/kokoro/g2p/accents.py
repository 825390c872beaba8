"""American and British phonemes in misaki's conventions, from IPA, espeak and CMUdict."""

import re
from collections.abc import Sequence

from sonorant.engines.kokoro.g2p.symbols import VOWELS, join_ligatures, read_ipa

_Rules = tuple[tuple[re.Pattern[str], str], ...]


def _rules(*pairs: tuple[str, str]) -> _Rules:
    """Ordered rewrites of one word, in which V stands for any vowel."""
    return tuple((re.compile(old.replace("V", VOWELS)), new) for old, new in pairs)


# Each accent's symbols, after misaki's mappings from espeak. These also apply to a user's IPA, so
# they change no stress.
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
    ("ɐ", "ə"),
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

# Where espeak's transcriptions differ from the dictionaries behind Kokoro's training data.
_SHARED_CORRECTIONS = _rules(
    # A word of several syllables keeps its main stress, however lightly the clause treats it.
    ("^(?!.*ˈ)(?=.*[V][^V]+[V])(.*)ˌ", r"\1ˈ"),
    ("^ɛ(?=ks|ɡz)", "ɪ"),
    ("^(ˌ?[ɪʌ])ŋ(?=[kɡ])", r"\1n"),
    ("^(?=ʌn.*ˈ)", "ˌ"),
)
_AMERICAN_CORRECTIONS = _SHARED_CORRECTIONS + _rules(
    ("T$", "t"),
    ("æɹ", "ɛɹ"),
    ("(?<![ˈˌ])ɪ(?=[ˈˌ]?[V])", "i"),
    ("ᵻ(?!(z|d|st)$)", "ə"),
    ("([V][^V]*[^Vˈˌ])ɪ(?=[bflmnpstT])(?!st)", r"\1ə"),
    # A full vowel after the main stress has a lesser one.
    ("(ˈ[V].*?[^Vˈˌ])(?=[AIWYæɑɔɛ])", r"\1ˌ"),
    ("(?<=[szvd])ə(?=n(t|s|ts|z|d)?$)", "ᵊ"),
)
_BRITISH_CORRECTIONS = _SHARED_CORRECTIONS + _rules(
    ("iə", "ɪə"),
    ("ɪ$", "i"),
    ("(?<=[szvdʃʒʧʤ])ə(?=n(t|s|ts|z|d)?$)", "ᵊ"),
)

# French and Spanish, as English speakers say their words.
_BORROWED = _rules(
    ("ɛ\u0303", "æn"),
    ("œ\u0303", "ʌn"),
    ("\u0303(?=[bp])", "m"),
    ("\u0303", "n"),
    ("[ːɥ-]", ""),
    ("[ʁɾr]+", "ɹ"),
    ("ɲ", "nj"),
    ("[ʎʝ]", "j"),
    ("β", "b"),
    ("ɣ", "ɡ"),
    ("x", "h"),
    ("θ", "s"),
    ("(?<=[^Vˈˌ])a$", "ə"),
    ("a", "ɑ"),
    ("e(?=[^Vˈˌ]*$)(?!$)", "ɛ"),
    ("e|ɛ$", "A"),
    ("o(?!ɹ(?![ˈˌV]))", "O"),
    ("y", "u"),
    ("[øœ]", "ɜ"),
    ("(?<=[^Vɹ])([ɹl])$", r"\1ə"),
)
_BORROWED_BRITISH = _rules(
    ("([ɑɔɜ]|[iu](?!$))", r"\1ː"), ("(?<=ɛ)ɹ(?![ˈˌV])", "ː"), ("ɹ(?![ˈˌV])", "")
)

_ARPABET = {
    "AA": "ɑ", "AE": "æ", "AH": "ʌ", "AH0": "ə", "AO": "ɔ", "AW": "W", "AY": "I", "EH": "ɛ",
    "ER": "ɜɹ", "ER0": "əɹ", "EY": "A", "IH": "ɪ", "IY": "i", "OW": "O", "OY": "Y", "UH": "ʊ",
    "UW": "u", "CH": "ʧ", "DH": "ð", "G": "ɡ", "HH": "h", "JH": "ʤ", "NG": "ŋ", "R": "ɹ",
    "SH": "ʃ", "TH": "θ", "Y": "j", "ZH": "ʒ",
}  # fmt: skip
"""CMUdict's symbols, apart from the consonants that are only their IPA in capitals."""
_ARPABET_STRESSES = {"1": "ˈ", "2": "ˌ"}
_ARPABET_CORRECTIONS = _rules(
    ("ˈ(?=.*ˈ)", "ˌ"),
    ("ɹɹ", "ɹ"),
    ("æɹ", "ɛɹ"),
    ("(?<=[^Vˈˌ])ə(?=l(?![ˈˌV]))", "ᵊ"),
    ("(?<=[Vɹ])t(?=[iɪOᵊ]|ə(?!n))", "T"),
)


def from_ipa(ipa: str, *, british: bool) -> str:
    return _rewrite(read_ipa(ipa), _BRITISH if british else _AMERICAN)


def from_espeak(phonemes: Sequence[str], *, british: bool) -> str:
    spelt = "".join(join_ligatures(each).replace("əl", "ᵊl") for each in phonemes)
    rules = _BRITISH + _BRITISH_CORRECTIONS if british else _AMERICAN + _AMERICAN_CORRECTIONS
    # One written word may be several spoken ones, as a number is.
    return " ".join(_rewrite(word, rules) for word in spelt.split())


def from_foreign(phonemes: Sequence[str], *, british: bool) -> str:
    """espeak's French or Spanish for a word, in English sounds."""
    word = _rewrite("".join(map(join_ligatures, phonemes)), _BORROWED)
    return _rewrite(word, _BRITISH + _BORROWED_BRITISH if british else _AMERICAN)


def from_arpabet(phones: Sequence[str]) -> str:
    """CMUdict's `T UW1 S AA2 N` becomes `tˈusˌɑn`."""
    spelt = ""
    for phone in phones:
        bare = phone.rstrip("012")
        spelt += _ARPABET_STRESSES.get(phone[-1], "")
        spelt += _ARPABET.get(phone) or _ARPABET.get(bare) or bare.lower()
    return _rewrite(spelt, _ARPABET_CORRECTIONS)


def _rewrite(word: str, rules: _Rules) -> str:
    for pattern, replacement in rules:
        word = pattern.sub(replacement, word)
    return word
