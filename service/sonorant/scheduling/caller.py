"""Cancellation, priority and progress, as one object that goes wherever a request's work goes."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import TypeVar

from sonorant.errors import Unavailable

T = TypeVar("T")

CANCELLED = "the request was cancelled"
POLL_SECONDS = 0.05


class Priority(IntEnum):
    STREAM = 0
    """Speech that is played as it is made."""
    BRIEF = 1
    """Work that holds up a conversation: a voice, a reading, a short reply or a short clip."""
    BULK = 2
    """Long files, long transcriptions and chat."""
    BACKGROUND = 3
    """Refinement, and preparing voices ahead."""


@dataclass(frozen=True)
class Caller:
    """Whoever waits for some work. Its two questions are asked again and again while it runs."""

    gone: Callable[[], bool] = lambda: False
    """Whether the work is no longer wanted, as when a client hangs up. Asked by the waiter."""
    background: Callable[[], bool] = lambda: False
    """Whether the work should give way to all that is not. Asked by the scheduler."""
    progress: Callable[[float], None] = lambda fraction: None
    """Told how much of a refinement is done, from 0 to 1, on the waiter's thread."""
    name: str = ""
    """Its key's name, or else its address. Callers with different names share the server fairly."""

    def priority(self, of_the_work: Priority) -> Priority:
        return Priority.BACKGROUND if self.background() else of_the_work

    def wait(self, poll: Callable[[float], T | None]) -> T:
        """Repeat `poll(timeout)` until its answer is true, or raise once the caller has gone.

        A hang-up wakes no thread, so this is the one place that has to look for it.
        """
        while not self.gone():
            if answer := poll(POLL_SECONDS):
                return answer
        raise Unavailable(CANCELLED)


FOREGROUND = Caller()
"""A caller who never leaves, such as the command line."""
BACKGROUND = Caller(background=lambda: True)
"""The server itself, working ahead."""
