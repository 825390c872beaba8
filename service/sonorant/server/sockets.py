"""What every port does with its sockets: accepting, noticing a hang-up, lingering and draining."""

import logging
import math
import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Generic, TypeVar

logger = logging.getLogger(__name__)

# On a full server, a client that takes longer than this to send or to read one slice is evicted.
# A reader gets longer, because cutting it wastes the model's work.
SEND_STALL_SECONDS, READ_STALL_SECONDS = 0.5, 3.0
POLL_SECONDS = 0.1
LINGER_SECONDS = 1.0
UNWIND_SECONDS = 1.0  # for a thread to return once its connection is cut
_SLICE_BYTES = 64 * 1024
# `poll` opens no descriptor of its own and has no limit on their numbers. Windows lacks it.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class ClientSocket(socket.socket):
    """An accepted socket. One thread may read while another writes, and any may cut it."""

    def __init__(self, accepted: socket.socket, write_timeout: float) -> None:
        super().__init__(fileno=accepted.detach())
        self.bytes_sent = 0
        self.stalled_at = math.inf
        """When the wait for the client that is in progress, if any, will count as a stall."""
        self.cut_by_shutdown = False
        self.before_shutdown_cut: Callable[[], None] = lambda: None
        self.settimeout(write_timeout)
        with suppress(OSError):
            # Nagle's algorithm would hold the first audio behind the headers for 40 ms.
            self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # Limit unsent data. Otherwise the kernel buffers megabytes, and a client that reads at
            # the pace of speech takes minutes to make room for the next write.
            if hasattr(socket, "TCP_NOTSENT_LOWAT"):
                self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 2 * _SLICE_BYTES)

    def ready(self, timeout: float, event: int = selectors.EVENT_READ) -> bool:
        with _Selector() as selector:
            selector.register(self, event)
            return bool(selector.select(timeout))

    def read(self, timeout: float, size: int = _SLICE_BYTES) -> bytes | None:
        """The next bytes: empty at the end of the stream, and None if none come in time."""
        return super().recv(size) if self.ready(timeout) else None

    def write(self, data: bytes) -> None:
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

    def gone(self) -> bool:
        """Whether the client has hung up. Ask only while no other thread is reading."""
        try:
            return self.cut_by_shutdown or (self.ready(0) and not super().recv(1, socket.MSG_PEEK))
        except (OSError, ValueError):
            return True

    def cut(self) -> None:
        """End the connection, waking any thread that is blocked on it."""
        with suppress(OSError):
            self.shutdown(socket.SHUT_RDWR)

    def linger(self, seconds: float = LINGER_SECONDS) -> None:
        """End the output, and discard input for a moment before closing.

        Closing with unread input sends a reset, which can make the client lose the reply.
        """
        deadline = time.monotonic() + seconds
        with suppress(OSError):
            self.shutdown(socket.SHUT_WR)
            while self.read(deadline - time.monotonic()) and time.monotonic() < deadline:
                pass


Client = TypeVar("Client", bound=ClientSocket)


class Listener(socket.socket, Generic[Client]):
    """Accepts sockets, makes each a `Client` with `wrap`, and keeps track of them.

    One thread accepts. The list is replaced and never modified, so any thread may read it.
    """

    def __init__(
        self,
        bound: socket.socket,
        wrap: Callable[[socket.socket], Client],
        stopping: threading.Event,
    ) -> None:
        super().__init__(fileno=bound.detach())
        self.settimeout(POLL_SECONDS)
        self._wrap = wrap
        self._stopping = stopping
        self._clients: list[Client] = []

    @property
    def clients(self) -> list[Client]:
        """Those that have not been closed."""
        return [client for client in self._clients if client.fileno() != -1]

    def accept(self) -> tuple[Client, Any]:
        """Raises only `ConnectionError`, after which the caller should try again."""
        try:
            accepted, address = super().accept()
        except OSError as error:
            is_passing = isinstance(error, TimeoutError | ConnectionError)
            if not is_passing and not self._stopping.wait(POLL_SECONDS):
                logger.warning("Cannot accept a connection: %s", error)  # too many open files, say
            raise ConnectionAbortedError from error
        client = self._wrap(accepted)
        self._clients = [*self.clients, client]
        return client, address

    def drain(self, timeout: float, wait: Callable[[float], None]) -> None:
        """Cut the connections that outlast the timeout. `wait` returns once all have ended."""
        wait(timeout)
        if late := self.clients:
            logger.warning("Cut %d connection(s) that outlasted the shutdown timeout", len(late))
        for client in late:
            client.before_shutdown_cut()
            client.cut_by_shutdown = True
            client.cut()
        wait(UNWIND_SECONDS)
