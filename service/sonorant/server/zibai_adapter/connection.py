"""One client's socket, as zibai reads and writes it."""

import json
import logging
import math
import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from http import HTTPStatus
from typing import Any

from sonorant.api.http.errors import error_body
from sonorant.server.sockets import ClientSocket
from sonorant.settings import Settings

logger = logging.getLogger(__name__)


class ReadTimeout(ConnectionAbortedError):
    """A read passed its deadline. It is not a `TimeoutError`, which zibai would retry."""


class State(Enum):
    """A connection's life. It goes down this list, and from `ANSWERED` round again."""

    QUEUED = auto()
    """Accepted, and waiting for one of zibai's threads."""
    IDLE = auto()
    """Its thread is waiting for the first byte of a request."""
    READING_HEAD = auto()
    """Bytes have come that are not yet a request's whole head. This still counts as idle."""
    SERVING = auto()
    """The app has a request."""
    ANSWERED = auto()
    """The app is done, and the connection will be kept alive."""
    UPGRADED = auto()
    """It has left HTTP for good: zibai's writes are discarded and its reads fail."""
    CLOSING = auto()
    """It takes no more requests."""
    ENDED = auto()
    """Cut or closed, so its thread is about to be free. Any state can lead here, and none away."""


_AWAITING_REQUEST = (State.QUEUED, State.IDLE, State.READING_HEAD)


class Connection(ClientSocket):
    """An accepted socket that enforces deadlines and knows where it is in the HTTP cycle.

    The zibai thread that serves it owns it and makes every change of state but one: any thread may
    end it, with `cut`, `close_if_idle` or `refuse_if_queued`. The state changes only under the
    lock, which is never held while waiting for the client. Other threads read the public
    attributes without the lock, as hints for choosing whom to evict.
    """

    def __init__(
        self,
        accepted: socket.socket,
        settings: Settings,
        stopping: threading.Event,
        on_recv: Callable[["Connection"], None],
    ) -> None:
        super().__init__(accepted, settings.write_timeout)
        self.accepted_at = time.monotonic()
        self.settings = settings
        self.draining = stopping.is_set
        self._on_recv = on_recv
        self._lock = threading.RLock()
        self._state = State.QUEUED
        self._idle_since = self.accepted_at
        self.read_deadline = math.inf

    @property
    def idle_since(self) -> float:
        """When it began to wait for a request, or infinity if it is not waiting for one."""
        return self._idle_since if self._state in _AWAITING_REQUEST else math.inf

    @property
    def ended(self) -> bool:
        return self._state is State.ENDED

    # Called by zibai, on the serving thread.

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        with self._lock:
            if self._state in (State.UPGRADED, State.CLOSING, State.ENDED):
                raise ConnectionAbortedError
            if self._state in (State.QUEUED, State.ANSWERED):
                self._become_idle()
        self._on_recv(self)
        left = self.read_deadline - time.monotonic()
        data = self.read(left, size) if left > 0 else None
        if data is None:
            self._move(State.READING_HEAD, to=State.IDLE)  # too slow is not malformed: no 400
            raise ReadTimeout
        if data:
            self._move(State.IDLE, to=State.READING_HEAD)
        return data

    def sendall(self, data: Any, flags: int = 0, /) -> None:
        if self._state is not State.UPGRADED:
            self.write(data)

    def close(self) -> None:
        if not self.draining() and self._move(State.READING_HEAD, to=State.CLOSING):
            self._send_error(400, "the request is not plain HTTP, or its head is too long")
        if self._state in (State.UPGRADED, State.CLOSING):
            self.linger()
        with self._lock:
            self._state = State.ENDED
            super().close()

    # Called for the app, on the serving thread.

    def begin_request(self) -> None:
        self._move(*_AWAITING_REQUEST, State.ANSWERED, to=State.SERVING)
        self.bytes_sent = 0
        self.read_deadline = time.monotonic() + self.settings.upload_timeout

    def end_request(self, *, keep_alive: bool) -> None:
        self._move(State.SERVING, to=State.ANSWERED if keep_alive else State.CLOSING)

    def upgrade(self) -> None:
        self._move(State.SERVING, to=State.UPGRADED)

    def reset_on_close(self) -> None:
        with suppress(OSError):
            self.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    # Called from any thread.

    def cut(self) -> None:
        """Wake the serving thread, which then closes the connection."""
        with self._lock:
            self._state = State.ENDED
            super().cut()

    def close_if_idle(self) -> bool:
        """End the connection if it is waiting for a request and has no unread input."""
        with self._lock:
            if self._state not in _AWAITING_REQUEST or self.ready(0):
                return False
            has_thread = self._state is not State.QUEUED
            self.cut()
            if not has_thread:
                super().close()
            return True

    def refuse_if_queued(self) -> bool:
        """Answer 503 and close, if the connection is still waiting for a thread."""
        with self._lock:
            if not self._move(State.QUEUED, to=State.ENDED):
                return False
            limit = self.settings.max_connections
            self._send_error(503, f"too many connections: the limit is {limit}", "Retry-After: 1")
            self.linger(0)
            super().close()
            return True

    def _move(self, *sources: State, to: State) -> bool:
        """Change state if the connection is in one of `sources`, and say whether it was."""
        with self._lock:
            if moved := self._state in sources:
                self._state = to
            return moved

    def _become_idle(self) -> None:
        now = time.monotonic()
        if self._state is State.ANSWERED:  # a new connection has been idle since it was accepted
            self._idle_since = now
        self._state = State.IDLE
        self.read_deadline = now + self.settings.idle_timeout
        if self.draining():
            raise ConnectionAbortedError

    def _send_error(self, status: int, cause: str, *headers: str) -> None:
        """Write an error reply by hand, for a request that never reaches the app."""
        body = json.dumps(error_body(status, cause))
        lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", *headers, "Connection: close"]
        lines += ["Content-Type: application/json", f"Content-Length: {len(body)}", "", body]
        with suppress(OSError):
            logger.info("%s %d: %s", self.getpeername()[0], status, cause)
            self.write("\r\n".join(lines).encode())
