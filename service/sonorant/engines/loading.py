"""Loading a second model while the first goes on speaking."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from threading import Lock, Thread, get_native_id
from typing import Generic, TypeVar

T = TypeVar("T")

_NICENESS = 6
"""A quarter of the usual share of a core. With much less, a busy machine would never finish."""


class BackgroundLoad(Generic[T]):
    """Loads once, at first use, on a thread of its own. Any thread may use it."""

    def __init__(self, load: Callable[[], T], *, gives_way: bool = True) -> None:
        self._load = load
        self._gives_way = gives_way
        self._lock = Lock()
        self._future: Future[T] | None = None

    def start(self) -> Future[T]:
        """The load that is running or has succeeded. One that failed is tried again."""
        with self._lock:
            if self._future is None or (self._future.done() and self._future.exception()):
                future: Future[T] = Future()
                Thread(target=self._run, args=[future], daemon=True).start()
                self._future = future  # Only now, since a thread can fail to start.
            return self._future

    def _run(self, future: Future[T]) -> None:
        # A core that the worker has to share stalls all of its threads. Only Linux gives each
        # thread its own priority.
        if sys.platform == "linux" and self._gives_way:
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, get_native_id(), os.nice(0) + _NICENESS)
        try:
            future.set_result(self._load())
        except Exception as error:
            future.set_exception(error)
        except BaseException as error:  # A library's `sys.exit`, or a Rust panic.
            # Raised again as it is, it would end the worker's thread.
            future.set_exception(RuntimeError(f"loading ended with {error!r}"))
