"""When each word is spoken, from where the decoder looks in the audio as it writes the word.

A few of Whisper's cross-attention heads follow the speech through time. Dynamic time warping finds
one path through their attention, and pauses are then cut off the words' edges.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import regex
import torch
from numpy.typing import NDArray

from sonorant.audio.clip import Clip
from sonorant.engines.interface import Phrase
from sonorant.engines.stepping import Steps
from sonorant.engines.whisper.model import (
    PREFILL_TOKENS,
    SECONDS_PER_TIMESTAMP,
    Vocabulary,
    WhisperNetwork,
    WindowDecoder,
)

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_WORD = regex.compile(
    rf"""\s* (?: \p{{P}}+ \s* )?                     # opening quotes, and the dash of a dialogue
    (?: [{_UNSPACED}] [\p{{Po}}\p{{Pe}}\p{{Pf}}ー]*  # a Chinese or Japanese character
      | [^\s{_UNSPACED}]+ )                          # or all that there is up to a space
    (?: \s* \p{{P}}+ (?!\S) )*                       # punctuation that stands apart, as in French
    """,
    regex.VERBOSE,
)
_MARGIN_SECONDS = 1.0
"""How far past the end of its last phrase a window's words may go."""
_EARLY_FRAMES = 2
"""The attention moves on to a word this long before it is heard. A frame is 20 ms."""
_PAUSE_FRAMES = 8
"""Longer than the closure of a stop consonant."""
# A frame is quiet if it is far below the speech, or hardly above the background.
_BELOW_SPEECH_DB, _ABOVE_BACKGROUND_DB = 30, 6


def split_words(text: str) -> list[str]:
    """Each word with its punctuation and the space before it, so that they join to the text."""
    return _WORD.findall(text)


def with_word_times(
    phrases: Sequence[Phrase],
    language: str,
    clip: Clip,
    network: WhisperNetwork,
    decoder: WindowDecoder,
    vocabulary: Vocabulary,
) -> Steps[tuple[Phrase, ...]]:
    """The phrases of one window, with their `words`."""
    by_phrase = [split_words(f" {phrase.text}") for phrase in phrases]
    texts = [word for words in by_phrase for word in words]
    spellings = [vocabulary.tokens(word) for word in texts]
    opening = [vocabulary.start, *vocabulary.prompt(language), vocabulary.no_timestamps]
    tokens = [*opening, *(token for word in spellings for token in word)][: network.max_tokens]
    seconds = min(clip.seconds, phrases[-1].end + _MARGIN_SECONDS)
    frames = max(1, int(seconds / SECONDS_PER_TIMESTAMP))
    attention = yield from _attention(network, decoder.restarted(), tokens, frames)
    # A position attends to the token that it predicts, so the text's rows start one early.
    starts = np.minimum(token_starts(attention[len(opening) - 1 :]) + _EARLY_FRAMES, frames)
    words = _timed(texts, list(map(len, spellings)), starts, _is_sound(clip))
    return tuple(
        replace(phrase, words=tuple(islice(words, len(own))))
        for phrase, own in zip(phrases, by_phrase, strict=True)
    )


def _attention(
    network: WhisperNetwork, decoder: WindowDecoder, tokens: Sequence[int], frames: int
) -> Steps[NDArray[np.float32]]:
    """The alignment heads' attention, summed: [tokens, frames]."""
    pieces = []
    for start in range(0, len(tokens), PREFILL_TOKENS):
        yield []
        pieces.append(decoder.cross_attention_queries(*tokens[start : start + PREFILL_TOKENS]))
    queries = torch.cat(pieces, 1)
    total = np.zeros((len(tokens), frames), np.float32)
    for layer, head in network.alignment_heads:
        yield []
        total += decoder.cross_attention(queries, layer, head, frames).numpy()
    return total


def token_starts(attention: NDArray[np.float32]) -> NDArray[np.int64]:
    """The first frame of each token, on the path that collects the most attention.

    The tokens take the frames in order, and each takes at least one.
    """
    tokens, frames = attention.shape
    # Normalised by frame, or the few frames that every token looks at would decide the path.
    scores = attention / (np.linalg.norm(attention, axis=0) + 1e-12)
    totals = np.pad(scores, ((0, 0), (1, max(tokens - frames, 0)))).cumsum(axis=1)
    # best[f] is the highest score of the tokens so far, if they take exactly the first f frames.
    best = np.full(totals.shape[1], -np.inf)
    best[0] = 0
    by_start = []
    for total in totals:
        by_start.append(best - total)
        best = np.append(-np.inf, np.maximum.accumulate(by_start[-1])[:-1] + total[1:])
    starts = [len(best) - 1]
    for candidates in reversed(by_start):
        starts.append(int(candidates[: starts[-1]].argmax()))
    return np.array(starts[:0:-1])


def _timed(
    texts: Sequence[str],
    token_counts: Sequence[int],
    starts: NDArray[np.int64],
    is_sound: NDArray[np.bool_],
) -> Iterator[Phrase]:
    first = 0
    for text, count in zip(texts, token_counts, strict=True):
        # A closing mark is not spoken: its frames are the pause after the word.
        spoken = count - (count > 1 and unicodedata.category(text[-1]).startswith("P"))
        start, end = starts.take([first, first + spoken], mode="clip").tolist()
        first += count
        if len(sound := start + np.flatnonzero(is_sound[start:end])):
            runs = np.split(sound, np.flatnonzero(np.diff(sound) > _PAUSE_FRAMES) + 1)
            longest = max(runs, key=len)
            start, end = int(longest[0]), int(longest[-1]) + 1
        yield Phrase(text.strip(), start * SECONDS_PER_TIMESTAMP, end * SECONDS_PER_TIMESTAMP)


def _is_sound(clip: Clip) -> NDArray[np.bool_]:
    size = round(clip.sample_rate * SECONDS_PER_TIMESTAMP)
    frames = np.pad(clip.samples, (0, -len(clip.samples) % size)).reshape(-1, size)
    levels = 10 * np.log10(frames.var(axis=1) + 1e-12)
    background, speech = np.percentile(levels, [5, 95])
    return np.asarray(levels > max(speech - _BELOW_SPEECH_DB, background + _ABOVE_BACKGROUND_DB))


def fitted_to_words(phrases: Sequence[Phrase]) -> list[Phrase]:
    """Each phrase from its first word to its last. Words of two windows no longer overlap."""
    fitted, reached = [], 0.0
    for phrase in phrases:
        words = []
        for word in phrase.words:
            start, reached = max(word.start, reached), max(word.end, reached)
            words.append(Phrase(word.text, start, reached))
        fitted.append(Phrase(phrase.text, words[0].start, reached, tuple(words)))
    return fitted
