"""From tokens to words as they are spoken."""

from dataclasses import dataclass

import regex

from sonorant.text.characters import count_han, count_kana
from sonorant.text.normalise import keeps_stops, needs_context, read_aloud
from sonorant.text.segment import Word
from sonorant.text.sentences import SentenceEnds
from sonorant.text.source import Source
from sonorant.text.tokens import Token, Tokens

_TOKENS_AHEAD = 4
_CHARACTERS_BEHIND = 32
_LAST_STOP = regex.compile(r"(?r)(?<!\.)\.")
_AMONG_WORDS = {
    "ko": regex.compile(r"(?<=\p{Hangul}\P{L}*)\P{L}*+\p{Hangul}|[^\p{L} ]*+\p{Hangul}"),
    "ru": regex.compile(r"(?<=\p{Cyrillic}\P{L}*)\P{L}*+\p{Cyrillic}"),
    "ar": regex.compile(r"(?<=(?=\p{L})\p{Arabic}\P{L}*)\P{L}*+\p{Arabic}"),
}


@dataclass(frozen=True)
class Reading:
    word: Word
    spaced: bool
    ends_sentence: bool


class Reader:
    def __init__(
        self, source: Source, tokens: Tokens, ends: SentenceEnds, *, normalize: bool
    ) -> None:
        self._source = source
        self._tokens = tokens
        self._ends = ends
        self._normalize = normalize
        self._behind = ""

    def forget_context(self) -> None:
        self._behind = ""

    def read(self, language: str) -> Reading:
        """Take the next token, and those after it that are read with it, as in `5 km`."""
        first = self._tokens.peek()
        spoken, count, phonemes = first.text, 1, None
        if first.pronunciation:
            spoken = first.pronunciation.respelling or " ".join(first.text.split())
            phonemes = first.pronunciation.phonemes
        elif self._normalize:
            spoken, count = self._normalise(language)
        ends = not first.pronunciation and self._ends.at(count - 1, self._behind)
        taken = self._tokens.take(count)
        if self._normalize and not first.pronunciation:
            spoken = _settle_stop(spoken, taken[-1], ends, language)
        self._behind += "".join(token.with_space for token in taken)
        self._behind = self._behind[-_CHARACTERS_BEHIND:]
        written = self._source.slice(first.start, taken[-1].end)
        return Reading(Word(spoken, written, first.start, phonemes), first.spaced, ends)

    def _normalise(self, language: str) -> tuple[str, int]:
        first, *ahead = self._window()
        behind = self._behind + " " * first.spaced
        pieces = [first.text, *(token.with_space for token in ahead)]
        return read_aloud(behind, pieces, _language_in_place(behind, pieces, language))

    def _window(self) -> list[Token]:
        window = [self._tokens.peek()]
        if needs_context(window[0].text):
            for index in range(_TOKENS_AHEAD):
                if self._ends.at(index, self._behind):
                    break
                token = self._tokens.peek(index + 1)
                if token.kind != "word" or token.pronunciation:
                    break
                window.append(token)
        return window


def _language_in_place(behind: str, pieces: list[str], language: str) -> str:
    """A number inside a phrase in another script belongs to that phrase, not to the sentence."""
    text = behind + "".join(pieces)
    if text.isascii() or language in ("ja", "ko"):
        return language
    touching = behind[-1:] + "".join(pieces[1:2])[:1]
    if count_han(touching) or count_kana(touching):
        return "ja" if count_kana(text) else "zh"
    among = (tag for tag, words in _AMONG_WORDS.items() if words.match(text, len(behind)))
    return next(among, language)


def _settle_stop(spoken: str, token: Token, ends: bool, language: str) -> str:
    """Leave a full stop only where the sentence ends: a voice falls at every one."""
    if token.kind == "label":
        return spoken.rstrip(".)") + ("." if ends else ",")
    if not token.text.endswith("."):
        return spoken
    if ends:
        return spoken if spoken.endswith((".", "。", "…")) else f"{spoken}."
    return spoken[:-1] if _LAST_STOP.match(spoken) and not keeps_stops(language) else spoken
