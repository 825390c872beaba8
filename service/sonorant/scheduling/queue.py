"""The one bounded queue between the request threads and the workers."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import partial
from threading import Condition, Lock
from threading import Event as Flag
from typing import Any, Self

from sonorant.engines.interface import Done, Engine, Event, Progress, Result, Spec
from sonorant.errors import EngineFailure, SonorantError, Unavailable
from sonorant.scheduling.caller import CANCELLED, POLL_SECONDS, Caller, Priority
from sonorant.scheduling.memory import MemoryPool
from sonorant.scheduling.observer import Load, Observer
from sonorant.scheduling.policy import Scheduler, Step
from sonorant.scheduling.task import State, Task
from sonorant.scheduling.worker import Workers
from sonorant.settings import Settings

STOPPING = "the server is stopping"
FAILURES_BEFORE_A_PROBE = 3
_CROWD = 4


@dataclass(eq=False)
class Slot:
    """A request's place in the queue, held from decoding its uploads to its last step."""

    priority: Priority
    caller_name: str
    taken_at: float
    owner_task: Task | None = None
    """A task that outlives the `admit` block, and holds the place until it ends."""

    @property
    def busy(self) -> bool:
        """A live stream that waits for text does not count against the queue's size."""
        return self.owner_task is None or self.owner_task.has_input


class JobQueue:
    """Request threads `admit` and `submit`, and workers `deliver` what their steps make.

    One lock guards the scheduler and the state of all its tasks. Whoever changes that state also
    hands the steps that can now start to their workers.
    """

    def __init__(self, settings: Settings, memory: MemoryPool) -> None:
        self.observer = Observer()
        self.probe_requested = Flag()
        """Set when the engines have failed several jobs, and finished no speech in between."""
        self.workers = Workers(self, settings.threads)
        self._settings = settings
        self._scheduler = Scheduler(settings.threads, settings.workers, memory)
        self._lock = Lock()
        self._slots: set[Slot] = set()
        self._dispatched_at = 0.0
        self._most_tasks = 0
        self._failures = 0
        self._closed = False

    @property
    def depth(self) -> int:
        with self._lock:
            return sum(slot.busy for slot in self._slots)

    @property
    def longest_step(self) -> float:
        """For how many seconds the oldest step in progress has run."""
        with self._lock:
            now = time.monotonic()
            return max((now - step.began for step in self._scheduler.steps.values()), default=0.0)

    def load(self, engine: Engine[Any]) -> Load:
        depth, scheduler = self.depth, self._scheduler
        with self._lock:
            streams = Counter(
                task.state is State.READY and task.started_at is not None
                for task in scheduler.tasks
                if task.priority is Priority.STREAM and task.state in (State.READY, State.WAITING)
            )
            capacity = scheduler.cores * scheduler.speed(engine).streams_per_core
        return Load(depth, listeners=streams[True], waiting=streams[False], capacity=capacity)

    def is_using(self, engine: Engine[Any]) -> bool:
        with self._lock:
            tasks = self._scheduler.tasks
            return any(task.engine is engine and task.state is not State.DONE for task in tasks)

    # For request threads.

    @contextmanager
    def admit(self, priority: Priority, caller: Caller) -> Iterator[Slot]:
        """Hold a place for one request, however many jobs it has, or refuse it at once.

        Each priority has its own places. When they are taken, a caller who has less than an equal
        share of them is still let in.
        """
        slot, size = Slot(priority, caller.name, time.monotonic()), self._settings.max_queue
        with self._lock:
            held = Counter(s.caller_name for s in self._slots if s.priority is priority and s.busy)
            if held.total() >= size and held[caller.name] >= size // len({*held, caller.name}):
                raise Unavailable(f"the queue is full: it holds {size} requests of this kind")
            self._slots.add(slot)
        try:
            yield slot
        finally:
            if slot.owner_task is None:
                with self._lock:
                    self._slots.discard(slot)

    def submit(self, tasks: Sequence[Task], caller: Caller, slot: Slot | None = None) -> "Handle":
        """Queue tasks that are read together. Given a slot, the first of them takes it over."""
        changed = Condition(self._lock)
        with self._lock:
            if self._closed:
                raise Unavailable(STOPPING)
            now = time.monotonic()
            for task in tasks:
                task.caller, task.changed = caller, changed
                task.asked_at = slot.taken_at if slot else now
                self._scheduler.add(task, now)
            if slot:
                slot.owner_task = tasks[0]
            self._most_tasks = max(self._most_tasks, len(self._scheduler.tasks))
            self._dispatch()
        return Handle(self, tasks, caller)

    def run(self, engine: Engine[Any], spec: Spec, priority: Priority, caller: Caller) -> Any:
        """Wait for one job to end, and return the value of its `Result`."""
        results = []
        with self.submit([Task(engine, spec, priority)], caller) as handle:
            for _, event in handle.events():
                if isinstance(event, Result):
                    results.append(event.value)
                elif isinstance(event, Progress):
                    caller.progress(event.fraction)
        if not results:
            raise EngineFailure("the model finished without a result")
        return results[0]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for task in self._scheduler.tasks:
                self._end(task, Unavailable(STOPPING))
            self._dispatch()

    # For a `Handle`.

    def read(self, tasks: Mapping[int, Task], timeout: float) -> list[tuple[int, Event]]:
        """The next block of each task that has one, by index. A task that has failed raises."""
        with self._lock:
            changed = next(iter(tasks.values())).changed
            changed.wait_for(lambda: any(task.readable for task in tasks.values()), timeout)
            for task in tasks.values():
                self._check_wait(task)
            ready = [index for index, task in tasks.items() if task.readable]
            # Time alone can make room, as a conversation falls silent.
            if not ready and time.monotonic() - self._dispatched_at > POLL_SECONDS:
                self._dispatch()
            return [(index, event) for index in ready for event in self._pop(tasks[index])]

    def wake(self, task: Task) -> None:
        with self._lock:
            self._resume(task)

    def cancel(self, task: Task) -> None:
        with self._lock:
            task.unread.clear()
            if task.state is not State.DONE:
                self._end(task, Unavailable(CANCELLED))
                self._dispatch()

    # For the workers.

    def deliver(
        self, step: Step, task: Task, events: list[Event], audio: float, speech: float
    ) -> None:
        with self._lock:
            if task.state is State.DONE:
                return
            now, observer = time.monotonic(), self._observer_of(task)
            if audio and not task.audio_seconds:
                observer.first_audio(now - task.asked_at)
            elif audio and task.priority is Priority.STREAM and now > (task.dry_at or now):
                observer.underrun()
            self._scheduler.stepped(step, task, now, audio, speech)
            if events:
                task.unread.extend(events)
                task.changed.notify_all()
            if any(isinstance(event, Done) for event in events):
                self._failures = 0 if task.audio_seconds else self._failures
                self._end(task, None)

    def fail(self, task: Task, error: SonorantError) -> None:
        with self._lock:
            if isinstance(error, EngineFailure):
                self._failures += 1
                if self._failures >= FAILURES_BEFORE_A_PROBE:
                    self.probe_requested.set()
            self._end(task, error)

    def finish(self, step: Step) -> bool:
        """Free the step's worker. True once, when the queue has emptied after a crowd."""
        with self._lock:
            del self._scheduler.steps[step.worker]
            for task in step.tasks:
                task.follow_input(time.monotonic())
                if not task.has_input:
                    task.release_memory()
            self._dispatch()
            if self._scheduler.tasks:
                return False
            most, self._most_tasks = self._most_tasks, 0
            return most >= _CROWD

    # These expect the lock to be held.

    def _dispatch(self) -> None:
        self._dispatched_at = now = time.monotonic()
        for step in self._scheduler.next_steps(now):
            for task in step.tasks:
                if task.waiting_since is not None and task.started_at == now:
                    self._observer_of(task).waited(now - task.waiting_since)
                task.waiting_since = None
            self.workers.give(step)
        if self._closed and not self._scheduler.tasks:
            self.workers.stop()

    def _observer_of(self, task: Task) -> Observer:
        """Background work is meant to wait, so its figures would say nothing about the load."""
        return Observer() if task.priority is Priority.BACKGROUND else self.observer

    def _check_wait(self, task: Task) -> None:
        """Work in bulk is expected to wait."""
        limit, since = self._settings.max_wait, task.waiting_since
        may_give_up = task.priority <= Priority.BRIEF and task.state is not State.PAUSED
        if may_give_up and since is not None and 0 < limit < time.monotonic() - since:
            cause = f"the server is at capacity, and had no room within {limit:g} s"
            self._end(task, Unavailable(cause))

    def _pop(self, task: Task) -> list[Event]:
        if not (events := task.pop_block()):
            raise copy(task.error) or Unavailable(CANCELLED)
        self._resume(task)
        return events

    def _resume(self, task: Task) -> None:
        if task.state is State.PAUSED:
            task.follow_input(time.monotonic())
            self._dispatch()

    def _end(self, task: Task, error: SonorantError | None) -> None:
        if task.state is State.DONE:
            return
        # Copied here and when raised: a traceback would tie the task, and its audio, into a cycle.
        task.state, task.error = State.DONE, copy(error)
        task.release_memory()
        if task.audio_seconds:
            self._observer_of(task).spoke(task.audio_seconds, task.work)
        self._slots -= {slot for slot in self._slots if slot.owner_task is task}
        task.changed.notify_all()


class Handle:
    """The caller's end of submitted tasks. One thread reads it, and any thread may close it."""

    def __init__(self, queue: JobQueue, tasks: Sequence[Task], caller: Caller) -> None:
        self._queue = queue
        self._tasks = tasks
        self._caller = caller

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def events(self) -> Iterator[tuple[int, Event]]:
        """Each event with its task's index, until every task has given its `Done`."""
        running = dict(enumerate(self._tasks))
        while running:
            for index, event in self._caller.wait(partial(self._queue.read, running)):
                if isinstance(event, Done):
                    del running[index]
                yield index, event

    def wake(self) -> None:
        """More input has come."""
        for task in self._tasks:
            self._queue.wake(task)

    def close(self) -> None:
        """Cancel whatever is still running. Its worker is free after the step in hand."""
        for task in self._tasks:
            self._queue.cancel(task)
