"""Earliest deadline first: the next job is the one whose audio would run out soonest.

There are no threads, clocks or models here, so the policy is tested on a simulated clock.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sonorant.scheduling.task import Task

HEADROOM = 1.5
"""Seconds of audio that every stream may get ahead before a job that makes no audio is stepped.

It covers that step, and the steps in which a stream works on a new segment and has no audio yet.
"""

OPENING = 1.0
"""Seconds of audio that a new stream makes before it gives way to a newer one.

Its first block is short, and would run out while each of a burst of requests made its own.
"""

BACKGROUND_WAIT = 0.5
"""Seconds after which background work takes a step, if no stream could run dry for it.

So it ends even on a server that is never idle, and takes under a quarter of that server's time.
"""


class Deadline:
    """When a client that plays a job's audio as it arrives will have none left to play.

    A job that is not `audible` is treated as a stream that is always `HEADROOM` ahead.
    """

    def __init__(self, now: float, *, audible: bool) -> None:
        self._audible = audible
        self.dry_at = now if audible else now + HEADROOM
        self.last_step_at = now
        self._arrived = now
        self._audio_made = 0.0
        self._opening = audible

    @property
    def due(self) -> float:
        """What jobs are ranked by. A stream keeps its first deadline through its `OPENING`."""
        return self._arrived if self._opening else self.dry_at

    @property
    def playing(self) -> bool:
        return self._audio_made > 0

    def stepped(self, now: float, audio_seconds: float) -> None:
        self.last_step_at = now
        if not self._audible:
            # A stream with less than this buffered goes first, and one with more goes after.
            self.dry_at = now + HEADROOM
        elif audio_seconds:
            ran_dry = self.playing and now > self.dry_at
            self._audio_made += audio_seconds
            if ran_dry or self._audio_made >= OPENING:
                self._opening = False
            self.dry_at = max(self.dry_at, now) + audio_seconds

    def resumed(self, now: float) -> None:
        """Time spent waiting for text or for a slow reader earns no priority."""
        self.dry_at = max(self.dry_at, now)
        self._arrived = now


def next_batch(jobs: Iterable["Task"], now: float) -> list["Task"]:
    """The most urgent job and those that can join it. Ties go to the job that came first."""
    runnable = [job for job in jobs if job.runnable]
    urgent = [job for job in runnable if not job.background]
    background = [job for job in runnable if job.background]
    chosen = background if _is_background_turn(urgent, background, now) else urgent
    ranked = sorted(chosen, key=lambda job: job.deadline.due)
    if not ranked:
        return []
    first = ranked[0]
    return [job for job in ranked if job.batch_group == first.batch_group][: first.max_batch]


def _is_background_turn(urgent: list["Task"], background: list["Task"], now: float) -> bool:
    if not urgent or not background:
        return not urgent
    if any(now - job.deadline.last_step_at < BACKGROUND_WAIT for job in background):
        return False
    # Each stream needs its own headroom, after that of all the streams that are more urgent.
    buffered = sorted(job.deadline.dry_at - now for job in urgent if job.deadline.playing)
    return all(seconds >= place * HEADROOM for place, seconds in enumerate(buffered, start=1))
