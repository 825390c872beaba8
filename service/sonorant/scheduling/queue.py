"""The one bounded queue between the request threads and the worker."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import partial
from threading import Condition, Lock
from threading import Event as Flag
from typing import Any, Self

from sonorant.engines.interface import Done, Event, Progress, Result
from sonorant.errors import EngineFailure, SonorantError, Unavailable
from sonorant.scheduling.caller import CANCELLED, Caller
from sonorant.scheduling.observer import Load, Observer
from sonorant.scheduling.policy import Scheduler
from sonorant.scheduling.task import Task

STOPPING = "the server is stopping"
SUSPICIOUS_FAILURES = 3
_LINE_POLL_SECONDS = 0.05
_CROWD = 4


@dataclass(eq=False)
class Slot:
    """A request's place in the queue, held from decoding its uploads to its last step."""

    live: bool
    taken_at: float
    heir: Task | None = None
    """A task that outlives the `admit` block, and holds the place until it ends."""

    @property
    def busy(self) -> bool:
        """A live stream that waits for text does not count against the queue's size."""
        return self.heir is None or not self.heir.waiting_for_text


class JobQueue:
    """Request threads `admit` and `submit`; the worker takes batches and delivers their events.

    One lock guards the queue and the state of all its tasks.
    """

    def __init__(
        self, size: int, max_live_streams: int, max_wait: float = 0, max_speaking: int | None = None
    ) -> None:
        self.observer = Observer()
        self.suspicion = Flag()
        """Set when the engine has failed several jobs, and finished no speech in between."""
        self._failures = 0
        self._scheduler = Scheduler(max_speaking)
        self._max_wait = max_wait
        self._batch_size, self._picked_at = 0, 0.0
        self._size = size
        self._max_live_streams = max_live_streams
        self._lock = Lock()
        self._work_arrived = Condition(self._lock)
        self._slots: set[Slot] = set()
        self._tasks: list[Task] = []
        self._ended: list[Task] = []
        self._was_crowded = False
        self._closed = False

    def load(self) -> Load:
        with self._lock:
            return Load(
                depth=sum(slot.busy for slot in self._slots),
                listeners=sum(task.admitted for task in self._tasks),
                waiting=sum(task.in_line for task in self._tasks),
                capacity=self._scheduler.capacity.streams,
            )

    # For request threads.

    @contextmanager
    def admit(self, *, live: bool = False) -> Iterator[Slot]:
        """Hold a place for one request, however many jobs it has, or refuse it at once."""
        slot = Slot(live, time.monotonic())
        with self._lock:
            self._check_room_for(slot)
            self._slots.add(slot)
        try:
            yield slot
        finally:
            if slot.heir is None:
                with self._lock:
                    self._slots.discard(slot)

    def submit(self, tasks: Sequence[Task], caller: Caller, slot: Slot | None = None) -> "Handle":
        """Queue tasks that are read together. Given a slot, the first of them inherits it."""
        changed = Condition(self._lock)
        with self._lock:
            if self._closed:
                raise Unavailable(STOPPING)
            now = time.monotonic()
            # Background work is meant to wait, so its waits would say nothing about load.
            observer = Observer() if caller.background() else self.observer
            for task in tasks:
                task.enqueued(caller, now, slot.taken_at if slot else now, observer, changed)
            if slot:
                slot.heir = tasks[0]
            self._tasks += tasks
            self._work_arrived.notify()
        return Handle(self, tasks, caller)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for task in list(self._tasks):
                self._end(task, Unavailable(STOPPING))
            self._work_arrived.notify()

    # For a `Handle`.

    def read(self, tasks: Mapping[int, Task], timeout: float) -> list[tuple[int, Event]]:
        """The next block of each task that has one, by index. A task that has failed raises."""
        with self._lock:
            changed = next(iter(tasks.values())).changed
            changed.wait_for(lambda: any(task.readable for task in tasks.values()), timeout)
            for task in tasks.values():
                self._check_wait(task)
            ready = [index for index, task in tasks.items() if task.readable]
            return [(index, event) for index in ready for event in self._pop(tasks[index])]

    def text_arrived(self, task: Task) -> None:
        with self._lock:
            task.text_arrived = True
            if task.waiting_for_text:
                task.waiting_for_text = False
                self._resume(task)

    def cancel(self, task: Task) -> None:
        with self._lock:
            task.discard_unread()
            self._end(task, Unavailable(CANCELLED))

    # For the worker.

    def next_work(self) -> tuple[list[Task], list[Task]] | None:
        """Wait for ended tasks to free or a batch to step. None once the queue is closed."""
        with self._lock:
            while not (batch := self._next_batch()) and not self._ended:
                if self._closed:
                    return None
                # Time alone can make room, as an idle listener's audio runs out.
                anyone_waits = any(task.runnable for task in self._tasks)
                self._work_arrived.wait(_LINE_POLL_SECONDS if anyone_waits else None)
            ended, self._ended = self._ended, []
            self._batch_size, self._picked_at = len(batch), time.monotonic()
            for task in batch:
                task.text_arrived = False
                task.stopwatch.picked(self._picked_at, len(batch))
            return ended, batch

    def crowd_has_left(self) -> bool:
        """True once, when the queue has emptied after holding several jobs at a time."""
        with self._lock:
            left = self._was_crowded and not self._tasks and not self._ended
            self._was_crowded = not left and (self._was_crowded or len(self._tasks) >= _CROWD)
            return left

    def wait_for_text(self, task: Task) -> None:
        with self._lock:
            task.waiting_for_text = not task.text_arrived

    def deliver(self, task: Task, events: list[Event], audio_seconds: float) -> None:
        with self._lock:
            if task.ended:
                return
            now = time.monotonic()
            work = now - self._picked_at
            self._scheduler.stepped(task, now, work, audio_seconds, self._batch_size)
            task.stopwatch.stepped(now, audio_seconds)
            if events:
                task.put(events)
                task.changed.notify_all()
            if any(isinstance(event, Done) for event in events):
                self._failures = 0 if task.audible else self._failures
                self._end(task, None)

    def fail(self, task: Task, error: SonorantError) -> None:
        with self._lock:
            if isinstance(error, EngineFailure):
                self._failures += 1
                if self._failures >= SUSPICIOUS_FAILURES:
                    self.suspicion.set()
            self._end(task, error)

    # These expect the lock to be held.

    def _next_batch(self) -> list[Task]:
        return self._scheduler.next_batch(self._tasks, time.monotonic())

    def _check_wait(self, task: Task) -> None:
        if 0 < self._max_wait < task.seconds_waiting(time.monotonic()):
            cause = f"the server is at capacity, and had no room within {self._max_wait:g} s"
            self._end(task, Unavailable(cause))

    def _check_room_for(self, slot: Slot) -> None:
        if self._closed:
            raise Unavailable(STOPPING)
        if sum(other.busy for other in self._slots) >= self._size:
            raise Unavailable(f"the queue is full: it holds {self._size} requests")
        if slot.live and sum(other.live for other in self._slots) >= self._max_live_streams:
            raise Unavailable(f"too many live streams: the limit is {self._max_live_streams}")

    def _pop(self, task: Task) -> list[Event]:
        was_runnable = task.runnable
        events = task.pop_block()
        if not events:
            raise copy(task.error) or Unavailable(CANCELLED)
        if task.runnable and not was_runnable:
            self._resume(task)
        return events

    def _resume(self, task: Task) -> None:
        task.resumed(time.monotonic())
        self._work_arrived.notify()

    def _end(self, task: Task, error: SonorantError | None) -> None:
        if task.ended:
            return
        # Copied here and when raised: a traceback would tie the task, and its audio, into a cycle.
        task.ended, task.error = True, copy(error)
        task.stopwatch.ended()
        self._tasks.remove(task)
        self._ended.append(task)
        self._slots -= {slot for slot in self._slots if slot.heir is task}
        task.changed.notify_all()
        self._work_arrived.notify()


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

    def result(self, on_progress: Callable[[float], None] = lambda fraction: None) -> Any:
        """Wait for a single task to end, and return the value of its `Result`."""
        result = None
        with self:
            for _, event in self.events():
                if isinstance(event, Result):
                    result = event
                elif isinstance(event, Progress):
                    on_progress(event.fraction)
        if result is None:
            raise EngineFailure("the model finished without a result")
        return result.value

    def text_arrived(self) -> None:
        for task in self._tasks:
            self._queue.text_arrived(task)

    def close(self) -> None:
        """Cancel whatever is still running. The worker is free after the step in hand."""
        for task in self._tasks:
            self._queue.cancel(task)
