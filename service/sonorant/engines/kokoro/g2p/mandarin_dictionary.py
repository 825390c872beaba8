"""Mandarin's words: where they end, their parts of speech, and their dictionary readings."""

import re
import warnings
from collections.abc import Iterator
from typing import Any

from sonorant.text.cedict import load_cedict

_COMMON_WORD = re.compile(r"^(\S+) \d{3,} (\w)", re.MULTILINE)
"""A line of jieba's dictionary: a word, a count of at least 100, and its part of speech."""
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
        self._jieba = _load_segmenter(jieba.Tokenizer())
        with self._jieba.get_dict_file() as file:
            self._classes = dict(_COMMON_WORD.findall(file.read().decode()))
        self.cedict = load_cedict()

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


def _load_segmenter(tokenizer: Any) -> Any:
    """Give jieba its own dictionary. No other code touches jieba's internals.

    The public `initialize` cannot work without a cache file, which it unmarshals unchecked and by
    default keeps in the shared temporary folder, and it logs to stderr. This is the rest of it.
    """
    tokenizer.FREQ, tokenizer.total = tokenizer.gen_pfdict(tokenizer.get_dict_file())
    tokenizer.initialized = True
    return tokenizer
