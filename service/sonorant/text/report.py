"""Warnings: what the speech of a text leaves out or changes, known before any of it is read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import regex

from sonorant.text import latin
from sonorant.text.characters import decode_entities, has_speech
from sonorant.text.languages import foreign_language
from sonorant.text.lexicon import Lexicon
from sonorant.text.strays import Alphabet
from sonorant.text.tokens import Token, TokenQueue

_SENTENCES = {
    "skipped": "The speech leaves out words that the model cannot say: {}.",
    "transliterated": "Words that the model cannot read are respelt in Latin letters: {}.",
    "foreign": "Passages in a language that the model lacks will be mispronounced: {}.",
    "ignored": "The model does not follow this markup: {}.",
    "held": "Text after this tag is silent until the tag is closed or the text ends: {}.",
}
_MOST_WARNINGS, _MOST_QUOTES, _LONGEST_QUOTE = 16, 3, 40
_NO_MORE = "This text has too many warnings, and no more will be given."
_MOST_PASSAGES = 200
"""How many doubtful passages one look judges, since each takes up to half a millisecond."""
_LONGEST_PASSAGE = 1000
_PASSAGE_END = regex.compile(r"[.!?]\S{0,2}\s|[。！？\n]")
_LAST_PASSAGE_END = regex.compile(_PASSAGE_END.pattern, regex.REVERSE)


@dataclass
class Report:
    """One text's warnings. They come from a quick look at the text, made when they are asked for.

    Each look adds at most one sentence of each kind, and nothing is reported twice.
    """

    _alphabet: Alphabet
    _languages: Sequence[str]
    _follows: Collection[str]
    _lexicon: Lexicon | None

    def __post_init__(self) -> None:
        self._prose: list[str] = []
        self._native_words: set[str] = set()
        self._seen: set[str] = set()
        self._new: dict[str, list[str]] = {kind: [] for kind in _SENTENCES}
        self._warnings: list[str] = []

    @property
    def warnings(self) -> Sequence[str]:
        text = "".join(self._prose)
        last = _LAST_PASSAGE_END.search(text)
        end = last.end() if last else 0
        end = len(text) if len(text) - end > _LONGEST_PASSAGE else end
        self._prose = [text[end:]]
        self._look_over(decode_entities(text[:end]))
        for kind, quotes in self._new.items():
            if quotes and len(self._warnings) < _MOST_WARNINGS:
                rest = f" and {len(quotes) - _MOST_QUOTES} more" * (len(quotes) > _MOST_QUOTES)
                sentence = _SENTENCES[kind].format(", ".join(quotes[:_MOST_QUOTES]) + rest)
                is_last = len(self._warnings) == _MOST_WARNINGS - 1
                self._warnings.append(_NO_MORE if is_last else sentence)
            quotes.clear()
        return tuple(self._warnings)

    def add_prose(self, text: str) -> None:
        self._prose.append(text)

    def add_markup(self, token: Token, written: str) -> None:
        """Note a token that markup gave, if the model will not act on it."""
        if token.stray:
            self.add(token.stray, written)
        elif lacking := [need for need in token.needs if need not in self._follows]:
            self.add("ignored", written if has_speech(written) else lacking[0])

    def add(self, kind: str, written: str, note: str = "") -> None:
        text = " ".join(written[: 2 * _LONGEST_QUOTE].split())
        # `repr` escapes control characters, which a header or a terminal would act on.
        quote = repr(text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}...") + note
        if quote not in self._seen:
            self._seen.add(quote)
            self._new[kind].append(quote)

    def _look_over(self, text: str) -> None:
        for word, stray in self._alphabet.find_strays(text).items():
            if not self._is_in_lexicon(word):
                self.add(stray, word)
        judged = 0
        for passage in _PASSAGE_END.split(text):
            if judged < _MOST_PASSAGES and self._is_doubtful(passage):
                judged += 1
                if tag := foreign_language(passage[:_LONGEST_PASSAGE], self._languages):
                    self.add("foreign", passage.strip(), f" ({latin.NAMES[tag]})")

    def _is_doubtful(self, passage: str) -> bool:
        """Whether it has a few words, and none that is plainly in one of the model's languages."""
        words = passage.split()
        if len(words) < 3 or not self._native_words.isdisjoint(words):
            return False
        words = [word for word in words if word.islower() and latin.WORD.fullmatch(word)]
        for word in words[: latin.MOST_WORDS]:
            if latin.is_plainly_in(word, self._languages):
                self._native_words.add(word)
                return False
        return bool(words)

    def _is_in_lexicon(self, word: str) -> bool:
        tokens = TokenQueue(lambda: [Token(word, 0), Token("", 0, "flush")])
        return bool(self._lexicon and self._lexicon.apply(tokens)[0].override)
