"""Which streams have room, whose step is next, and on how many cores.

There are no threads, clocks or models here, so the policy is tested on a simulated clock.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal
from weakref import WeakKeyDictionary

from sonorant.engines.interface import Engine, Speak
from sonorant.scheduling.caller import Priority
from sonorant.scheduling.memory import RESERVE, MemoryPool
from sonorant.scheduling.speed import Speed
from sonorant.scheduling.task import State, Task

SAFE_BUFFER = 1.0
"""A listener is urgent if its next block would come with fewer seconds than this to spare."""

AMPLE_BUFFER = 10.0
"""A listener with this many seconds of audio in hand takes turns with work in bulk."""

PATIENCE = 0.5
"""Seconds after which a kind of work is owed a step, so that it ends on a server never idle."""

ROOM_KEPT = 30.0
"""For how many seconds of silence a conversation keeps room, which is half of a stream's."""

MAX_TEAM = 8
"""The most cores for one step of jobs that run side by side. Their steps split no further."""

_OPENING_RTF = 0.4
"""A stream's first blocks are short, and come in time only at this speed."""

_Kind = Literal["listener", "brief", "new", "slow", "bulk", "background"]
_KINDS: Mapping[Priority, _Kind] = {
    Priority.BRIEF: "brief",
    Priority.BULK: "bulk",
    Priority.BACKGROUND: "background",
}


@dataclass(eq=False)
class Step:
    """What one worker does next. The jobs of tasks that are done are only freed."""

    tasks: list[Task]
    cores: int
    worker: int
    began: float
    kind: _Kind


class Scheduler:
    """Workers 0 to `workers - 1` step jobs side by side. One more steps all other engines."""

    def __init__(self, cores: int, workers: int, memory: MemoryPool) -> None:
        self.cores = max(cores, workers)
        self.workers = workers
        self._team = min(cores, MAX_TEAM)
        self.tasks: list[Task] = []
        self.steps: dict[int, Step] = {}
        """Those in progress, by worker."""
        self._memory = memory
        self._speeds = WeakKeyDictionary[Engine[Any], Speed]()
        self._stepped_at: dict[_Kind, float] = defaultdict(lambda: -math.inf)

    def speed(self, engine: Engine[Any]) -> Speed:
        return self._speeds.get(engine) or self._speeds.setdefault(engine, Speed())

    def add(self, task: Task, now: float) -> None:
        """It joins the round after its caller's last, or the earliest round that is still on."""
        peers = [each for each in self.tasks if each.priority is task.priority]
        own = [each.round + 1 for each in peers if each.caller.name == task.caller.name]
        task.round = max(own, default=min((each.round for each in peers), default=0))
        task.waiting_since = task.served_at = now
        task.follow_input(now)
        self.tasks.append(task)

    def next_steps(self, now: float) -> list[Step]:
        """Start a step on each worker that is free, while there is work and a core for it."""
        running = {task: step for step in self.steps.values() for task in step.tasks}
        self.tasks = [t for t in self.tasks if t.state is not State.DONE or t.job or t in running]
        self._grant_room(now)
        urgent, pressing, leftover = self._rank(now)
        ranked = list(dict.fromkeys(urgent + pressing + leftover))
        rivals = sum(task.priority is not Priority.BACKGROUND for task in ranked)
        started: list[Step] = []
        spare, counted, has_batch = self.cores, set(), False
        for task in ranked:
            if spare <= 0 or (has_batch and task not in pressing and task not in urgent):
                break
            need = self._cores_to_catch_up(task) if task in urgent else 1
            if task not in running and (
                step := self._start(task, ranked, need, rivals, spare, now)
            ):
                started.append(step)
                running |= dict.fromkeys(step.tasks, step)
            if (step := running.get(task)) and step not in counted:
                counted.add(step)
                # A batching engine's steps may be long, so pressing work runs beside them.
                has_batch |= not task.engine.side_by_side
                if task.engine.side_by_side or task in urgent:
                    spare -= max(step.cores, need)
        return started

    def stepped(self, step: Step, task: Task, now: float, audio: float, speech: float) -> None:
        """The step gave the task `audio` seconds, of which `speech` were not a pause."""
        self._stepped_at[step.kind] = now
        task.work += (now - step.began) / len(step.tasks)
        task.work_since_block += (now - step.began) * step.cores
        if audio:
            self.speed(task.engine).record(len(step.tasks), task.work_since_block, speech)
            task.dry_at = max(task.dry_at or now, now) + audio / task.tempo
            task.audio_seconds += audio
            task.work_since_block = 0.0
        # A block that is half made holds memory, so speech keeps its turn until the block is out.
        if audio or not isinstance(task.spec, Speak):
            task.served_at = now

    # Room.

    def _grant_room(self, now: float) -> None:
        """Make each task that can run READY, but for the streams that the cores cannot keep up."""
        for task in self.tasks:
            if task.state is State.WAITING:
                task.state = State.READY
        streams = [
            t for t in self.tasks if t.priority is Priority.STREAM and t.state is not State.DONE
        ]
        load = _Load()
        for task in sorted(filter(self._keeps_up, streams), key=_seniority):
            speed, playing = self.speed(task.engine), task.dry_at is not None and task.dry_at > now
            if task.state is State.PAUSED:
                if task.dry_at is not None and now < task.dry_at + ROOM_KEPT:
                    load.add(task, speed, 1.0 if playing else 0.5, limit=math.inf)
            elif task.started_at is not None:
                if not load.add(task, speed, 1.0, math.inf if task.is_short else self.cores):
                    task.state = State.WAITING
            elif not (task.is_short or load.add(task, speed, 1.0, self.cores * (1 - RESERVE))):
                task.state = State.WAITING

    def _keeps_up(self, task: Task) -> bool:
        """Whether its model is known to be fast enough to promise a listener anything."""
        return 0 < self.speed(task.engine).cores() * task.tempo <= self.cores * (1 - RESERVE)

    # Order.

    def _rank(self, now: float) -> tuple[list[Task], list[Task], list[Task]]:
        """The tasks that could take a step, in order: the urgent, the pressing, and the rest."""
        kinds: dict[_Kind, list[Task]] = defaultdict(list)
        for task in self.tasks:
            if task.state is State.READY:
                kinds[self._kind_of(task, now)].append(task)
        kinds["listener"].sort(key=lambda task: task.dry_at or now)
        kind: _Kind
        for kind in ("brief", "new", "slow"):
            kinds[kind].sort(key=_turn)
        for kind in ("bulk", "background"):
            kinds[kind] = _taking_turns(kinds[kind])

        # A step that is owed waits only for the brief work that was under way when it fell due.
        line = kinds["brief"]
        for kind in ("new", "bulk") if kinds["slow"] else ("new", "bulk", "background"):
            if kinds[kind] and (due := self._stepped_at[kind] + PATIENCE) <= now:
                ahead = sum(task.started_at is not None and task.started_at <= due for task in line)
                line.insert(ahead, kinds[kind][0])
        done = [task for task in self.tasks if task.state is State.DONE]
        urgent = kinds["listener"][: self._count_urgent(kinds["listener"], now)]
        pressing = done + line + kinds["new"] + kinds["listener"]
        return urgent, pressing, kinds["slow"] + kinds["bulk"] + kinds["background"]

    def _kind_of(self, task: Task, now: float) -> _Kind:
        if (priority := task.priority) is not Priority.STREAM:
            return _KINDS[priority]
        if not self._keeps_up(task):
            return "brief" if task.is_short else "slow"
        if task.dry_at is not None:
            return "listener" if task.dry_at - now < AMPLE_BUFFER else "bulk"
        return "brief" if task.is_short or task.started_at is not None else "new"

    def _count_urgent(self, listeners: list[Task], now: float) -> int:
        """With a block for each in this order, all up to the last whose block is barely in time."""
        count, work = 0, 0.0
        for number, task in enumerate(listeners, start=1):
            block = self.speed(task.engine).block_work
            work += block
            if (task.dry_at or now) - now - (work + block) / self.cores < SAFE_BUFFER:
                count = number
        return count

    # Cores.

    def _start(
        self, task: Task, ranked: list[Task], need: int, rivals: int, spare: int, now: float
    ) -> Step | None:
        """A lone task has all the cores that it can use, and one in a crowd its worker's share.

        `spare` is the cores that tasks of a higher rank have left.
        """
        if task.engine.side_by_side:
            worker = next((n for n in range(self.workers) if n not in self.steps), None)
            held = sum(step.cores for n, step in self.steps.items() if n != self.workers)
            is_alone = not self.steps and rivals <= (task.priority is not Priority.BACKGROUND)
            share = max(self.cores // self.workers, self._team if is_alone else need)
            cores = min(share, spare, self.cores - held)
        else:
            worker = None if self.workers in self.steps else self.workers
            cores = self.cores if 2 * spare > self.cores else 0
        if worker is None or cores < 1 or not self._has_memory(task):
            return None
        batch = [task]
        if task.state is State.READY:
            alike = (t for t in ranked if t.batch_group == task.batch_group and t is not task)
            others = (t for t in alike if t.state is State.READY and self._has_memory(t))
            batch += islice(others, task.engine.max_batch - 1)
        step = self.steps[worker] = Step(batch, cores, worker, now, self._kind_of(task, now))
        for each in batch:
            each.started_at = now if each.started_at is None else each.started_at
        return step

    def _cores_to_catch_up(self, task: Task) -> int:
        return min(math.ceil(self.speed(task.engine).cores() / _OPENING_RTF), self._team)

    def _has_memory(self, task: Task) -> bool:
        if task.job_bytes and task.claim is None and task.state is State.READY:
            task.claim = self._memory.try_claim(task.job_bytes, task.priority)
            task.state = State.READY if task.claim else State.WAITING
        return task.state is not State.WAITING


class _Load:
    """The cores that some streams need to keep playing."""

    def __init__(self) -> None:
        self._cores = 0.0
        self._groups: dict[object, tuple[float, float]] = {}
        """For each batch group, its streams and the cores that they need."""

    def add(self, task: Task, speed: Speed, share: float, limit: float) -> bool:
        """Count that share of a stream, unless the sum would pass `limit`."""
        streams, before = self._groups.get(task.batch_group, (0.0, 0.0))
        streams += share * task.tempo
        batch_size = min(math.ceil(streams), task.engine.max_batch)
        after = speed.cores(batch_size) * streams / batch_size
        if self._cores + after - before > limit:
            return False
        self._cores += after - before
        self._groups[task.batch_group] = streams, after
        return True


def _turn(task: Task) -> tuple[int, float]:
    return task.round, task.asked_at


def _seniority(task: Task) -> tuple[float, ...]:
    """Streams under way in the order of their starts, then those that are paused, then new ones."""
    if task.started_at is None:
        return 2, *_turn(task)
    return task.state is State.PAUSED, task.started_at


def _taking_turns(tasks: Sequence[Task]) -> list[Task]:
    """First the caller who has waited longest, and of that caller's the task that has."""
    latest: dict[str, float] = defaultdict(float)
    for task in tasks:
        latest[task.caller.name] = max(latest[task.caller.name], task.served_at)
    return sorted(tasks, key=lambda task: (latest[task.caller.name], task.served_at))
