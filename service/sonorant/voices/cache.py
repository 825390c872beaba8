"""An LRU cache in memory, in which simultaneous misses share one piece of work."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from threading import Event, Lock
from typing import Generic, TypeVar

from cachetools import LRUCache

from sonorant.scheduling.caller import Caller

T = TypeVar("T")


class _Work(Generic[T]):
    """A value being made on the thread of the leader, who asked first, for any followers too."""

    def __init__(self, leader: Caller) -> None:
        self.leader = leader
        self.followers = 0
        self.given_up = False
        self.fraction: float | None = None
        self.finished = Event()
        self.value: T | None = None
        self.error: Exception | None = None

    def gone(self) -> bool:
        """The work goes on for as long as anybody wants it."""
        self.given_up = self.given_up or (not self.followers and self.leader.gone())
        return self.given_up

    def background(self) -> bool:
        """Work begun ahead of time becomes urgent when a request waits for it."""
        return self.leader.background() and not self.followers

    def progress(self, fraction: float) -> None:
        self.fraction = fraction
        self.leader.progress(fraction)


class SharedCache(Generic[T]):
    """Holds values up to a sum of their sizes. Any thread may use it."""

    def __init__(self, capacity: float, size_of: Callable[[T], float] = lambda value: 1) -> None:
        self._lock = Lock()
        self._values = LRUCache[Hashable, T](capacity, size_of)
        self._working: dict[Hashable, _Work[T]] = {}

    @property
    def full(self) -> bool:
        """Whether one more value like the others would evict one."""
        values = self._values
        return values.currsize + values.currsize / max(1, len(values)) > values.maxsize

    def __contains__(self, key: Hashable) -> bool:
        with self._lock:
            return key in self._values or key in self._working

    def get(self, key: Hashable, make: Callable[[Caller], T], caller: Caller) -> tuple[T, bool]:
        """The value, and whether it was a hit, which it is unless this call ran `make`.

        `make` is given a caller that stands for everyone who waits for the value.
        """
        mine = _Work[T](caller)
        while True:
            with self._lock:
                if key in self._values:
                    return self._values[key], True
                work = self._working.setdefault(key, mine)
                work.followers += work is not mine
            if work is mine:
                return self._lead(key, mine, make), False
            if (value := self._follow(work, caller)) is not None:
                return value, True

    def _lead(self, key: Hashable, work: _Work[T], make: Callable[[Caller], T]) -> T:
        try:
            work.value = make(Caller(work.gone, work.background, work.progress, work.leader.name))
            return work.value
        except Exception as error:
            work.error = error
            raise
        finally:
            with self._lock:
                del self._working[key]
                if work.value is not None:
                    with suppress(ValueError):  # It is larger than the whole cache.
                        self._values[key] = work.value
                if not work.followers:
                    work.error = None  # Its traceback would keep `make`'s audio in a cycle.
            work.finished.set()

    def _follow(self, work: _Work[T], caller: Caller) -> T | None:
        """None if the leader gave the work up just as this caller joined it."""
        reported = None

        def poll(timeout: float) -> bool:
            nonlocal reported
            finished = work.finished.wait(timeout)
            if (fraction := work.fraction) is not None and fraction != reported:
                caller.progress(reported := fraction)
            return finished

        try:
            caller.wait(poll)
        finally:
            with self._lock:
                work.followers -= 1
        if work.error and not work.given_up:
            raise work.error
        return work.value
