"""Refusing a text that is mostly in a language that the model lacks."""

import unicodedata
from collections.abc import Mapping, Sequence

import regex

from sonorant.errors import Unsupported
from sonorant.text import latin
from sonorant.text.characters import count_han, count_kana, count_words, spoken_size
from sonorant.text.languages import closest_language, foreign_language, resolve_language
from sonorant.text.strays import Alphabet

_PASSAGES, _PASSAGE_LENGTH = 9, 200
_FEWEST_WORDS, _ENOUGH_WORDS, _ENOUGH_CHARACTERS = 6, 30, 2000
_FEWEST_TELLING_WORDS = 3
_LONGEST_STRAY = 5
"""A text with no more foreign letters than this is one stray word, even if it has no other."""
_LONGEST_QUOTE = 50
_LETTER = regex.compile(r"\p{L}")
_SENTENCE_END = regex.compile(r"[.!?؟।]\s|[。！？\n]")
_SCRIPT_NAMES = {
    "CJK": "Chinese", "IDEOGRAPHIC": "Chinese", "HIRAGANA": "Japanese", "KATAKANA": "Japanese",
    "HALFWIDTH": "Japanese", "HANGUL": "Korean",
}  # fmt: skip


class LanguageCheck:
    """One text's check. A whole text is judged by passages from all through it.

    Live text is judged once, by its first sentence or so, so that nothing later can close a socket
    that is already speaking.
    """

    def __init__(
        self,
        alphabet: Alphabet,
        languages: Sequence[str],
        requested: str | None,
        other_models: Mapping[str, Sequence[str]],
    ) -> None:
        self._alphabet = alphabet
        self._languages = languages
        self._models = other_models
        try:
            self.requested = resolve_language(requested, languages)
        except Unsupported as error:
            tag = regex.split("[-_]", (requested or "").strip().lower())[0]
            raise Unsupported(f"{error} {_suggest(self._models_with(tag))}") from None
        self._refusal: str | None = None
        self._opening: str | None = ""
        """The text that is still to be judged, or None once it has passed."""
        self._offset = 0

    def feed(self, text: str, *, flush: bool = False) -> None:
        if self._refusal:
            raise Unsupported(self._refusal)
        if self._opening is None:
            return
        text = self._opening = self._opening + text
        if not (flush or len(text) >= _ENOUGH_CHARACTERS or _is_enough(text)):
            return
        passages = _passages(text)
        causes = {start: cause for start, each in passages.items() if (cause := self._cause(each))}
        if 2 * sum(len(passages[start]) for start in causes) > sum(map(len, passages.values())):
            start = min(causes)
            self._refusal = self._explain(*causes[start], start, " ".join(passages[start].split()))
            raise Unsupported(self._refusal)
        is_native = any(
            _LETTER.search(self._alphabet.foreign.sub("", p)) for p in passages.values()
        )
        self._opening, self._offset = None if is_native else "", self._offset + len(text)

    def _cause(self, passage: str) -> tuple[str, list[str]] | None:
        """What the passage is mostly in, if the model cannot read that, and the models that can."""
        if foreign := self._foreign_words(passage):
            letter = next(filter(count_kana, foreign), foreign[0])
            name = regex.split("[ -]", unicodedata.name(letter, "unknown"))[0]
            able = [
                model
                for model, languages in self._models.items()
                if not Alphabet(languages).foreign.match(letter * 3)
            ]
            return f"{_SCRIPT_NAMES.get(name, name.capitalize())} letters", able
        is_telling = not self.requested and count_words(passage) >= _FEWEST_TELLING_WORDS
        if is_telling and (tag := foreign_language(passage, self._languages)):
            return latin.NAMES[tag], self._models_with(tag)
        return None

    def _foreign_words(self, passage: str) -> str:
        """The words in other scripts, if they are well over half of the passage."""
        if passage.isascii():
            return ""
        foreign = " ".join(self._alphabet.foreign.findall(passage))
        count = count_words(foreign)
        others = count_words(regex.sub(r"\d", "", self._alphabet.foreign.sub(" ", passage)))
        if 4 * count_kana(foreign) >= (han := count_han(passage) - count_han(foreign)):
            count, others = count + han / 1.5, others - han / 1.5  # They are Japanese too.
        return foreign if count > 1.5 * others and spoken_size(foreign) > _LONGEST_STRAY else ""

    def _models_with(self, tag: str) -> list[str]:
        return [model for model, tags in self._models.items() if closest_language(tag, tags)]

    def _explain(self, cause: str, able: list[str], start: int, passage: str) -> str:
        quote = passage if len(passage) <= _LONGEST_QUOTE else f"{passage[:_LONGEST_QUOTE]}…"
        return (
            f"The text is mostly in {cause}, as at character {self._offset + start}: {quote!r}. "
            f"The model speaks {', '.join(self._languages)}. {_suggest(able)}"
        )


def _suggest(models: Sequence[str]) -> str:
    return f"These models have it: {', '.join(models)}." if models else "No other model has it."


def _is_enough(opening: str) -> bool:
    words = count_words(opening)
    return words >= (_FEWEST_WORDS if _SENTENCE_END.search(opening) else _ENOUGH_WORDS)


def _passages(text: str) -> dict[int, str]:
    """A few passages from all through the text, by where each starts."""
    step = max(_PASSAGE_LENGTH, len(text) // _PASSAGES + 1)
    letters = (_LETTER.search(text, start, start + step) for start in range(0, len(text), step))
    starts = [letter.start() for letter in letters if letter]
    return {start: text[start : start + _PASSAGE_LENGTH].rstrip() for start in starts}
