"""The one thread that loads the speech model and runs every engine step."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Thread
from typing import Any, TypeVar

from sonorant.engines.allocator import return_freed_memory
from sonorant.engines.interface import SpeechEngine
from sonorant.errors import EngineFailure, ModelError, SonorantError
from sonorant.scheduling.queue import JobQueue
from sonorant.scheduling.task import Task

logger = logging.getLogger(__name__)

T = TypeVar("T")


class Worker:
    """Takes batches from the queue until it closes. Other threads only read its public fields."""

    def __init__(self, queue: JobQueue, load_engine: Callable[[], SpeechEngine[Any]]) -> None:
        self._queue = queue
        self._load_engine = load_engine
        self._step_began: float | None = None
        self.engine: Future[SpeechEngine[Any]] = Future()
        self.thread = Thread(target=self._run, name="sonorant-worker", daemon=True)

    @property
    def seconds_in_step(self) -> float:
        began = self._step_began
        return 0.0 if began is None else time.monotonic() - began

    def _run(self) -> None:
        try:
            self.engine.set_result(load_or_explain(self._load_engine, "the model"))
            while self._work_once():
                # A lone request finds the heap warm. What a crowd has made it grow to goes back.
                if self._queue.crowd_has_left():
                    return_freed_memory()
        except SonorantError as error:
            self.engine.set_exception(error)
        finally:
            # Whatever ended this thread, nobody may be left waiting for it.
            self.engine.cancel()
            self._queue.close()

    def _work_once(self) -> bool:
        # A method of its own, so that an idle worker holds no finished task, or its audio.
        work = self._queue.next_work()
        if work is None:
            return False
        ended, batch = work
        self._step_began = time.monotonic()
        for task in ended:
            self._free(task)
        if ready := [task for task in batch if self._set_up(task)]:
            self._step(ready)
        self._step_began = None
        return True

    def _free(self, task: Task) -> None:
        job, task.job = task.job, None
        if job is not None:
            with self._failing([task]):
                job.close()

    def _set_up(self, task: Task) -> bool:
        with self._failing([task]):
            if task.job is None:
                task.job = task.engine.start(task.spec)
            if task.before_step(task.job):
                return True
            self._queue.wait_for_text(task)
        return False

    def _step(self, batch: list[Task]) -> None:
        # A step that raises leaves every job in it half advanced, so they fail together.
        with self._failing(batch):
            outcomes = batch[0].engine.step([task.job for task in batch])
            for task, events in zip(batch, outcomes, strict=True):
                with self._failing([task]):
                    self._queue.deliver(task, *task.after_step(events))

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
                self._queue.fail(task, EngineFailure(f"the model failed: {_describe(error)}"))


def load_or_explain(load: Callable[[], T], name: str) -> T:
    """Call `load`, and turn any failure into an error that is fit to show."""
    try:
        return load()
    except SonorantError:
        raise
    except Exception as error:
        logger.exception("Loading %s failed", name)
        raise ModelError(f"{name} could not be loaded: {_describe(error)}") from error


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
