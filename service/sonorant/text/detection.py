"""The language of a sentence: by script, then by common words and diacritics."""

from collections.abc import Sequence

import regex

from sonorant.text.characters import WIDE_MARKS, count_han, count_kana
from sonorant.text.evidence import LATIN_LANGUAGES, evidence_for

_ADDRESS = regex.compile(r"(?<!\S)\S*?(?:[@/]|\w\.\w\w)[!-~]*")
_LATIN_WORD = regex.compile(r"\p{Latin}+")
_SCRIPTS = {"hi": "Devanagari", "ko": "Hangul", "ru": "Cyrillic", "ar": "Arabic"}
_WORDS_BY_SCRIPT = {
    language: regex.compile(rf"\p{{L}}(?<=\p{{Script={script}}})[\p{{Script={script}}}\p{{M}}]*")
    for language, script in _SCRIPTS.items()
}
_CHINESE = regex.compile(
    "[这這们們你您她吗嗎呢吧啊么麼哪很没沒说說个为对时过还给让从发现见觉东车门问间长开关请谢话语书买电气爱样经]"
)
"""Common characters that Japanese is not written with."""


class Detector:
    """Stays with the language of the sentence before unless there is a reason to change."""

    def __init__(self, languages: Sequence[str]) -> None:
        # Of `en` and `en-gb`, detection picks the one that the model lists first.
        self._tags = {tag.partition("-")[0]: tag for tag in reversed(languages)}
        self._latin = self._current = self._tags.get("en", languages[0])
        self._han = "zh" if "zh" in self._tags else "ja"

    def detect(self, sentence: str) -> str:
        text = " ".join(
            part if count_han(part) or count_kana(part) else _ADDRESS.sub("", part)
            for part in sentence.split()
        ).replace("’", "'")
        words = _LATIN_WORD.findall(text)
        self._han = self._among_han(text)
        unspaced = count_han(text) + (count_kana(text) + 1) // 2
        weights = {self._han: unspaced * (3 if any(mark in text for mark in WIDE_MARKS) else 1)}
        weights |= {base: 2 * len(word.findall(text)) for base, word in _WORDS_BY_SCRIPT.items()}
        heaviest = max(weights, key=weights.__getitem__)
        if weights[heaviest] >= max(len(words), 1):
            self._current = self._tags.get(heaviest, self._current)
        elif words:
            self._current = self._latin = self._among_latin(text, words)
        return self._current

    def waits_for_kana(self, opening: str) -> bool:
        """Whether it may yet prove Japanese, where a date or a title can go far without kana."""
        return (
            "ja" in self._tags
            and self._han != "ja"
            and count_han(opening) > 0
            and not (count_kana(opening) or "，" in opening or _CHINESE.search(opening))
        )

    def _among_han(self, text: str) -> str:
        signs = {"ja": count_kana(text), "zh": len(_CHINESE.findall(text))}
        shown = [base for base, count in signs.items() if count and base in self._tags]
        return max(shown, key=signs.__getitem__, default=self._han)

    def _among_latin(self, text: str, words: list[str]) -> str:
        scores = {
            base: evidence_for(base, text, words) for base in LATIN_LANGUAGES if base in self._tags
        }
        current = self._latin.partition("-")[0]
        best = max(scores, key=scores.__getitem__, default=current)
        lead = scores.get(best, 0) - scores.get(current, 0)
        # English takes over on any sign. Another language needs more than one borrowed word.
        margin = 0.3 if best == "en" else 1.0 if len(words) < 3 else 1.3
        return self._tags[best] if lead >= margin else self._latin
