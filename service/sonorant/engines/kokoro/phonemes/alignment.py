"""Find where each word ends in the sounds of a clause.

espeak joins some words ("of the") and splits others ("42"), and does not say which. The sounds of
the words read one by one are close to those of the clause, so an edit alignment finds the ends.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from sonorant.engines.kokoro.phonemes.espeak import GAP, sounds_of
from sonorant.engines.kokoro.phonemes.symbols import STRESSES, VOWELS

_SKIP = 2
"""The cost of a sound that is on one side only. A change costs 1, or 3 across kinds of sound."""
_LONGEST_CLAUSE = 400
"""In sounds. espeak drops the end of a clause that overflows its buffers."""


def sounds_by_word(texts: Sequence[str], voice: str) -> list[list[str]]:
    """The sounds that each text has when they are all read as one clause."""
    return _in_context(texts, [sounds_of(text, voice) for text in texts], voice)


def _in_context(texts: Sequence[str], alone: list[list[str]], voice: str) -> list[list[str]]:
    if len(texts) == 1:
        return alone
    if sum(len(word) + 1 for word in alone) > _LONGEST_CLAUSE:
        half = len(texts) // 2
        first = _in_context(texts[:half], alone[:half], voice)
        return first + _in_context(texts[half:], alone[half:], voice)
    parts = _split_like(sounds_of(" ".join(texts), voice), alone)
    # A word that the clause swallowed is still spoken.
    return [part or word for part, word in zip(parts, alone, strict=True)]


def _split_like(clause: Sequence[str], words: Sequence[Sequence[str]]) -> list[list[str]]:
    """Cut the clause into one part for each of the words. Only gaps are left out."""
    expected = [sound for word in words for sound in (*word, GAP)]
    heard = [*clause, GAP]
    reached = _trace(_changes(expected, heard))
    ends = [reached[end] for end in accumulate(len(word) + 1 for word in words)]
    return [_trim(heard[start:end]) for start, end in pairwise([0, *ends[:-1], len(heard)])]


def _changes(expected: list[str], heard: list[str]) -> NDArray[np.int64]:
    """The cost of hearing each expected sound (row) as each heard one (column)."""
    ours, theirs = _describe(expected), _describe(heard)
    differs = ours[:, None, 0] != theirs[None, :, 0]
    kinds_apart = np.abs(ours[:, None, 1] - theirs[None, :, 1])
    costs: NDArray[np.int64] = differs + 2 * kinds_apart
    return costs


def _describe(sounds: list[str]) -> NDArray[np.int64]:
    """Each sound's first letter and its kind, with gaps too far off to stand for a sound."""
    letters = [sound.lstrip(STRESSES)[:1] or sound[0] for sound in sounds]
    return np.array([(ord(c), 9 if c == GAP else c in VOWELS) for c in letters], np.int64)


def _trace(changes: NDArray[np.int64]) -> list[int]:
    """For each count of expected sounds, how many heard ones the cheapest alignment has used."""
    # Scoring what a pairing saves over skipping both sounds makes each row a running maximum.
    savings = 2 * _SKIP - changes
    rows, columns = savings.shape
    best = np.zeros((rows + 1, columns + 1), np.int64)
    for above, current, saving in zip(best, best[1:], savings, strict=False):
        np.maximum.accumulate(np.maximum(above[1:], above[:-1] + saving), out=current[1:])

    reached = [0] * (rows + 1)
    column = columns
    for row in range(rows, 0, -1):
        # Where a gap goes unheard, a linking sound ("there-r-are") stays with the earlier word.
        reached[row] = column
        if best[row, column] != best[row - 1, column]:
            while best[row, column] == best[row, column - 1]:
                column -= 1
            reached[row] = column
            column -= 1
    return reached


def _trim(sounds: list[str]) -> list[str]:
    spoken = [index for index, sound in enumerate(sounds) if sound != GAP]
    return sounds[spoken[0] : spoken[-1] + 1] if spoken else []
