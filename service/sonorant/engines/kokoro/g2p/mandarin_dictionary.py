"""Mandarin's words: where they end, their parts of speech, and their dictionary readings."""

import warnings
from collections.abc import Iterator
from io import TextIOWrapper
from typing import Any

from sonorant.text.cedict import Cedict

_LEAST_COUNT = 100
"""Rarer words of jieba's dictionary are not worth the memory for a part of speech."""
_BEFORE_SANDHI = {"一": "yi1", "不": "bu4"}


class MandarinDictionary:
    """jieba, pypinyin and CC-CEDICT, which are slow to load. Words are simplified."""

    def __init__(self) -> None:
        # Both load large tables on import, and jieba's source has invalid escape sequences.
        with warnings.catch_warnings(action="ignore"):
            import jieba
            import pypinyin
            from pypinyin.contrib.tone_convert import to_tone3

        self._pypinyin, self._to_tone3 = pypinyin, to_tone3
        self._jieba = jieba.Tokenizer()
        self._classes = _load_words(self._jieba)
        self.cedict = Cedict()

    def cut(self, text: str, *, guess_words: bool) -> list[str]:
        """With `guess_words`, characters that make no known word may be joined, as in a name."""
        words: list[str] = self._jieba.lcut(text, HMM=guess_words)
        return words

    def word_class(self, word: str) -> str:
        """A letter for the usual part of speech of a common word, such as `n` or `v`."""
        return self._classes.get(word, "?")

    def usual_reading(self, character: str) -> str:
        """Empty for a character that is not known."""
        readings = self._pypinyin.constants.PINYIN_DICT.get(ord(character))
        return self._numbered(readings.partition(",")[0]) if readings else ""

    def readings_in(self, word: str, index: int) -> Iterator[tuple[str, str]]:
        """Each dictionary that has the word, with a reading that it gives to one character."""
        for syllables in self.cedict.readings(word):
            yield "cedict", syllables[index]
        if phrase := self._pypinyin.constants.PHRASES_DICT.get(word):
            yield "pypinyin", _BEFORE_SANDHI.get(word[index]) or self._numbered(phrase[index][0])

    def _numbered(self, marked: str) -> str:
        return str(self._to_tone3(marked, neutral_tone_with_five=True))


def _load_words(tokenizer: Any) -> dict[str, str]:
    """Give jieba its own dictionary, and return the parts of speech, which it would not keep.

    The public `initialize` cannot work without a cache file, which it unmarshals unchecked and by
    default keeps in the shared temporary folder, and it logs to stderr. No other code touches
    jieba's internals.
    """
    counts: dict[str, int] = {}
    classes = {}
    with TextIOWrapper(tokenizer.get_dict_file(), "utf-8") as lines:
        for word, digits, tag in map(str.split, lines):
            counts[word] = count = int(digits)
            if count >= _LEAST_COUNT:
                classes[word] = tag[0]
            # jieba stops looking for a longer word at the first prefix that is missing.
            while (word := word[:-1]) and word not in counts:
                counts[word] = 0
    tokenizer.FREQ, tokenizer.total, tokenizer.initialized = counts, sum(counts.values()), True
    return classes
