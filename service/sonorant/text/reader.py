"""From tokens to words as they are spoken."""

from dataclasses import dataclass

import regex

from sonorant.text.characters import count_han
from sonorant.text.normalise import needs_context, read_aloud
from sonorant.text.segment import Word
from sonorant.text.sentences import ends_sentence
from sonorant.text.source import Source
from sonorant.text.tokens import Token, Tokens

_TOKENS_AHEAD = 4
_CHARACTERS_BEHIND = 32
_LAST_STOP = regex.compile(r"(?r)(?<!\.)\.")


@dataclass(frozen=True)
class Reading:
    word: Word
    spaced: bool
    ends_sentence: bool


class Reader:
    def __init__(self, source: Source, tokens: Tokens, *, normalize: bool) -> None:
        self._source = source
        self._tokens = tokens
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
        ends = not first.pronunciation and ends_sentence(self._tokens, count - 1)
        taken = self._tokens.take(count)
        if self._normalize and not first.pronunciation:
            spoken = _settle_stop(spoken, taken[-1], ends)
        self._behind += "".join(token.with_space for token in taken)
        self._behind = self._behind[-_CHARACTERS_BEHIND:]
        written = self._source.slice(first.start, taken[-1].end)
        return Reading(Word(spoken, written, first.start, phonemes), first.spaced, ends)

    def _normalise(self, language: str) -> tuple[str, int]:
        first, *ahead = self._window()
        behind = self._behind + " " * first.spaced
        pieces = [first.text, *(token.with_space for token in ahead)]
        # A number that touches Chinese characters is Chinese, whatever the sentence around it.
        if count_han(behind[-1:] + "".join(pieces[1:2])[:1]):
            language = "zh"
        return read_aloud(behind, pieces, language)

    def _window(self) -> list[Token]:
        window = [self._tokens.peek()]
        if needs_context(window[0].text):
            while len(window) <= _TOKENS_AHEAD and not ends_sentence(self._tokens, len(window) - 1):
                token = self._tokens.peek(len(window))
                if token.kind != "word" or token.pronunciation:
                    break
                window.append(token)
        return window


def _settle_stop(spoken: str, token: Token, ends: bool) -> str:
    """Leave a full stop only where the sentence ends: a voice falls at every one."""
    if token.kind == "label":
        return spoken.rstrip(".)") + ("." if ends else ",")
    if not token.text.endswith("."):
        return spoken
    if ends:
        return spoken if spoken.endswith((".", "。", "…")) else f"{spoken}."
    return spoken[:-1] if _LAST_STOP.match(spoken) else spoken
