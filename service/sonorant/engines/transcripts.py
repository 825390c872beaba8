"""Putting phrases together into a transcript, from one recording or from each of its channels."""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

import regex

from sonorant.engines.interface import Phrase, Transcript
from sonorant.text.characters import join_words

_SHORTEST_ECHO = 12
"""In letters. Two people may well say something shorter, such as a greeting, at the same time."""


def shifted(phrase: Phrase, seconds: float) -> Phrase:
    words = tuple(shifted(word, seconds) for word in phrase.words)
    start, end = (round(time + seconds, 3) for time in (phrase.start, phrase.end))
    return Phrase(phrase.text, start, end, words)


def joined(phrases: Iterable[Phrase]) -> str:
    return join_words(phrase.text for phrase in phrases)


def merged(channels: Sequence[Transcript], start: float = 0.0) -> Transcript:
    """The transcripts of `AudioFile.apart()` in order of time, counted from `AudioFile.start`."""
    phrases: list[Phrase] = []
    for channel in channels:
        phrases += [phrase for phrase in channel.phrases if not _is_echo(phrase, phrases)]
    phrases = [shifted(phrase, start) for phrase in sorted(phrases, key=lambda each: each.start)]
    longest = max(channels, key=lambda channel: len(channel.text))
    text = longest.text if len(channels) == 1 else joined(phrases)
    return Transcript(text, longest.language, tuple(phrases))


def _is_echo(phrase: Phrase, others: Sequence[Phrase]) -> bool:
    """Whether a louder channel has nearly the same words at the same time."""
    meanwhile = joined(
        each for each in others if each.start < phrase.end and phrase.start < each.end
    )
    own, other = (regex.sub(r"\W", "", text.casefold()) for text in (phrase.text, meanwhile))
    blocks = SequenceMatcher(None, own, other, autojunk=False).get_matching_blocks()
    shared = sum(block.size for block in blocks if block.size > 2)
    return len(own) >= _SHORTEST_ECHO and shared > 0.8 * len(own)
