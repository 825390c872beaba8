"""Putting Mandarin into one script, since Whisper writes either at random, or a mixture."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from opencc import OpenCC

from sonorant.engines.interface import Phrase
from sonorant.text.cedict import load_cedict

# A script in the tag comes before a region, so `zh-Hans-HK` is simplified.
_SIMPLIFIED = re.compile(r"\s*(?:zh|cmn)[-_](?:cn|sg|hans)", re.IGNORECASE)
_TRADITIONAL = re.compile(r"\s*(?:zh|cmn)[-_](?:tw|hk|mo|hant)", re.IGNORECASE)


def in_one_script(phrases: Sequence[Phrase], tags: Sequence[str], prompt: str) -> list[Phrase]:
    """In the script that a language tag names, or else in the prompt's, or else simplified."""
    convert = load_cedict().simplified
    if not any(map(_SIMPLIFIED.match, tags)):
        ending = prompt[-100:]
        if any(map(_TRADITIONAL.match, tags)) or convert(ending) != ending:
            convert = _to_traditional().convert
    return [_converted(phrase, convert) for phrase in phrases]


def _converted(phrase: Phrase, convert: Callable[[str], str]) -> Phrase:
    """A character's form may depend on its neighbours, so the words are converted together."""
    characters = iter(convert("".join(word.text for word in phrase.words)))
    words = tuple(
        replace(word, text="".join(next(characters, old) for old in word.text))
        for word in phrase.words
    )
    return replace(phrase, text=convert(phrase.text), words=words)


@cache
def _to_traditional() -> OpenCC:
    """With the forms that Taiwan uses, such as 裡 and 為. The plain `s2t` gives archaic ones."""
    return OpenCC("s2tw")
