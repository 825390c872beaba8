"""Mandarin's words: where they end, their parts of speech, and their dictionary readings."""

import json
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sonorant.engines.cache import cached
from sonorant.text import cedict

_LEAST_COUNT = 100
"""Rarer words of jieba's dictionary are not worth the memory for a part of speech."""
_BEFORE_SANDHI = {"一": "yi1", "不": "bu4"}


class MandarinDictionary:
    """The tables of jieba, pypinyin and CC-CEDICT. Words are simplified."""

    def __init__(self) -> None:
        with warnings.catch_warnings(action="ignore"):  # Its source has invalid escape sequences.
            import jieba

        tables = json.loads(cached_tables())
        self.cedict = cedict.Cedict(**tables["cedict"])
        self._usual: dict[str, str] = tables["usual"]
        self._phrases: dict[str, str] = tables["phrases"]
        self._classes: dict[str, str] = tables["classes"]
        self._unread_counts: dict[str, str] = tables["counts"]
        # The public `initialize` takes a second, logs to stderr, and needs a cache file, which it
        # unmarshals unchecked and by default keeps in the shared temporary folder.
        self._jieba = jieba.Tokenizer()
        self._jieba.total, self._jieba.initialized = tables["total"], True

    def cut(self, text: str, *, guess_words: bool) -> list[str]:
        """With `guess_words`, characters that make no known word may be joined, as in a name."""
        for character in self._unread_counts.keys() & text:
            self._jieba.FREQ |= json.loads(self._unread_counts.pop(character))
        words: list[str] = self._jieba.lcut(text, HMM=guess_words)
        return words

    def word_class(self, word: str) -> str:
        """A letter for the usual part of speech of a common word, such as `n` or `v`."""
        return self._classes.get(word, "?")

    def usual_reading(self, character: str) -> str:
        """Empty for a character that is not known."""
        return self._usual.get(character, "")

    def readings_in(self, word: str, index: int) -> Iterator[tuple[str, str]]:
        """Each dictionary that has the word, with a reading that it gives to one character."""
        for syllables in self.cedict.readings(word):
            yield "cedict", syllables[index]
        if phrase := self._phrases.get(word):
            yield "pypinyin", _BEFORE_SANDHI.get(word[index]) or phrase.split()[index]


def cached_tables() -> bytes:
    """As JSON. The packages' own files take seconds to read, and several times the memory."""

    def make() -> bytes:
        tables = {"cedict": vars(cedict.Cedict.read()), **_jieba_tables(), **_pypinyin_tables()}
        return json.dumps(tables, ensure_ascii=False).encode()

    code = Path(__file__), Path(cedict.__file__), _top_file("jieba"), _top_file("pypinyin")
    sources = [*code, cedict.source_file()]
    return cached("mandarin", sources, make, Path.write_bytes, Path.read_bytes)


def _top_file(package: str) -> Path:
    """Its `__init__.py`, which has its version. The package is not imported."""
    spec = find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin)


def _jieba_tables() -> dict[str, Any]:
    """The words' counts are by first character, each as JSON, so that only some need be parsed."""
    pages: defaultdict[str, dict[str, int]] = defaultdict(dict)
    classes = {}
    with _top_file("jieba").with_name("dict.txt").open(encoding="utf-8") as lines:
        for word, digits, tag in map(str.split, lines):
            page = pages[word[0]]
            page[word] = count = int(digits)
            if count >= _LEAST_COUNT:
                classes[word] = tag[0]
            # jieba stops looking for a longer word at the first prefix that is missing.
            while (word := word[:-1]) and word not in page:
                page[word] = 0
    return {
        "counts": {first: json.dumps(page, ensure_ascii=False) for first, page in pages.items()},
        "total": sum(sum(page.values()) for page in pages.values()),
        "classes": classes,
    }


def _pypinyin_tables() -> dict[str, dict[str, str]]:
    from pypinyin.constants import PHRASES_DICT, PINYIN_DICT
    from pypinyin.contrib.tone_convert import to_tone3

    numbered = cache(partial(to_tone3, neutral_tone_with_five=True))
    usual = {chr(code): numbered(each.partition(",")[0]) for code, each in PINYIN_DICT.items()}
    phrases = {
        word: " ".join(numbered(readings[0]) for readings in phrase)
        for word, phrase in PHRASES_DICT.items()
    }
    return {"usual": usual, "phrases": phrases}
