"""Mandarin: jieba finds the words, pypinyin reads them, and the tones become arrows."""

import re
import warnings
from collections.abc import Sequence
from itertools import islice, takewhile

from sonorant.engines.kokoro.phonemes.pinyin import syllable_to_ipa
from sonorant.engines.kokoro.phonemes.readings import in_context
from sonorant.errors import Unsupported
from sonorant.text.normalise import read_aloud

_MARKS_IN_NUMBERS = str.maketrans(".-", "点杠", ",:， ")


class Mandarin:
    def __init__(self) -> None:
        # Both load large tables on import, and jieba warns about its own source as it does.
        with warnings.catch_warnings(action="ignore"):
            import jieba
            import pypinyin

        self._pypinyin = pypinyin
        self._jieba = jieba.Tokenizer()
        # Left to itself, jieba logs to stderr and trusts a cache in the shared temporary folder.
        self._jieba.FREQ, self._jieba.total = self._jieba.gen_pfdict(self._jieba.get_dict_file())
        self._jieba.initialized = True

    @staticmethod
    def reads(text: str) -> bool:
        """Whether text without Chinese characters has a reading in Mandarin."""
        return re.fullmatch(r"-?\d[\d.,:-]*", text) is not None

    def read(self, clause: Sequence[str]) -> list[str]:
        """The phonemes of each text, with a space wherever a word of the whole clause ends."""
        texts = [
            _in_characters(clause, index) if self.reads(text) else text
            for index, text in enumerate(clause)
        ]
        words = self._jieba.lcut("".join(texts))
        sounds: list[str] = []
        for syllables in in_context(words, [self._pinyin(word) for word in words]):
            sounds += map(syllable_to_ipa, syllables)
            sounds[-1] += " "
        unread = iter(sounds)
        return ["".join(islice(unread, len(text))) for text in texts]

    def _pinyin(self, word: str) -> list[str]:
        return self._pypinyin.lazy_pinyin(
            word, self._pypinyin.Style.TONE3, errors=_refuse, neutral_tone_with_five=True
        )


def _in_characters(clause: Sequence[str], index: int) -> str:
    """A number as its neighbours have it read: 第2 and 2个 differ, as do 2031年 and 2031个."""
    after = "".join(takewhile(str.isalpha, clause[index + 1 : index + 3]))[:2]
    said, count = read_aloud("".join(clause[:index]), [clause[index], after], "zh")
    # A reading may run on into what follows, as a time does into 分.
    return (said.removesuffix(after) if count > 1 else said).translate(_MARKS_IN_NUMBERS)


def _refuse(characters: str) -> str:
    raise Unsupported(f"No Mandarin reading is known for U+{ord(characters[0]):04X}.")
