"""Work on voices that no request waits for."""

import logging
from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread

from sonorant.engines.allocator import return_freed_memory
from sonorant.errors import SonorantError, Unavailable, UnknownVoice

logger = logging.getLogger(__name__)


class Backlog:
    """Once started, it does one thing at a time on its own thread, and goes on after a failure."""

    def __init__(self) -> None:
        self._waiting: SimpleQueue[tuple[str, Callable[[], object]] | None] = SimpleQueue()
        self._closed = False

    def start(self) -> None:
        Thread(target=self._run, name="sonorant-voices", daemon=True).start()

    def add(self, what: str, work: Callable[[], object]) -> None:
        """`what` names the work in the log, if it fails."""
        self._waiting.put((what, work))

    @property
    def waiting(self) -> int:
        return self._waiting.qsize()

    def close(self) -> None:
        self._closed = True
        self._waiting.put(None)

    def _run(self) -> None:
        while (item := self._waiting.get()) and not self._closed:
            what, work = item
            try:
                work()
            except (Unavailable, UnknownVoice):
                pass  # The server is stopping, or the voice was deleted or renamed while it waited.
            except SonorantError as error:
                logger.warning("%s failed: %s", what, error)
            except Exception:
                logger.exception("%s failed", what)
            if not self.waiting:  # Preparing a run of voices leaves up to 300 MB free in the heap.
                return_freed_memory()
