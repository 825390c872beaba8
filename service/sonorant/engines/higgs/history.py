"""What the model is shown of the speech so far, so that a long text keeps its voices."""

from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor

ANCHOR_ROWS = 160
"""This much of each speaker's first turns is kept for good: about five seconds and their text."""
MOST_ANCHOR_ROWS = 2048
RECENT_ROWS = 1024


@dataclass(frozen=True, eq=False)
class _Turn:
    rows: Tensor
    is_anchor: bool


class History:
    """Each speaker's first turns, and the latest turns, in the order in which they were said.

    Dropping a turn moves all that follow it, and they must be read again. So recent turns pile up
    to a limit, and then all but the last go at once.
    """

    def __init__(self) -> None:
        self._turns: list[_Turn] = []
        self._anchored: Counter[int] = Counter()

    def add(self, speaker: int, rows: Tensor) -> None:
        fits = self._anchored.total() + len(rows) <= MOST_ANCHOR_ROWS
        is_anchor = fits and self._anchored[speaker] < ANCHOR_ROWS
        if is_anchor:
            self._anchored[speaker] += len(rows)
        elif sum(len(t.rows) for t in self._turns if not t.is_anchor) + len(rows) > RECENT_ROWS:
            self._turns = [turn for turn in self._turns if turn.is_anchor]
        self._turns.append(_Turn(rows, is_anchor))

    def between(self, opening: Tensor, request: Tensor) -> Tensor:
        return torch.cat([opening, *(turn.rows for turn in self._turns), request])
