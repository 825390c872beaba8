"""One client's socket, as zibai reads and writes it.

zibai retries a read for ever and gives the app no socket. It does call `recv`, `sendall` and
`close` on whatever the listener accepted, so deadlines and hang-up detection live in those.
"""

import json
import selectors
import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from sonorant.api.errors import error_body
from sonorant.settings import Settings

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

SLICE_BYTES = 64 * 1024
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
        self.idle_since: float | None = time.monotonic()
        """When it began to wait for a request; None while it has one."""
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
        if self._last:
            raise ConnectionAbortedError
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
            with suppress(OSError):
                self.write(_bad_request())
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
        self._unparsed = False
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
            super().sendall(view[start : start + SLICE_BYTES])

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
            return True

    def cut(self) -> None:
        """Wake the thread that serves this connection, which then closes it."""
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


def _bad_request() -> bytes:
    """zibai says nothing to what it cannot parse."""
    body = json.dumps(error_body(400, "the request is not plain HTTP, or its head is too long"))
    return (
        "HTTP/1.1 400 Bad Request\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n{body}"
    ).encode()
