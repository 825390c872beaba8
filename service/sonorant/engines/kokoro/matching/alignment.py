"""Aligning two readings of one text by dynamic time warping."""

import numpy as np
import torch
from torch import Tensor

STALL = 0.15
"""The cost of each step in which only one of the readings moves on."""


def align(first: Tensor, second: Tensor, *, whole: bool) -> tuple[Tensor, Tensor]:
    """The rows of each that the cheapest path pairs, given features of unit length.

    Unless `whole`, the first reading may stop before the second does.
    """
    cost = (1 - first @ second.T).double().numpy()
    sideways = np.cumsum(cost + STALL, axis=1)
    total = np.full((len(first) + 1, len(second) + 1), np.inf)
    total[0, 0] = 0
    for row in range(len(first)):
        entering = cost[row] + np.minimum(total[row, :-1], total[row, 1:] + STALL)
        # A running minimum does all of a row's sideways steps at once.
        total[row + 1, 1:] = np.minimum.accumulate(entering - sideways[row]) + sideways[row]
    path = []
    row, column = len(first), len(second)
    if not whole:
        column = 1 + int(np.argmin(total[row, 1:] / (row + np.arange(1, column + 1))))
    while row and column:
        path.append((row - 1, column - 1))
        _, row, column = min(
            (total[row - 1, column - 1], row - 1, column - 1),
            (total[row - 1, column] + STALL, row - 1, column),
            (total[row, column - 1] + STALL, row, column - 1),
        )
    rows, columns = torch.tensor(path[::-1]).T
    return rows, columns
