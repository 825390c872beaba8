"""The front's end of one call to a replica."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any
from uuid import uuid4

import ray
from ray import cloudpickle
from ray.exceptions import RayActorError
from ray.serve.exceptions import BackPressureError, RequestCancelledError

from sonorant.errors import Unavailable
from sonorant.server.cluster.replica import WINDOW, Context, Work, steer
from sonorant.voices.cache import CANCELLED, POLL_SECONDS

PLACEMENT_SECONDS = 30


class Call:
    """One request to Serve, which routes it, counts it as load, and lets it finish in a scale-down.

    Its items stream back. Serve has no way to add to a request, so live text and credit go
    straight to the replica that took it.
    """

    def __init__(self, handle: Any, work: Work, abandoned: Callable[[], bool]) -> None:
        self._key = uuid4().hex
        self._abandoned = abandoned
        self._closed = False
        self._arrived: SimpleQueue[Any] = SimpleQueue()
        # Left to Ray, arrays would arrive read-only.
        pickled = cloudpickle.dumps(work)  # type: ignore[no-untyped-call]
        self._response = handle.remote(self._key, pickled)
        # Serve's stream cannot be read with a timeout, and a reader must notice its client leave.
        Thread(target=self._receive, name="sonorant-call", daemon=True).start()
        try:
            self._actor = self._next(time.monotonic() + PLACEMENT_SECONDS)
        except Exception:
            self.close()
            raise

    def items(self) -> Generator[Any]:
        """Raises if the work fails or its replica is lost. Closing cancels the work."""
        try:
            read = 0
            while (item := self._next()) is not ...:
                read += 1
                if read % (WINDOW // 2) == 0:
                    self._send(lambda context: context.credit.release(WINDOW // 2))
                yield item
        finally:
            self.close()

    def steer(self, action: Callable[[Context], object]) -> None:
        with _explained():
            if error := ray.get(self._send(action)):
                raise error

    def close(self) -> None:
        self._closed = True
        # Cancelling a request that was never placed raises the reason, which the reader has had.
        with suppress(Exception):
            self._response.cancel()

    def _send(self, action: Callable[[Context], object]) -> Any:
        return self._actor.__ray_call__.remote(steer, self._key, action)

    def _receive(self) -> None:
        try:
            with _explained():
                for item in self._response:
                    self._arrived.put(item)
            self._arrived.put(...)
        except Exception as error:
            self._arrived.put(error)

    def _next(self, deadline: float = math.inf) -> Any:
        while not (self._closed or self._abandoned()):
            try:
                item = self._arrived.get(timeout=POLL_SECONDS)
            except Empty:
                if time.monotonic() > deadline:
                    raise Unavailable(f"no replica had room for {PLACEMENT_SECONDS} s") from None
                continue
            if isinstance(item, Exception):
                raise item
            return item
        raise Unavailable(CANCELLED)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except BackPressureError:
        raise Unavailable("the queue is full: every replica is busy") from None
    except RequestCancelledError:
        raise Unavailable(CANCELLED) from None
    except RayActorError:
        raise Unavailable("the replica that had this request was lost") from None
