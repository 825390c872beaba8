"""Stray words, which a model cannot read as written: each is transliterated or skipped."""

from collections.abc import Sequence
from dataclasses import replace

import regex
from anyascii import anyascii

from sonorant.text.characters import has_speech
from sonorant.text.languages import scripts_of
from sonorant.text.segment import Stray
from sonorant.text.tokens import Token, TokenQueue

_LOOKALIKES = str.maketrans(
    "аеорсухіјѕԁһАВЕКМНОРСТХІЈЅοΑΒΕΖΗΙΚΜΝΟΡΤΥΧ", "aeopcyxijsdhABEKMHOPCTXIJSoABEZHIKMNOPTYX"
)
_LOOKALIKE = regex.compile(f"[{''.join(map(chr, _LOOKALIKES))}]")
_CASED_WORD = regex.compile(r"[\p{Ll}\p{Lu}]+")
_LATIN = regex.compile(r"\p{Latin}+")
_HIRAGANA = regex.compile(r"\p{Hiragana}")
_MOST_SYLLABLES = 12


class Alphabet:
    """The letters of a model's languages, and the stage of the segmenter that replaces others."""

    def __init__(self, languages: Sequence[str]) -> None:
        scripts = ["Latin", "Common", "Inherited"]
        scripts += [script for tag in languages for script in scripts_of(tag)]
        known = "".join(rf"\p{{Script={script}}}" for script in scripts)
        # One or two plain Greek letters are symbols, as in 5 μs or Δθ. No dictionary has the
        # Chinese characters beyond U+20000.
        self.foreign = regex.compile(
            rf"""[Α-Ωα-ωϑϕϵ\u2126]{{1,2}}+ (?![\p{{Script=Greek}}\p{{M}}]) (*SKIP)(*FAIL)
               | (?: [[\p{{L}}--[{known}]]\U00020000-\U0003ffff] [\p{{M}}ー]* )+""",
            regex.V1 | regex.VERBOSE,
        )

    def apply(self, tokens: TokenQueue) -> list[Token]:
        """Take the next token, and write it in Latin letters if the model cannot read it."""
        first = tokens.peek()
        is_plain = first.kind == "word" and not (first.override or first.stray)
        if not (is_plain and self._may_be_stray(first.text)):
            return tokens.take()
        count = self._count_syllables(tokens)
        taken = tokens.take(count)
        written = "".join(token.text for token in taken)
        text = _CASED_WORD.sub(lambda word: _fix_lookalikes(word[0]), written)
        text = self.foreign.sub(lambda word: _transliterate(word[0]), text)
        if text == written:
            return taken
        token = replace(first, text=written, length=taken[-1].end - first.start, stray="skipped")
        return [replace(token, text=text, stray="transliterated") if has_speech(text) else token]

    def find_strays(self, text: str) -> dict[str, Stray]:
        """The words of a long text that `apply` will replace, found without making tokens."""
        if not self._may_be_stray(text):
            return {}
        cased = dict.fromkeys(_CASED_WORD.findall(text) if _LOOKALIKE.search(text) else ())
        mixed = [word for word in cased if not word.isascii() and _fix_lookalikes(word) != word]
        inside = {part for word in mixed for part in self.foreign.findall(word)}
        words = dict.fromkeys(word for word in self.foreign.findall(text) if word not in inside)
        return {w: "transliterated" if _transliterate(w) else "skipped" for w in (*words, *mixed)}

    def _may_be_stray(self, text: str) -> bool:
        return not text.isascii() and bool(self.foreign.search(text) or _LOOKALIKE.search(text))

    def _count_syllables(self, tokens: TokenQueue) -> int:
        """Each hiragana is a token, and a run of them that is stray makes one word."""
        for index in range(_MOST_SYLLABLES):
            token = tokens.peek(index)
            joins = not (index and token.spaced) and not token.override
            if not (joins and _HIRAGANA.match(token.text) and self.foreign.match(token.text)):
                return max(index, 1)
        return _MOST_SYLLABLES


def _fix_lookalikes(word: str) -> str:
    """A Latin word may hold a Cyrillic or Greek letter that only looks like one of its own."""
    fixed = word.translate(_LOOKALIKES)
    return fixed if _LATIN.search(word) and _LATIN.fullmatch(fixed) else word


def _transliterate(word: str) -> str:
    """Nothing if it has no vowel, as with most of Arabic and Hebrew: it would only be spelt."""
    latin = "".join(filter(str.isalpha, anyascii(word))).lower()
    if not any(vowel in latin for vowel in "aeiouy"):
        return ""
    return latin.capitalize() if word[0].isupper() else latin
