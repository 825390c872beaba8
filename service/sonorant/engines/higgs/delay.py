"""The delay pattern: code k of frame f is in row f + 1 + k, with markers all around the codes."""

from collections.abc import Sequence

import torch
from torch import Tensor

CODEBOOKS = 8
CODES = 1024
BEGIN, END = CODES, CODES + 1
CHOICES = CODES + 2


def delayed(frames: Tensor) -> Tensor:
    """From [frames, CODEBOOKS] to rows, of which the first is all BEGIN and the last all END."""
    rows = torch.full((len(frames) + CODEBOOKS + 1, CODEBOOKS), END)
    for book in range(CODEBOOKS):
        rows[: book + 1, book] = BEGIN
        rows[book + 1 : book + 1 + len(frames), book] = frames[:, book]
    return rows


def undelayed(rows: Sequence[Sequence[int]], start: int, stop: int) -> Tensor:
    """Frames `start` to `stop`. As in the publisher's code, a stray BEGIN becomes the last code."""
    frames = [
        [rows[frame + 1 + book][book] for book in range(CODEBOOKS)] for frame in range(start, stop)
    ]
    return torch.tensor(frames, dtype=torch.long).view(-1, CODEBOOKS).clamp(max=CODES - 1)
