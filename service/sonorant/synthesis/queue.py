"""The one bounded queue between the callers' threads and the worker."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Condition, Lock
from typing import Any

from sonorant.engines.interface import Done, Engine, Event, Progress, Result, Spec
from sonorant.errors import EngineFailure, SonorantError, Unavailable
from sonorant.synthesis.narration import Narration
from sonorant.synthesis.observer import Observer, Stopwatch
from sonorant.synthesis.scheduler import next_batch
from sonorant.synthesis.task import Task
from sonorant.voices.cache import CANCELLED, POLL_SECONDS

STOPPING = "the server is stopping"


def never() -> bool:
    return False


def always() -> bool:
    return True


@dataclass(eq=False)
class Slot:
    """A request's place in the queue, kept from decoding its uploads to its last step."""

    live: bool
    taken_at: float
    speech: Task | None = None

    @property
    def busy(self) -> bool:
        return self.speech is None or not self.speech.waiting_for_text


class JobQueue:
    def __init__(self, size: int, max_live_streams: int) -> None:
        self.observer = Observer()
        self._size = size
        self._max_live_streams = max_live_streams
        self._lock = Lock()
        self._work_arrived = Condition(self._lock)
        self._slots: set[Slot] = set()
        self._tasks: list[Task] = []
        self._ended: list[Task] = []
        self._closed = False

    @property
    def depth(self) -> int:
        """How many of the queue's places are taken."""
        with self._lock:
            return sum(slot.busy for slot in self._slots)

    # The callers' side.

    @contextmanager
    def admit(self, *, live: bool = False) -> Iterator[Slot]:
        """Take a place, or refuse at once. Speech submitted with it keeps it after the block."""
        slot = Slot(live, time.monotonic())
        with self._lock:
            self._check_room_for(slot)
            self._slots.add(slot)
        try:
            yield slot
        finally:
            if slot.speech is None:
                with self._lock:
                    self._slots.discard(slot)

    def submit_speech(
        self, engine: Engine[Any], spec: Spec, narration: Narration, slot: Slot
    ) -> Task:
        with self._lock:
            slot.speech = self._add(engine, spec, narration, never, asked_at=slot.taken_at)
            return slot.speech

    def run(
        self,
        engine: Engine[Any],
        spec: Spec,
        *,
        abandoned: Callable[[], bool],
        background: Callable[[], bool] = never,
        on_progress: Callable[[float], None] | None = None,
    ) -> Result:
        """Run a job that makes no audio. `background` is asked before every step."""
        with self._lock:
            task = self._add(engine, spec, None, background)
        result = None
        try:
            for event in self.events(task, abandoned):
                if isinstance(event, Result):
                    result = event
                elif isinstance(event, Progress) and on_progress:
                    on_progress(event.fraction)
        finally:
            self.cancel(task)
        if result is None:
            raise EngineFailure("the model finished without a result")
        return result

    def run_together(
        self, engine: Engine[Any], specs: Sequence[Spec], abandoned: Callable[[], bool]
    ) -> Generator[tuple[int, Event]]:
        """Each event of several jobs, `Done` too, with its job's index. Closing cancels them."""
        changed = Condition(self._lock)
        with self._lock:
            tasks = [self._add(engine, spec, None, never, changed) for spec in specs]
        running = dict(enumerate(tasks))
        try:
            while running:
                if abandoned():
                    raise Unavailable(CANCELLED)
                for index, event in self._read_each(running, changed):
                    if isinstance(event, Done):
                        del running[index]
                    yield index, event
        finally:
            for task in tasks:
                self.cancel(task)

    def events(self, task: Task, abandoned: Callable[[], bool]) -> Iterator[Event]:
        """The task's events, `Done` last. The caller cancels the task when it stops reading."""
        while not abandoned():
            for event in self._read(task):
                yield event
                if isinstance(event, Done):
                    return
        raise Unavailable(CANCELLED)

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

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for task in list(self._tasks):
                self._end(task, Unavailable(STOPPING))
            self._work_arrived.notify()

    # The worker's side.

    def next_turn(self) -> tuple[list[Task], list[Task]] | None:
        """Wait for ended tasks to free or a batch to step. None once the queue is closed."""
        with self._lock:
            while not (batch := next_batch(self._tasks)) and not self._ended:
                if self._closed:
                    return None
                self._work_arrived.wait()
            ended, self._ended = self._ended, []
            for task in batch:
                task.text_arrived = False
                task.stopwatch.picked(time.monotonic(), len(batch))
            return ended, batch

    def wait_for_text(self, task: Task) -> None:
        with self._lock:
            task.waiting_for_text = not task.text_arrived

    def deliver(self, task: Task, events: list[Event], audio_seconds: float) -> None:
        with self._lock:
            if task.ended:
                return
            task.deadline.stepped(time.monotonic(), audio_seconds)
            task.stopwatch.stepped(time.monotonic(), audio_seconds)
            if events:
                task.put(events)
                task.changed.notify_all()
            if any(isinstance(event, Done) for event in events):
                self._end(task, None)

    def fail(self, task: Task, error: SonorantError) -> None:
        with self._lock:
            self._end(task, error)

    def _read(self, task: Task) -> list[Event]:
        with self._lock:
            return self._pop(task) if task.changed.wait_for(task.has_news, POLL_SECONDS) else []

    def _read_each(self, tasks: dict[int, Task], changed: Condition) -> list[tuple[int, Event]]:
        with self._lock:
            changed.wait_for(lambda: any(map(Task.has_news, tasks.values())), POLL_SECONDS)
            ready = [index for index, task in tasks.items() if task.has_news()]
            return [(index, event) for index in ready for event in self._pop(tasks[index])]

    # These expect the lock to be held.

    def _pop(self, task: Task) -> list[Event]:
        was_runnable = task.runnable
        events = task.pop_block()
        if not events:
            raise task.error or Unavailable(CANCELLED)
        if task.runnable and not was_runnable:
            self._resume(task)
        return events

    def _check_room_for(self, slot: Slot) -> None:
        if self._closed:
            raise Unavailable(STOPPING)
        if sum(other.busy for other in self._slots) >= self._size:
            raise Unavailable(f"the queue is full: it holds {self._size} requests")
        if slot.live and sum(other.live for other in self._slots) >= self._max_live_streams:
            raise Unavailable(f"too many live streams: the limit is {self._max_live_streams}")

    def _add(
        self,
        engine: Engine[Any],
        spec: Spec,
        narration: Narration | None,
        background: Callable[[], bool],
        changed: Condition | None = None,
        asked_at: float | None = None,
    ) -> Task:
        if self._closed:
            raise Unavailable(STOPPING)
        changed, now = changed or Condition(self._lock), time.monotonic()
        # Background work is meant to wait, so its waits would say nothing about load.
        stopwatch = Stopwatch(Observer() if background() else self.observer, now, asked_at)
        task = Task(engine, spec, narration, background, now, changed, stopwatch)
        self._tasks.append(task)
        self._work_arrived.notify()
        return task

    def _resume(self, task: Task) -> None:
        task.deadline.resumed(time.monotonic())
        task.stopwatch.resumed(time.monotonic())
        self._work_arrived.notify()

    def _end(self, task: Task, error: SonorantError | None) -> None:
        if task.ended:
            return
        task.ended, task.error = True, error
        task.stopwatch.ended()
        self._tasks.remove(task)
        self._ended.append(task)
        self._slots -= {slot for slot in self._slots if slot.speech is task}
        task.changed.notify_all()
        self._work_arrived.notify()
