"""One client's socket, as zibai reads and writes it.

zibai retries a read for ever and gives the app no socket. It does call `recv`, `sendall` and
`close` on whatever the listener accepted, so deadlines and hang-up detection live in those.
"""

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
from http import HTTPStatus
from typing import TYPE_CHECKING

from sonorant.api.errors import error_body
from sonorant.settings import Settings

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

logger = logging.getLogger(__name__)

SLICE_BYTES = 64 * 1024
# On a full server, the time that a client gets to send or to take a slice. A reader has longer,
# since cutting it wastes the model's work.
SENDER_PATIENCE_SECONDS, READER_PATIENCE_SECONDS = 0.5, 3.0
_LINGER_SECONDS = 1.0
# `poll` opens no descriptor of its own and takes any number; Windows has only `select`.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class ReadTimeout(ConnectionAbortedError):
    """Not a `TimeoutError`, which zibai would retry."""


class Connection(socket.socket):
    def __init__(
        self,
        accepted: socket.socket,
        settings: Settings,
        stopping: threading.Event,
        on_read: Callable[["Connection"], None],
    ) -> None:
        super().__init__(fileno=accepted.detach())
        self.stopping = stopping
        self.accepted_at = time.monotonic()
        self.idle_since: float | None = self.accepted_at
        """When it began to wait for a request; None while it has one."""
        self.stalled_at = math.inf
        """When its client will have kept a request waiting for too long, if the server is full."""
        self.has_thread = False
        self.ending = False
        """Whether it has been cut, so that its thread is about to be free."""
        self.bytes_sent = 0
        """Since its latest request began."""
        self._settings = settings
        self._on_read = on_read
        self._lock = threading.Lock()
        self._deadline: float | None = None  # None until the wait for the next request begins
        self._unparsed = False  # whether bytes have come that are not yet a request
        self._last = False
        self._taken = False
        self._tune()

    def _tune(self) -> None:
        with suppress(OSError):
            # Nagle's algorithm would hold the first audio behind the headers for 40 ms.
            self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # Without this the kernel takes megabytes, and then a listener at the pace of speech
            # takes minutes to make room for one more write.
            if hasattr(socket, "TCP_NOTSENT_LOWAT"):
                self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 2 * SLICE_BYTES)

    # What zibai calls

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        with self._lock:
            if self._last or self.ending:
                raise ConnectionAbortedError
            self.has_thread = True
        self._on_read(self)
        if self._deadline is None:
            self._deadline = time.monotonic() + self._settings.idle_timeout
            self._become_idle()
        left = self._deadline - time.monotonic()
        data = self.read(size, left) if left > 0 else None
        if data is None:
            self._unparsed = False
            raise ReadTimeout
        if data and self.idle_since is not None:
            self._unparsed = True
        return data

    def sendall(self, data: "ReadableBuffer", flags: int = 0, /) -> None:
        if not self._taken:
            self.write(data)

    def close(self) -> None:
        if self._unparsed and not self.stopping.is_set():
            self._last = True
            self._refuse(400, "the request is not plain HTTP, or its head is too long")
        with self._lock:
            self.idle_since = None
        if self._last:
            self._linger()
        self._unparsed = self._last = False
        super().close()

    # What the server calls

    def begin_request(self) -> None:
        with self._lock:
            self.idle_since = None
        self._unparsed, self.bytes_sent = False, 0
        self._deadline = time.monotonic() + self._settings.upload_timeout

    def end_request(self, *, last: bool) -> None:
        self._deadline = None
        self._last = last or self._taken

    def take(self) -> None:
        """Leave HTTP: from now on only `read` and `write` reach the client."""
        self._taken = True

    def read(self, size: int, timeout: float) -> bytes | None:
        """Some bytes, or none at the end of the stream, or None if nothing comes in time."""
        return super().recv(size) if self._readable(timeout) else None

    def write(self, data: "ReadableBuffer") -> None:
        # The timeout covers a whole `sendall`, and is meant for stalled readers, not slow ones.
        view = memoryview(data)
        for start in range(0, len(view), SLICE_BYTES):
            with self.awaiting_client(READER_PATIENCE_SECONDS):
                super().sendall(piece := view[start : start + SLICE_BYTES])
            self.bytes_sent += len(piece)

    @contextmanager
    def awaiting_client(self, patience: float) -> Iterator[None]:
        self.stalled_at = time.monotonic() + patience
        try:
            yield
        finally:
            self.stalled_at = math.inf

    def gone(self) -> bool:
        try:
            return self._readable(0) and not super().recv(1, socket.MSG_PEEK)
        except (OSError, ValueError):
            return True

    def dismiss(self) -> bool:
        """End the connection if it is only waiting for a request."""
        with self._lock:
            if self.idle_since is None or self._readable(0):
                return False
            self.idle_since = None
            self._unparsed = False
            self.cut()
            if not self.has_thread:
                super().close()
            return True

    def turn_away(self) -> bool:
        """Answer 503 if the connection is still waiting for a thread."""
        with self._lock:
            if self.has_thread or self.idle_since is None:
                return False
            self.idle_since, self.ending = None, True
            limit = self._settings.max_connections
            self._refuse(503, f"too many connections: the limit is {limit}", "Retry-After: 1")
            with suppress(OSError):
                self.read(SLICE_BYTES, 0)  # closing on unread bytes would reset the reply away
            super().close()
            return True

    def cut(self) -> None:
        """Wake the thread that serves this connection, which then closes it."""
        self.ending = True
        with suppress(OSError):
            self.shutdown(socket.SHUT_RDWR)

    def reset_on_close(self) -> None:
        with suppress(OSError):
            self.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def _become_idle(self) -> None:
        with self._lock:
            self.idle_since = self.idle_since or time.monotonic()
        if self.stopping.is_set():
            raise ConnectionAbortedError

    def _refuse(self, status: int, cause: str, *headers: str) -> None:
        """For what never reaches the app. zibai says nothing to what it cannot parse."""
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
        """Discard input for a moment: closing on unread bytes would reset the reply away."""
        deadline = time.monotonic() + _LINGER_SECONDS
        with suppress(OSError):
            self.shutdown(socket.SHUT_WR)
            while (left := deadline - time.monotonic()) > 0 and self.read(SLICE_BYTES, left):
                pass
