"""When each word is spoken, from where the decoder looks in the audio as it writes the word.

A few of Whisper's cross-attention heads follow the speech through time. Dynamic time warping finds
one path through their attention, and pauses are then cut off the words' edges.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import regex
import torch
from numpy.typing import NDArray

from sonorant.engines.interface import Phrase
from sonorant.engines.stepping import Steps
from sonorant.engines.whisper.model import WindowDecoder
from sonorant.engines.whisper.vocabulary import SECONDS_PER_TIMESTAMP, Vocabulary
from sonorant.engines.whisper.windows import AudioWindow

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_WORD = regex.compile(
    rf"""\s* (?: \p{{P}}+ \s* )?                     # opening quotes, and the dash of a dialogue
    (?: [{_UNSPACED}] [\p{{Po}}\p{{Pe}}\p{{Pf}}ー]*  # a Chinese or Japanese character
      | [^\s{_UNSPACED}]+ )                          # or all that there is up to a space
    (?: \s* \p{{P}}+ (?!\S) )*                       # punctuation that stands apart, as in French
    """,
    regex.VERBOSE,
)
_EARLY_FRAMES = 2
"""The attention moves on to a word this long before it is heard. A frame is 20 ms."""


def split_words(text: str) -> list[str]:
    """Each word with its punctuation and the space before it, so that they join to the text."""
    return _WORD.findall(text)


def with_word_times(
    phrases: Sequence[Phrase],
    language: str,
    window: AudioWindow,
    decoder: WindowDecoder,
    vocabulary: Vocabulary,
) -> Steps[list[Phrase]]:
    """The phrases of one window, with their `words`."""
    by_phrase = [split_words(f" {phrase.text}") for phrase in phrases]
    texts = [word for words in by_phrase for word in words]
    spellings = [vocabulary.tokens(word) for word in texts]
    opening = [vocabulary.start, *vocabulary.prompt(language), vocabulary.no_timestamps]
    tokens = [*opening, *chain.from_iterable(spellings)][: decoder.network.max_tokens]
    frames = max(1, int(window.seconds / SECONDS_PER_TIMESTAMP))
    total = torch.zeros(len(tokens), frames)
    aligner = WindowDecoder(decoder.network, decoder.audio, decoder.bias, alignment=total)
    yield from aligner.logits_after(tokens)
    attention = total.numpy()
    # A position attends to the token that it predicts, so the text's rows start one early.
    starts = np.minimum(token_starts(attention[len(opening) - 1 :]) + _EARLY_FRAMES, frames)
    words = _timed(texts, list(map(len, spellings)), starts, window)
    return [
        replace(phrase, words=tuple(islice(words, len(own))))
        for phrase, own in zip(phrases, by_phrase, strict=True)
    ]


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
    window: AudioWindow,
) -> Iterator[Phrase]:
    first = 0
    for text, count in zip(texts, token_counts, strict=True):
        # A closing mark is not spoken: its frames are the pause after the word.
        spoken = count - (count > 1 and unicodedata.category(text[-1]).startswith("P"))
        start, end = starts.take([first, first + spoken], mode="clip") * SECONDS_PER_TIMESTAMP
        first += count
        spans = window.part(start, end).speech or [(0.0, end - start)]
        onset, offset = max(spans, key=lambda span: span[1] - span[0])
        yield Phrase(text.strip(), float(start + onset), float(start + offset))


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
