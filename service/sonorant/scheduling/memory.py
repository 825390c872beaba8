"""The memory budget: how much the server holds for its requests, and who waits for room.

The budget is cut into shares, so that hours of transcription cannot keep a short reference
waiting. Nobody deadlocks, because a request takes shares in one order: a body's first, and then at
most one other at a time.
"""

import time
from collections import deque
from threading import Condition
from typing import Protocol, Self, runtime_checkable

from sonorant.engines.allocator import return_freed_memory
from sonorant.engines.catalogue import Model
from sonorant.errors import Unavailable
from sonorant.scheduling.caller import Caller
from sonorant.settings import Settings

MIB = 2**20

_DEFAULT_BYTES = 1536 * MIB
"""Without the language models' caches and jobs. The shares below add up to it."""
_MAX_DEFAULT_JOB_BYTES = 16 * 1024 * MIB
_SHORT_CLIP_BYTES = 8 * MIB
"""Two minutes, at the recogniser's sample rate."""
_TRIM_AFTER_BYTES = 96 * MIB
"""Freeing this much is worth the page faults that the model's next step then takes."""


class Share:
    """A semaphore that counts bytes, and serves its waiters in order. Any thread may use it.

    A claim that is larger than the whole share is served too, once it has the share to itself.
    """

    def __init__(self, capacity: int, max_wait: float = 0) -> None:
        """`max_wait` bounds a wait for room, in seconds, but not background work's. 0 is none."""
        self.capacity = capacity
        self._max_wait = max_wait
        self.held = 0
        self._peak = 0
        self._line: deque[object] = deque()
        self._changed = Condition()

    @property
    def waiting(self) -> int:
        return len(self._line)

    def claim(self, size: int, caller: Caller) -> "Claim":
        """Wait for room. This raises if the caller leaves meanwhile, or has waited too long."""
        if claim := self.try_claim(size):
            return claim
        ticket, began = object(), time.monotonic()

        def take(timeout: float) -> Claim | None:
            with self._changed:
                if self._changed.wait_for(
                    lambda: self._line[0] is ticket and self._fits(size), timeout
                ):
                    return self._take(size)
            if 0 < self._max_wait < time.monotonic() - began and not caller.background():
                raise Unavailable(f"the server had no memory free within {self._max_wait:g} s")
            return None

        with self._changed:
            self._line.append(ticket)
        try:
            return caller.wait(take)
        finally:
            with self._changed:
                self._line.remove(ticket)
                self._changed.notify_all()

    def try_claim(self, size: int) -> "Claim | None":
        """None if it would have to wait. A claim of nothing never has to."""
        with self._changed:
            return self._take(size) if not size or (not self._line and self._fits(size)) else None

    def give_back(self, size: int) -> None:
        """For a `Claim`. The end of a busy spell also returns freed memory to the system."""
        with self._changed:
            self.held -= size
            self._changed.notify_all()
            if self.held or self._line:
                return
            peak, self._peak = self._peak, 0
        if peak >= _TRIM_AFTER_BYTES:
            return_freed_memory()

    def _fits(self, size: int) -> bool:
        return not self.held or self.held + size <= self.capacity

    def _take(self, size: int) -> "Claim":
        self.held += size
        self._peak = max(self._peak, self.held)
        return Claim(self, size)


class Claim:
    """Bytes of a share, held until the end of a `with`. One thread at a time may use it."""

    def __init__(self, share: Share, size: int) -> None:
        self.share = share
        self._size = size

    def shrink_to(self, size: int) -> None:
        if (spare := self._size - size) > 0:
            self._size = size
            self.share.give_back(spare)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.shrink_to(0)


@runtime_checkable
class _CachesPrompts(Protocol):
    def limit_caches(self, max_bytes: int) -> None: ...


class MemoryBudget:
    """`Settings.memory_bytes`, in shares. They all grow and shrink with it, in proportion."""

    def __init__(self, settings: Settings, model: Model) -> None:
        cache_bytes, job_bytes = model.cache_bytes, model.job_bytes
        all_jobs = min(settings.max_queue * job_bytes, _MAX_DEFAULT_JOB_BYTES)
        default = _DEFAULT_BYTES + cache_bytes + all_jobs
        self.total = settings.memory_bytes or default

        def scaled(size: int) -> int:
            return size * self.total // default

        def share(size: int) -> Share:
            return Share(scaled(size), settings.max_wait)

        self.small_bodies = share(128 * MIB)
        self.large_bodies = share(192 * MIB)
        self.replies = share(32 * MIB)
        self.references = share(160 * MIB)
        self.short_clips = share(32 * MIB)
        self.long_work = share(896 * MIB)
        """For refinements and long clips. It holds two transcriptions of two hours."""
        # Nobody waits on the rest here: a cache evicts, and the queue holds new jobs back.
        self.voice_cache_bytes = scaled(96 * MIB)
        self.model_cache_bytes = scaled(cache_bytes)
        self.max_jobs = max(1, scaled(all_jobs) // job_bytes) if job_bytes else None
        """How many of the model's jobs may have begun. None if they are too small to count."""

    @property
    def shares(self) -> dict[str, Share]:
        return {name: share for name, share in vars(self).items() if isinstance(share, Share)}

    @property
    def held(self) -> int:
        return sum(share.held for share in self.shares.values())

    @property
    def waiting(self) -> int:
        return sum(share.waiting for share in self.shares.values())

    def limit_caches_of(self, engine: object) -> None:
        if self.model_cache_bytes and isinstance(engine, _CachesPrompts):
            engine.limit_caches(self.model_cache_bytes)

    def claim_for_clip(self, size: int, caller: Caller) -> Claim:
        """For audio that is transcribed, encoded or decoded."""
        share = self.short_clips if size <= _SHORT_CLIP_BYTES else self.long_work
        return share.claim(size, caller)
