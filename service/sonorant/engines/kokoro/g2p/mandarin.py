"""Mandarin G2P: characters to pinyin, then tone sandhi, then IPA with misaki's tone arrows."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise, takewhile

from sonorant.engines.kokoro.g2p.mandarin_dictionary import MandarinDictionary
from sonorant.engines.kokoro.g2p.mandarin_polyphones import PolyphoneReader
from sonorant.text.normalise import read_aloud
from sonorant.text.segment import Pronunciation

_MARKS_IN_NUMBERS = str.maketrans(".-", "点杠", ",:， ")

_NUMERALS = "零〇一二三四五六七八九十"
_ERHUA = "r5"
"""CC-CEDICT's pinyin for 儿 as a suffix, which joins the syllable before it."""

_INITIALS = {
    "b": "p", "p": "pʰ", "m": "m", "f": "f", "d": "t", "t": "tʰ", "n": "n", "l": "l",
    "g": "k", "k": "kʰ", "h": "x", "j": "ʨ", "q": "ʨʰ", "x": "ɕ",
    "zh": "ꭧ", "ch": "ꭧʰ", "sh": "ʂ", "r": "ɻ", "z": "ʦ", "c": "ʦʰ", "s": "s", "": "",
}  # fmt: skip
_FINALS = {
    "e": "ɤ", "en": "ən", "eng": "əŋ", "er": "ɚ", "ao": "au", "ong": "ʊŋ", "o": "wo", "ê": "ɛ",
    "ian": "jɛn", "iao": "jau", "iu": "jou", "iong": "jʊŋ", "io": "jɔ",
    "ui": "wei", "un": "wən", "uen": "wən", "ueng": "wəŋ", "uong": "wʊŋ",
    "v": "y", "ve": "ɥe", "van": "ɥɛn", "vn": "yn",
}  # fmt: skip
"""The finals that are not said as they are spelt. `v` stands for `ü`."""
_INTERJECTIONS = {"o": "ɔ", "m": "m", "n": "n", "ng": "ŋ", "hm": "hm", "hng": "hŋ"}
_FULL_SPELLINGS = (
    ("^yu", "v"),
    ("(?<=^[jqx])u", "v"),
    ("^yi?", "i"),
    ("^wu?", "u"),
    ("(?<=^[zcsr])i$|(?<=^[zcs]h)i$", "ɨ"),
)
_TONES = {"1": "→", "2": "↗", "3": "↓", "4": "↘", "5": ""}


class MandarinG2P:
    """Holds the dictionaries."""

    def __init__(self) -> None:
        self._dictionary = MandarinDictionary()
        self._polyphones = PolyphoneReader(self._dictionary)

    @staticmethod
    def reads(text: str) -> bool:
        """Whether text without Chinese characters has a reading in Mandarin."""
        return re.fullmatch(r"-?\d[\d.,:-]*", text) is not None

    def read(self, clause: Sequence[str], before: str, after: str) -> list[Pronunciation]:
        """A space ends each word of the whole clause. A character that is not known is silent."""
        texts = [
            _number_in_characters(clause, index) if self.reads(text) else text
            for index, text in enumerate(clause)
        ]
        text = "".join(texts)
        pinyin = self._polyphones.pinyin(text, before, after)
        words = self._dictionary.cut(self._dictionary.cedict.simplified(text), guess_words=True)
        phonemes = _to_phonemes(words, pinyin)
        return [
            Pronunciation("".join(phonemes[start:end]), tuple(filter(None, pinyin[start:end])))
            for start, end in pairwise(accumulate(map(len, texts), initial=0))
        ]


def _number_in_characters(clause: Sequence[str], index: int) -> str:
    """Write a number out for its context: 第2 and 2个 differ, as do 2031年 and 2031个."""
    after = "".join(takewhile(str.isalpha, clause[index + 1 : index + 3]))[:2]
    said, count = read_aloud("".join(clause[:index]), [clause[index], after], "zh")
    # A reading may run on into what follows, as a time does into 分.
    return (said.removesuffix(after) if count > 1 else said).translate(_MARKS_IN_NUMBERS)


def _to_phonemes(words: Sequence[str], pinyin: Sequence[str]) -> list[str]:
    """One string for each character."""
    syllables = list(pinyin)
    _yi_bu_sandhi(f" {' '.join(words)} ", syllables)
    starts = accumulate(map(len, words), initial=0)
    bounds = [start for start in starts if not start or syllables[start : start + 1] != [_ERHUA]]
    return [
        phonemes
        for start, end in pairwise(bounds)
        for phonemes in _word_to_ipa(_third_tone_sandhi(syllables[start:end]))
    ]


def _yi_bu_sandhi(spaced: str, syllables: list[str]) -> None:
    """不, and 一 as a quantity, take the second tone before a fourth, and else the fourth."""
    counting = (
        rf"(?<![第{_NUMERALS}])(?<![第{_NUMERALS}] )(?<= )一(?! ?[{_NUMERALS}月号號日点點楼樓])"
    )
    for match in re.finditer(rf"(不|{counting})(?= ?\S)", spaced):
        index = match.start() - spaced.count(" ", 0, match.start())
        before_falling = syllables[index + 1].endswith("4")
        if syllables[index] in ("bu4", "yi1"):
            syllables[index] = syllables[index][:-1] + ("2" if before_falling else "4")


def _third_tone_sandhi(word: list[str]) -> list[str]:
    """Within a word, a third tone rises before another."""
    return [
        this[:-1] + "2" if this[-1:] == following[-1:] == "3" else this
        for this, following in pairwise([*word, ""])
    ]


def _word_to_ipa(word: Sequence[str]) -> list[str]:
    phonemes: list[str] = []
    for syllable in word:
        if syllable != _ERHUA:
            phonemes.append(syllable and _syllable_to_ipa(syllable))
        elif phonemes:
            # The r takes the place of a final n, or of the i in ai and ei.
            phonemes[-1] = re.sub("n$|(?<=[ae])i", "", phonemes[-1]).replace("ɛ", "a")
            phonemes.append("ɻ")
        else:
            phonemes.append("ɚ")
    return [*phonemes[:-1], phonemes[-1] + " "]


def _syllable_to_ipa(numbered: str) -> str:
    """`zhang3` becomes `ꭧa↓ŋ`: the tone follows the vowel."""
    syllable, tone = numbered[:-1], _TONES[numbered[-1]]
    if syllable in _INTERJECTIONS:
        return _INTERJECTIONS[syllable] + tone
    for short, full in _FULL_SPELLINGS:
        syllable = re.sub(short, full, syllable)
    initial = max(filter(syllable.startswith, _INITIALS), key=len)
    final = _final(syllable.removeprefix(initial))
    vowels = final.rstrip("nŋ")
    return _INITIALS[initial] + vowels + tone + final.removeprefix(vowels)


def _final(spelt: str) -> str:
    if spelt in _FINALS:
        return _FINALS[spelt]
    return re.sub("^u(?=[aeo])", "w", re.sub("^i(?=[aeo])", "j", spelt)).replace("ng", "ŋ")
