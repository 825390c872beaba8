"""What the model is shown of the speech so far, so that a long text keeps one voice."""

import torch
from torch import Tensor

USUAL_WINDOW = 4096
"""The positions that the publisher's server uses."""
LEAST_ROOM = 2048
"""Beyond a long voice prompt."""
REPLY_ROOM = 1024
ANCHOR_ROWS = 160
"""This much of the opening turns is kept for good: about five seconds and their text."""


class History:
    """The voice, the opening turns, and the latest turns.

    Dropping a turn moves all that follow it, and they must be read again. So turns pile up until
    the window is full, and then all but the last go at once.
    """

    def __init__(self, voice: Tensor, model_window: int) -> None:
        self._voice = voice
        self._window = min(model_window, max(USUAL_WINDOW, len(voice) + LEAST_ROOM))
        self._anchor: list[Tensor] = []
        self._recent: list[Tensor] = []

    def add(self, turn: Tensor) -> None:
        anchored = self._recent or sum(map(len, self._anchor)) >= ANCHOR_ROWS
        (self._recent if anchored else self._anchor).append(turn)

    def prompt_for(self, request: Tensor) -> Tensor:
        room = self._window - len(self._voice) - len(request) - min(REPLY_ROOM, self._window // 4)
        if self._length() > room:
            self._recent = self._recent[-1:]
        while self._length() > room and self._length():
            (self._recent or self._anchor).pop()
        return torch.cat([self._voice, *self._anchor, *self._recent, request])

    def _length(self) -> int:
        return sum(map(len, self._anchor + self._recent))
