"""Loading a model on its own thread, so that any other goes on speaking."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext, suppress
from threading import Thread, get_native_id
from typing import TypeVar

T = TypeVar("T")

_NICENESS = 6
"""A quarter of the usual share of a core. With much less, a busy machine would never finish."""


def load_in_background(load: Callable[[], T], *, gives_way: bool = True) -> Future[T]:
    future: Future[T] = Future()

    def run() -> None:
        # A core that the worker has to share stalls all of its threads. Only Linux gives each
        # thread its own priority.
        if sys.platform == "linux" and gives_way:
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, get_native_id(), os.nice(0) + _NICENESS)
        try:
            with nullcontext() if gives_way else _collector_paused():
                loaded = load()
            future.set_result(loaded)
        except Exception as error:
            future.set_exception(error)
        except BaseException as error:  # A library's `sys.exit`, or a Rust panic.
            # Raised again as it is, it would end the worker's thread.
            future.set_exception(RuntimeError(f"loading ended with {error!r}"))

    Thread(target=run, daemon=True).start()
    return future


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Importing torch makes no garbage, but a quarter of its time goes on looking for some."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # This puts all objects in the oldest generation unvisited.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
