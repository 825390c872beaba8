"""Find where each word ends in the sounds of a clause.

espeak joins some words ("of the") and splits others ("42"), and does not say which. The sounds of
the words read one by one are close to those of the clause, so an edit alignment finds the ends.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from sonorant.engines.kokoro.phonemes.espeak import GAP
from sonorant.engines.kokoro.phonemes.symbols import STRESSES, VOWELS

_SKIP = 2
"""The cost of a sound that is on one side only. A change costs 1, or 3 across kinds of sound."""


def split_like(clause: Sequence[str], words: Sequence[Sequence[str]]) -> list[list[str]]:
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
        while column and best[row, column] == best[row, column - 1]:
            column -= 1
        reached[row] = column
        if best[row, column] != best[row - 1, column]:
            column -= 1
    return reached


def _trim(sounds: list[str]) -> list[str]:
    spoken = [index for index, sound in enumerate(sounds) if sound != GAP]
    return sounds[spoken[0] : spoken[-1] + 1] if spoken else []
