"""Counting an upload against the memory budget as it arrives."""

import math
import time

from kui.wsgi import HTTPException

from sonorant.engines.catalogue import MIB
from sonorant.errors import Unavailable
from sonorant.scheduling.caller import Caller, Priority
from sonorant.scheduling.memory import Claim, MemoryBudget
from sonorant.settings import Settings

_FREE_BYTES = 64 * 1024
"""A body this short never waits, so plain text is served however full the budget is."""
_BRIEF_BYTES = 4 * MIB
_COPIES_WHILE_PARSED, _COPIES_KEPT = 4, 2
"""JSON is bytes, text, a string and the audio in that at once. The first and the last are kept."""


class BodyMeter:
    """The claim of one body, WebSocket message or streamed recording, for what has arrived of it.

    It lasts until `close`.
    """

    def __init__(
        self, memory: MemoryBudget, settings: Settings, caller: Caller, declared: int = 0
    ) -> None:
        """`declared` is the body's length, or 0 if that is unknown."""
        self._settings = settings
        self._pool = memory.bodies
        self._claim = Claim(memory.bodies, Priority.BRIEF, caller)
        self._declared = declared
        self._received = 0
        self._deadline = math.inf

    def add(self, size: int) -> None:
        """Count bytes that have come. This waits until there is room to parse them."""
        self._received += size
        if self._received <= _FREE_BYTES:
            return
        # These have no place in the queue yet, and each keeps a connection's thread.
        if not self._claim.size and (waiting := self._pool.waiting) >= self._settings.max_queue:
            raise Unavailable(f"the queue is full: {waiting} uploads are waiting for memory")
        if max(self._declared, self._received) > _BRIEF_BYTES:
            self._claim.own_priority = Priority.BULK
        began = time.monotonic()
        self._pool.resize(self._claim, _COPIES_WHILE_PARSED * self._received)
        waited = time.monotonic() - began
        self._deadline = min(self._deadline, began + self._settings.upload_timeout) + waited

    def check_deadline(self, extra_seconds: float = 0.0) -> None:
        """Raise if it has held its room for longer than an upload may take."""
        if time.monotonic() > self._deadline + extra_seconds:
            raise HTTPException(408, content="an upload did not arrive in time")

    def parsed(self) -> None:
        self._pool.resize(self._claim, min(self._claim.size, _COPIES_KEPT * self._received))

    def close(self) -> None:
        """Give the room back. The meter can then count another message."""
        self._claim.close()
        self._received, self._deadline = 0, math.inf
