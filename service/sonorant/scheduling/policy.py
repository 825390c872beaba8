"""Whose step is next: admission for newcomers, and earliest deadline first among listeners.

There are no threads, clocks or models here, so the policy is tested on a simulated clock.
"""

import math
from collections.abc import Sequence

from sonorant.scheduling.capacity import Capacity, Demand
from sonorant.scheduling.task import Task

STEP_ALLOWANCE = 1.0
"""The slack, in seconds, that listeners must have before the worker takes a step of other work."""

RESERVE = 3.0
"""The slack that work in bulk leaves unused, so that a newcomer finds room at once."""

PATIENCE = 0.5
"""Seconds after which other work is owed a step, so that it ends on a server that is never idle."""

OVERTAKING_RATIO = 4.0
"""Speech may go ahead of other speech that is this many times as long."""


class Scheduler:
    """Chooses each step, in this order of importance:

    1. A listener who has been admitted never runs dry for anyone else's sake.
    2. Other work gets a step every `PATIENCE`, when the listeners can spare one.
    3. Newcomers are admitted in order, as soon as there is room.
    4. What time is left goes to other work, and last of all to background work.
    """

    def __init__(self, max_speaking: int | None = None) -> None:
        self.capacity = Capacity()
        self._max_speaking = max_speaking or math.inf
        """How many speech jobs may hold the model's state at once."""
        self._other_work_at = -math.inf

    def next_batch(self, tasks: Sequence[Task], now: float) -> list[Task]:
        """The tasks to step together. Ties go to the one that came first."""
        for task in tasks:
            # A stream that is silent for reasons of its own gives up its room.
            if not task.runnable and task.dry_at <= now:
                task.admitted = False
        places = self._max_speaking - sum(task.is_speaking for task in tasks)
        listeners = [task for task in tasks if task.admitted]
        line = sorted((task for task in tasks if task.in_line), key=lambda task: task.asked_at)
        others = sorted((task for task in tasks if task.runnable and not task.heard), key=_rank)
        background = [task for task in others if task.background]
        foreground = self._within([task for task in others if not task.background], places)

        demands = [_demand(task, now) for task in listeners] if line or others else []
        slack = self.capacity.slack(demands)
        overloaded = bool(demands) and self.capacity.is_overloaded(demands)
        neglected = all(now - task.stepped_at >= PATIENCE for task in background)
        if background and neglected and slack >= STEP_ALLOWANCE:
            return _batch(background)
        if foreground and self._is_owed_a_step(foreground[0], line, listeners, now, overloaded):
            if slack >= STEP_ALLOWANCE or overloaded:
                return _batch(foreground + _playing(listeners))
        elif line:
            self._admit(line, listeners, places, now, overloaded)
        elif foreground and slack >= (STEP_ALLOWANCE if foreground[0].awaited else RESERVE):
            return _batch(foreground + _playing(listeners))
        return _batch(_playing(listeners) or foreground or background)

    def stepped(self, task: Task, now: float, work: float, audio: float, batch_size: int) -> None:
        """Note a step that took `work` seconds, and gave this task `audio` seconds of speech."""
        task.stepped_at, task.begun = now, True
        task.work_since_block += work
        if task.audible:
            self.capacity.record(batch_size, work, audio, task.work_since_block)
        if audio:
            task.dry_at = max(task.dry_at, now) + audio
            task.has_audio, task.work_since_block = True, 0.0
        if not task.heard and not task.background:
            self._other_work_at = now

    def _within(self, tasks: list[Task], places: float) -> list[Task]:
        """Without the speech that has no place. Long files leave half of the places to the rest."""
        allowed = []
        for task in tasks:
            if task.audible and not task.begun:
                if places <= (0 if task.awaited else self._max_speaking / 2) < math.inf:
                    continue
                places -= 1
            allowed.append(task)
        return allowed

    def _is_owed_a_step(
        self, task: Task, line: list[Task], listeners: list[Task], now: float, overloaded: bool
    ) -> bool:
        if task.awaited:
            # It has its request's urgency. It keeps its turn in a line that has formed behind it,
            # and does not wait for slack from listeners who will never have any.
            if line and task.asked_at < line[0].asked_at < now - PATIENCE:
                return True
            if overloaded and all(task.asked_at <= each.dry_at for each in listeners):
                return True
        return now - self._other_work_at >= PATIENCE

    def _admit(
        self, line: list[Task], listeners: list[Task], places: float, now: float, overloaded: bool
    ) -> None:
        """Move those for whom there is room from the line to `listeners`."""
        shortest_ahead = math.inf
        for task in line:
            may_go = _overtakes(task, shortest_ahead) and (task.begun or places > 0)
            if may_go and self._has_room_for(task, listeners, now, overloaded):
                task.admitted = True
                listeners.append(task)
                places -= not task.begun
            else:
                shortest_ahead = min(shortest_ahead, task.seconds_left)

    def _has_room_for(
        self, task: Task, listeners: list[Task], now: float, overloaded: bool
    ) -> bool:
        if not listeners:
            return True
        if self.capacity.keeps_up and not overloaded:
            demands = [_demand(each, now) for each in [*listeners, task]]
            return self.capacity.slack(demands) >= 0
        # These listeners will stall whatever is done, so a reply does not wait for their chapters.
        if all(_overtakes(task, each.seconds_left) for each in listeners):
            return True
        # A model that is slower than real time fills its batch, which costs the others little.
        shares_a_batch = all(each.batch_group == task.batch_group for each in listeners)
        return not self.capacity.keeps_up and shares_a_batch and len(listeners) < task.max_batch


def _demand(task: Task, now: float) -> Demand:
    buffered = max(0.0, task.dry_at - now)
    on_time = task.admitted and not task.waiting_for_text
    return Demand(buffered, task.seconds_left, task.batch_group, task.max_batch, on_time)


def _overtakes(task: Task, seconds: float) -> bool:
    return task.seconds_left * OVERTAKING_RATIO <= seconds


def _rank(task: Task) -> float:
    """Awaited work goes in order of arrival. The rest takes turns, and files as if played.

    A file's turn lasts until its next block, since a block that is half made holds memory.
    """
    if task.awaited:
        return task.asked_at
    return task.dry_at if task.audible else max(task.dry_at, task.stepped_at + PATIENCE)


def _playing(listeners: list[Task]) -> list[Task]:
    return sorted((task for task in listeners if task.runnable), key=lambda task: task.dry_at)


def _batch(ranked: list[Task]) -> list[Task]:
    """The first task, and the next that can share its step."""
    if not ranked:
        return []
    first = ranked[0]
    return [task for task in ranked if task.batch_group == first.batch_group][: first.max_batch]
