"""One client's socket, as zibai reads and writes it."""

import json
import logging
import math
import selectors
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from http import HTTPStatus
from typing import TYPE_CHECKING, Protocol

from sonorant.api.http.errors import error_body
from sonorant.settings import Settings

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

logger = logging.getLogger(__name__)

# On a full server, a client that takes longer than this to send or to read one slice is evicted.
# A reader gets longer, because cutting it wastes the model's work.
SEND_STALL_SECONDS, READ_STALL_SECONDS = 0.5, 3.0
_SLICE_BYTES = 64 * 1024
_LINGER_SECONDS = 1.0
# `poll` opens no descriptor of its own and has no limit on their numbers. Windows lacks it.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class RawStream(Protocol):
    """A connection that has left HTTP. One thread may read while another writes."""

    def read(self, timeout: float) -> bytes | None:
        """The next bytes: empty at the end of the stream, and None if none come in time."""

    def write(self, data: bytes) -> None: ...

    def cut(self) -> None:
        """End the connection, waking any thread that is blocked on it."""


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


class Connection(socket.socket):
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
        super().__init__(fileno=accepted.detach())
        self.accepted_at = time.monotonic()
        self.stalled_at = math.inf
        """When the wait for the client that is in progress, if any, will count as a stall."""
        self.bytes_sent = 0
        """Since the latest request began."""
        self.cut_by_shutdown = False
        self._settings = settings
        self._stopping = stopping
        self._on_recv = on_recv
        self._lock = threading.RLock()
        self._state = State.QUEUED
        self._idle_since = self.accepted_at
        self._read_deadline = math.inf
        with suppress(OSError):
            # Nagle's algorithm would hold the first audio behind the headers for 40 ms.
            self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # Limit unsent data. Otherwise the kernel buffers megabytes, and a client that reads at
            # the pace of speech takes minutes to make room for the next write.
            if hasattr(socket, "TCP_NOTSENT_LOWAT"):
                self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 2 * _SLICE_BYTES)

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
        left = self._read_deadline - time.monotonic()
        data = self.read(left, size) if left > 0 else None
        if data is None:
            self._move(State.READING_HEAD, to=State.IDLE)  # too slow is not malformed: no 400
            raise ReadTimeout
        if data:
            self._move(State.IDLE, to=State.READING_HEAD)
        return data

    def sendall(self, data: "ReadableBuffer", flags: int = 0, /) -> None:
        if self._state is not State.UPGRADED:
            self.write(data)

    def close(self) -> None:
        if not self._stopping.is_set() and self._move(State.READING_HEAD, to=State.CLOSING):
            self._send_error(400, "the request is not plain HTTP, or its head is too long")
        if self._state in (State.UPGRADED, State.CLOSING):
            self._linger()
        with self._lock:
            self._state = State.ENDED
            super().close()

    # Called for the app, on the serving thread.

    def begin_request(self) -> None:
        self._move(*_AWAITING_REQUEST, State.ANSWERED, to=State.SERVING)
        self.bytes_sent = 0
        self._read_deadline = time.monotonic() + self._settings.upload_timeout

    def extend_read_deadline(self, seconds: float) -> None:
        self._read_deadline += seconds

    def end_request(self, *, keep_alive: bool) -> None:
        self._move(State.SERVING, to=State.ANSWERED if keep_alive else State.CLOSING)

    def upgrade(self) -> None:
        self._move(State.SERVING, to=State.UPGRADED)

    def reset_on_close(self) -> None:
        with suppress(OSError):
            self.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    # I/O that bypasses zibai. After an upgrade, one thread may read while another writes.

    def read(self, timeout: float, size: int = _SLICE_BYTES) -> bytes | None:
        return super().recv(size) if self._readable(timeout) else None

    def write(self, data: "ReadableBuffer") -> None:
        # The socket's timeout covers a whole `sendall`. Slices keep a slow reader within it.
        view = memoryview(data)
        for start in range(0, len(view), _SLICE_BYTES):
            with self.stalls_after(READ_STALL_SECONDS):
                super().sendall(piece := view[start : start + _SLICE_BYTES])
            self.bytes_sent += len(piece)

    @contextmanager
    def stalls_after(self, seconds: float) -> Iterator[None]:
        """Mark a wait for the client, after `seconds` of which a full server may evict it."""
        self.stalled_at = time.monotonic() + seconds
        try:
            yield
        finally:
            self.stalled_at = math.inf

    # Called from any thread.

    def client_gone(self) -> bool:
        try:
            return self._readable(0) and not super().recv(1, socket.MSG_PEEK)
        except (OSError, ValueError):
            return True

    def cut(self) -> None:
        """Wake the serving thread, which then closes the connection."""
        with self._lock, suppress(OSError):
            self._state = State.ENDED
            self.shutdown(socket.SHUT_RDWR)

    def close_if_idle(self) -> bool:
        """End the connection if it is waiting for a request and has no unread input."""
        with self._lock:
            if self._state not in _AWAITING_REQUEST or self._readable(0):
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
            limit = self._settings.max_connections
            self._send_error(503, f"too many connections: the limit is {limit}", "Retry-After: 1")
            with suppress(OSError):
                self.read(timeout=0)  # see `_linger`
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
        self._read_deadline = now + self._settings.idle_timeout
        if self._stopping.is_set():
            raise ConnectionAbortedError

    def _send_error(self, status: int, cause: str, *headers: str) -> None:
        """Write an error reply by hand, for a request that never reaches the app."""
        body = json.dumps(error_body(status, cause))
        lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", *headers, "Connection: close"]
        lines += ["Content-Type: application/json", f"Content-Length: {len(body)}", "", body]
        with suppress(OSError):
            logger.info("%s %d: %s", self.getpeername()[0], status, cause)
            self.write("\r\n".join(lines).encode())

    def _readable(self, timeout: float) -> bool:
        with _Selector() as selector:
            selector.register(self, selectors.EVENT_READ)
            return bool(selector.select(timeout))

    def _linger(self) -> None:
        """Discard input for a moment before closing.

        Closing with unread input sends a reset, which can make the client lose the reply.
        """
        deadline = time.monotonic() + _LINGER_SECONDS
        with suppress(OSError):
            self.shutdown(socket.SHUT_WR)
            while (left := deadline - time.monotonic()) > 0 and self.read(left):
                pass
