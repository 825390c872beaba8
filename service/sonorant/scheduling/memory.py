"""The memory budget: how much the server holds for its requests, and who waits for room.

Nobody deadlocks, because a request claims room for its body first, and then for one piece of work
at a time.
"""

import time
from collections.abc import Callable
from threading import Condition
from typing import Self

from sonorant.engines.allocator import return_freed_memory
from sonorant.engines.catalogue import MIB, Model
from sonorant.engines.machine import usable_memory
from sonorant.errors import Unavailable
from sonorant.scheduling.caller import FOREGROUND, Caller, Priority
from sonorant.settings import Settings

RESERVE = 0.2
"""The share of the memory, and of the cores, that is kept for brief work."""

_LEAST_DEFAULT_BYTES = 256 * MIB
_TRIM_AFTER_BYTES = 96 * MIB
"""Freeing this much is worth the page faults that the model's next step then takes."""


class MemoryPool:
    """A semaphore that counts bytes. Any thread may use it.

    Claims of one priority are served oldest first. Each priority may always hold one claim, however
    large, so no kind of work can lock out another.
    """

    def __init__(self, capacity: int, max_wait: float = 0) -> None:
        """`max_wait` bounds a wait for room, in seconds, but not background work's. 0 is none."""
        self.capacity = capacity
        self.make_room: Callable[[int], object] = lambda size: None
        """Asked to free that many bytes, before a claim is tried."""
        self._max_wait = max_wait
        self._claims: list[Claim] = []
        self._peak = 0
        self._changed = Condition()

    @property
    def held(self) -> int:
        return sum(claim.size for claim in tuple(self._claims))

    @property
    def waiting(self) -> int:
        return sum(claim.is_waiting for claim in tuple(self._claims))

    def claim(self, size: int, priority: Priority, caller: Caller) -> "Claim":
        self.make_room(size)
        claim = Claim(self, priority, caller)
        self.resize(claim, size)
        return claim

    def try_claim(self, size: int, priority: Priority) -> "Claim | None":
        """None if it would have to wait."""
        claim = Claim(self, priority, FOREGROUND)
        with self._changed:
            if not self._take(claim, size):
                return None
            self._claims.append(claim)
        return claim

    def resize(self, claim: "Claim", size: int) -> None:
        """Growing waits for room. It raises if the caller leaves, or has waited too long."""
        began = time.monotonic()

        def take(timeout: float) -> bool:
            with self._changed:
                if self._changed.wait_for(lambda: self._take(claim, size), timeout):
                    return True
            if 0 < self._max_wait < time.monotonic() - began and not claim.caller.background():
                raise Unavailable(f"the server had no memory free within {self._max_wait:g} s")
            return False

        with self._changed:
            if claim not in self._claims:
                self._claims.append(claim)
            claim.is_waiting = not self._take(claim, size)
        try:
            if claim.is_waiting:
                claim.caller.wait(take)
            self._peak = max(self._peak, self.held)
        finally:
            self._settle(claim)

    def _take(self, claim: "Claim", size: int) -> bool:
        if size > claim.size and not self._has_room_for(claim, size):
            return False
        claim.size, claim.is_waiting = size, False
        return True

    def _has_room_for(self, claim: "Claim", size: int) -> bool:
        for older in self._claims:
            if older is claim:
                break
            if older.is_waiting and older.priority is claim.priority:
                return False
        # What waiters hold is left out, or uploads that are half done could wait for each other.
        others = [each for each in self._claims if each is not claim and not each.is_waiting]
        limit = self.capacity * (1 if claim.priority is Priority.BRIEF else 1 - RESERVE)
        if sum(each.size for each in others) + size <= limit:
            return True
        return all(each.priority is not claim.priority for each in others)

    def _settle(self, claim: "Claim") -> None:
        """Wake the waiters. The end of a busy spell also returns freed memory to the system."""
        with self._changed:
            claim.is_waiting = False
            if not claim.size:
                self._claims.remove(claim)
            self._changed.notify_all()
            if self._claims:
                return
            peak, self._peak = self._peak, 0
        if peak >= _TRIM_AFTER_BYTES:
            return_freed_memory()


class Claim:
    """Bytes of a pool, held until it is closed. One thread at a time may use it."""

    def __init__(self, pool: MemoryPool, priority: Priority, caller: Caller) -> None:
        self.pool = pool
        self.own_priority = priority
        self.caller = caller
        self.size = 0
        self.is_waiting = False

    @property
    def priority(self) -> Priority:
        return self.caller.priority(self.own_priority)

    def close(self) -> None:
        if self.size:
            self.pool.resize(self, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class MemoryBudget:
    """All that the server holds beside its default model: two pools, and the prepared voices."""

    def __init__(self, settings: Settings, default_model: Model) -> None:
        half_of_the_rest = (usable_memory() - default_model.weight_bytes) // 2
        self.total = settings.memory_bytes or max(half_of_the_rest, _LEAST_DEFAULT_BYTES)
        self.voice_cache_bytes = self.total // 16
        self.bodies = MemoryPool(self.total // 5, settings.max_wait)
        rest = self.total - self.voice_cache_bytes - self.bodies.capacity
        self.work = MemoryPool(rest, settings.max_wait)
        """For decoded audio and jobs. The other models that are loaded lessen its capacity."""

    @property
    def held(self) -> int:
        return self.bodies.held + self.work.held

    @property
    def waiting(self) -> int:
        return self.bodies.waiting + self.work.waiting
