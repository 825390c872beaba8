"""The threads that run every engine step."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from threading import Thread
from typing import TYPE_CHECKING

from sonorant.engines.allocator import return_freed_memory
from sonorant.engines.machine import FreeCores
from sonorant.engines.threads import use_threads
from sonorant.errors import EngineFailure, SonorantError, describe
from sonorant.scheduling.policy import Step
from sonorant.scheduling.task import State, Task

if TYPE_CHECKING:
    from sonorant.scheduling.queue import JobQueue

logger = logging.getLogger(__name__)


class Workers:
    """Each starts when it is first given a step. The queue's lock guards `give` and `stop`."""

    def __init__(self, queue: "JobQueue", cores: int) -> None:
        self.has_died = False
        self._queue = queue
        self._cores = cores
        self._free_cores = FreeCores()
        self._inboxes: dict[int, SimpleQueue[Step | None]] = {}
        self._threads: list[Thread] = []

    def give(self, step: Step) -> None:
        if step.worker not in self._inboxes:
            inbox = self._inboxes[step.worker] = SimpleQueue()
            name = f"sonorant-worker-{step.worker}"
            self._threads.append(Thread(target=self._run, args=[inbox], name=name, daemon=True))
            self._threads[-1].start()
        self._inboxes[step.worker].put(step)

    def stop(self) -> None:
        for inbox in self._inboxes.values():
            inbox.put(None)

    def join(self, timeout: float) -> None:
        for thread in self._threads:
            thread.join(timeout / len(self._threads))

    def _run(self, inbox: SimpleQueue[Step | None]) -> None:
        try:
            while self._take(inbox.get()):
                pass
        except BaseException:  # Whatever ended this thread, nobody may be left waiting for it.
            self.has_died = True
            self._queue.close()
            raise

    def _take(self, step: Step | None) -> bool:
        # A method of its own, so that an idle worker holds no finished task, or its audio.
        if step is None:
            return False
        if ready := [t for t in step.tasks if t.state is not State.DONE and self._set_up(t)]:
            self._step(step, ready)
        for task in step.tasks:
            if task.state is State.DONE and (job := task.job):
                task.job = None
                with self._failing([task]):
                    job.close()
        # A lone request finds the heap warm. What a crowd has made it grow to goes back.
        if self._queue.finish(step):
            return_freed_memory()
        return True

    def _set_up(self, task: Task) -> bool:
        with self._failing([task]):
            if task.job is None:
                task.job = task.engine.start(task.spec)
            return task.before_step(task.job)
        return False

    def _step(self, step: Step, tasks: list[Task]) -> None:
        engine, threads = tasks[0].engine, min(step.cores, self._cores)
        # A team waits for its slowest thread, so beside other programs a smaller one is faster.
        # The other engines' arithmetic may depend on the number, which a seed forbids.
        if engine.side_by_side and threads > 1:
            threads = min(threads, self._free_cores.count())
        # A step that raises leaves every job in it half advanced, so they fail together.
        with self._failing(tasks):
            use_threads(threads)
            outcomes = engine.step([task.job for task in tasks])
            self._free_cores.note_work()
            for task, events in zip(tasks, outcomes, strict=True):
                with self._failing([task]):
                    self._queue.deliver(step, task, *task.after_step(events))

    @contextmanager
    def _failing(self, tasks: list[Task]) -> Iterator[None]:
        """Turn an exception into the failure of these tasks alone."""
        try:
            yield
        except SonorantError as error:
            for task in tasks:
                self._queue.fail(task, error)
        except Exception as error:
            logger.exception("The engine failed")
            for task in tasks:
                self._queue.fail(task, EngineFailure(f"the model failed: {describe(error)}"))
