"""Putting Mandarin into one script, since Whisper writes either at random, or a mixture."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from sonorant.engines.interface import Phrase
from sonorant.text.cedict import entries, load_cedict

# A script in the tag comes before a region, so `zh-Hans-HK` is simplified.
_SIMPLIFIED = re.compile(r"\s*(?:zh|cmn)[-_](?:cn|sg|hans)", re.IGNORECASE)
_TRADITIONAL = re.compile(r"\s*(?:zh|cmn)[-_](?:tw|hk|mo|hant)", re.IGNORECASE)
_LONGEST_WORD = 6
_ALONE = {"里": "裡", "干": "幹", "准": "準", "丑": "醜"}
"""What these nearly always stand for outside a word. Names in the dictionary say otherwise."""


def in_one_script(phrases: Sequence[Phrase], tags: Sequence[str], prompt: str) -> list[Phrase]:
    """In the script that a language tag names, or else in the prompt's, or else simplified."""
    convert = load_cedict().simplified
    if not any(map(_SIMPLIFIED.match, tags)):
        ending = prompt[-100:]
        if any(map(_TRADITIONAL.match, tags)) or convert(ending) != ending:
            convert = traditional
    return [_converted(phrase, convert) for phrase in phrases]


def _converted(phrase: Phrase, convert: Callable[[str], str]) -> Phrase:
    """A character's form may depend on its neighbours, so the words are converted together."""
    characters = iter(convert("".join(word.text for word in phrase.words)))
    words = tuple(
        replace(word, text="".join(next(characters) for _ in word.text)) for word in phrase.words
    )
    return replace(phrase, text=convert(phrase.text), words=words)


def traditional(text: str) -> str:
    """Character for character. Those that are traditional already are kept.

    One simplified character may stand for several, as 发 does in 頭髮 and 出發, so whole words are
    looked up.
    """
    simple, spellings = load_cedict().simplified(text), _traditional_spellings()
    converted = "".join(spellings.get(word, word) for word in _longest_words(simple, spellings))
    return "".join(
        new if old == plain else old
        for old, plain, new in zip(text, simple, converted, strict=True)
    )


def _longest_words(text: str, known: dict[str, str]) -> Iterator[str]:
    start = 0
    while start < len(text):
        candidates = (text[start : start + length] for length in range(_LONGEST_WORD, 1, -1))
        word = next((each for each in candidates if each in known), text[start])
        yield word
        start += len(word)


@cache
def _traditional_spellings() -> dict[str, str]:
    """Of each simplified word and character. Among variants, that with the commonest characters."""
    variants: defaultdict[str, list[str]] = defaultdict(list)
    counts: Counter[tuple[str, str]] = Counter()
    for written, simple, _, _ in entries():
        variants[simple].append(written)
        counts.update(zip(simple, written, strict=True))

    def commonest(simple: str) -> str:
        return max(
            variants[simple],
            key=lambda written: sum(counts[pair] for pair in zip(simple, written, strict=True)),
        )

    return {simple: commonest(simple) for simple in variants} | _ALONE
