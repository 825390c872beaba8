"""Languages: their tags and scripts, and detection.

A sentence's language is detected by its script, and among Latin letters by its spelling.
"""

from collections.abc import Sequence

import regex

from sonorant.errors import Unsupported
from sonorant.text import latin
from sonorant.text.characters import WIDE_MARKS, count_han, count_kana

_OWN_SCRIPTS = {"hi": "Devanagari", "ko": "Hangul", "ru": "Cyrillic", "ar": "Arabic"}
_SCRIPTS = {"zh": "Han", "ja": "Han Hiragana Katakana", **_OWN_SCRIPTS}
"""Every language also admits Latin letters, for names and borrowed words."""

_ALIASES = {"en-uk": "en-gb", "cmn": "zh"}


def resolve_language(requested: str | None, languages: Sequence[str]) -> str | None:
    """The model's tag for `en-US`, `EN` or `pt_BR`, or None when it is to be detected."""
    tag = (requested or "").strip().lower().replace("_", "-")
    if tag in ("", "auto"):
        return None
    if known := closest_language(tag, languages):
        return known
    raise Unsupported(
        f"The model does not speak the language {tag[:40]!r}. It speaks {', '.join(languages)}."
    )


def closest_language(tag: str, languages: Sequence[str]) -> str | None:
    """The tag itself, or else the first of the same language."""
    base = tag.partition("-")[0]
    tag, base = _ALIASES.get(tag, tag), _ALIASES.get(base, base)
    related = (each for each in languages if each.partition("-")[0] == base)
    return tag if tag in languages else next(related, None)


def scripts_of(tag: str) -> tuple[str, ...]:
    """The Unicode scripts that a language is written in, besides Latin."""
    return tuple(_SCRIPTS.get(tag, "").split())


_ADDRESS = regex.compile(r"(?<!\S)\S*?(?:[@/]|\w\.\w\w)[!-~]*")
_LONE_KANA = regex.compile(r"(?<![\p{L}\d])\p{Katakana}(?![\p{L}\d])")
"""It is more often a face, as in (ツ), than a word."""
_WORDS_BY_SCRIPT = {
    language: regex.compile(rf"\p{{L}}(?<=\p{{Script={script}}})[\p{{Script={script}}}\p{{M}}]*")
    for language, script in _OWN_SCRIPTS.items()
}
_CHINESE = regex.compile("[這們麼很没沒个从气]")
"""Common Chinese characters that Japanese has a code for, but is not written with."""

# The lead in log-likelihood that a language needs. A word that is in one language alone gives 7.
_ENGLISH_MARGIN, _MARGIN = 2.5, 5.0
"""To take over from the last sentence's language."""
_FOREIGN_MARGIN, _ENGLISH_WORD = 12.0, 3.0
"""To have a text refused or to outweigh an English word, and for a word to count as one."""


class LanguageDetector:
    """One utterance's detector. It keeps the last sentence's language until one shows another."""

    def __init__(self, languages: Sequence[str]) -> None:
        self._languages = languages
        # Of `en` and `en-gb`, detection picks the one that the model lists first.
        self._tags = {tag.partition("-")[0]: tag for tag in reversed(languages)}
        self._latin = self._current = self._tags.get("en", languages[0])
        self._han = "zh" if "zh" in self._tags else "ja"

    def start_from(self, language: str | None) -> None:
        """Take a voice's language, if it has one, as that of the last sentence."""
        if tag := language and closest_language(language.lower(), self._languages):
            self._current, base = tag, tag.partition("-")[0]
            self._latin = tag if base in latin.NAMES else self._latin
            self._han = base if base in ("zh", "ja") else self._han

    def detect(self, sentence: str) -> str:
        text = _LONE_KANA.sub("", _without_addresses(sentence))
        words = latin.WORD.findall(text)
        self._han = self._detect_han(text)
        unspaced = count_han(text) + (count_kana(text) + 1) // 2
        weights = {self._han: unspaced * (3 if any(mark in text for mark in WIDE_MARKS) else 1)}
        weights |= {base: 2 * len(word.findall(text)) for base, word in _WORDS_BY_SCRIPT.items()}
        heaviest = max(weights, key=weights.__getitem__)
        if weights[heaviest] >= max(len(words), 1):
            self._current = self._tags.get(heaviest, self._current)
        elif words:
            self._current = self._latin = self._detect_latin(text)
        return self._current

    def waits_for_kana(self, opening: str) -> bool:
        """Whether more text could show it to be Japanese, whose dates and titles lack kana."""
        return (
            "ja" in self._tags
            and self._han != "ja"
            and count_han(opening) > 0
            and not (count_kana(opening) or "，" in opening or _count_chinese(opening))
        )

    def _detect_han(self, text: str) -> str:
        # Chinese borrows の, which therefore loses a tie.
        signs = {"ja": count_kana(text) - text.count("の") / 2, "zh": _count_chinese(text)}
        shown = [base for base, count in signs.items() if count and base in self._tags]
        return max(shown, key=signs.__getitem__, default=self._han)

    def _detect_latin(self, text: str) -> str:
        by_word = latin.log_likelihoods(text)
        scores = {base: words.sum() for base, words in by_word.items()}
        current = self._latin.partition("-")[0]
        best = max(
            (base for base in scores if base in self._tags), key=scores.__getitem__, default=current
        )
        lead = scores.get(best, 0) - scores.get(current, 0)
        margin = _ENGLISH_MARGIN if best == "en" else _MARGIN
        if current == "en" and best in by_word and _has_english_word(by_word, best):
            margin = _FOREIGN_MARGIN
        return self._tags[best] if lead >= margin else self._latin


def foreign_language(text: str, languages: Sequence[str]) -> str | None:
    """The language that a passage is surely in, if it has Latin letters and is not one of these."""
    by_word = latin.log_likelihoods(_without_addresses(text))
    scores = {base: words.sum() for base, words in by_word.items()}
    spoken = [scores[base] for tag in languages if (base := tag.partition("-")[0]) in scores]
    best = max(scores, key=scores.__getitem__)
    if not spoken or scores[best] - max(spoken) < _FOREIGN_MARGIN:
        return None
    return None if _has_english_word(by_word, best) else best


def _has_english_word(by_word: latin.LogLikelihoods, rival: str) -> bool:
    """One plainly English word suggests that the rest is a quotation, a title or a dish."""
    return bool((by_word["en"] - by_word[rival] >= _ENGLISH_WORD).any())


def _count_chinese(text: str) -> int:
    """The characters that only Chinese uses. Shift JIS has no code for most of them."""
    uncoded = (
        each for each in text if "\u4e00" <= each <= "\u9fff" and not each.encode("cp932", "ignore")
    )
    return len(_CHINESE.findall(text)) + sum(1 for _ in uncoded)


def _without_addresses(text: str) -> str:
    return " ".join(
        part if count_han(part) or count_kana(part) else _ADDRESS.sub("", part)
        for part in text.split()
    )
