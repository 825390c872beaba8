"""Counting an upload against the memory budget as it arrives."""

import math
import time

from sonorant.errors import Unavailable
from sonorant.scheduling.caller import Caller
from sonorant.scheduling.memory import MIB, Claim, MemoryBudget
from sonorant.settings import Settings

_FREE_BYTES = 64 * 1024
"""A body this short never waits, so plain text is served however full the budget is."""
_FIRST_GUESS_BYTES, _SMALL_BYTES = MIB // 2, 4 * MIB
_COPIES_WHILE_PARSED, _COPIES_KEPT = 4, 2
"""JSON is bytes, text, a string and the audio in that at once. The first and the last are kept."""


class BodyMeter:
    """The claim of one body, WebSocket message or streamed recording. It lasts until `close`.

    Room is claimed for the whole body at once. If bodies claimed it piece by piece, several could
    fill a share between them and none would ever finish.
    """

    def __init__(
        self, memory: MemoryBudget, settings: Settings, caller: Caller, declared: int = 0
    ) -> None:
        """`declared` is the body's length, or 0 if that is unknown."""
        self._memory = memory
        self._settings = settings
        self._caller = caller
        self._likely_sizes = (declared, _FIRST_GUESS_BYTES, _SMALL_BYTES, settings.max_body_bytes)
        self._received = 0
        self._covered = _FREE_BYTES
        self._claim: Claim | None = None
        self._claimed_at = math.inf

    @property
    def overdue(self) -> bool:
        """Whether it has held its room for longer than an upload may take."""
        return time.monotonic() - self._claimed_at > self._settings.upload_timeout

    def add(self, size: int) -> None:
        """Count bytes that have come. This waits if they show that the body needs more room."""
        self._received += size
        if self._received <= self._covered:
            return
        self._covered = next(
            (total for total in self._likely_sizes if total >= self._received), self._received
        )
        small = self._covered <= _SMALL_BYTES
        share = self._memory.small_bodies if small else self._memory.large_bodies
        # These have no place in the queue yet, and each keeps a connection's thread.
        if share.waiting >= self._settings.max_queue:
            raise Unavailable(f"the queue is full: {share.waiting} uploads are waiting for memory")
        if self._claim:  # Nobody may wait for a share while holding a part of it.
            self._claim.shrink_to(0 if self._claim.share is share else self._received)
        claim = share.claim(_COPIES_WHILE_PARSED * self._covered, self._caller)
        self.close()
        self._claim, self._claimed_at = claim, time.monotonic()

    def parsed(self) -> None:
        if self._claim:
            self._claim.shrink_to(_COPIES_KEPT * self._received)

    def close(self) -> None:
        if self._claim:
            self._claim.shrink_to(0)
