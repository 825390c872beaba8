"""The listening socket, and how it makes room when every thread is taken."""

import logging
import socket
import threading
import time
from contextlib import suppress
from typing import Any

from sonorant.server.metrics import Metrics
from sonorant.server.zibai_adapter.connection import SEND_STALL_SECONDS, Connection
from sonorant.settings import Settings

logger = logging.getLogger(__name__)

MAX_QUEUED_SECONDS = 4.0
"""How long a connection waits for a thread before it gets 503. It is longer than the stall limits,
so that a stalled client is evicted first."""
_SWEEP_SECONDS = 0.1


class ListeningSocket(socket.socket):
    """Accepts `Connection`s and keeps track of them.

    zibai's accept thread adds to the list and `sweep_until_stopped` runs on a thread of its own.
    Both evict, under the lock. The list is replaced and never modified, so any thread may read it.
    """

    def __init__(
        self, bound: socket.socket, settings: Settings, stopping: threading.Event, metrics: Metrics
    ) -> None:
        super().__init__(fileno=bound.detach())
        self.setblocking(False)
        self._settings = settings
        self._stopping = stopping
        self._metrics = metrics
        self._lock = threading.Lock()
        self._connections: list[Connection] = []
        self._thread_local = threading.local()

    @property
    def current(self) -> Connection:
        """The connection that the calling thread serves."""
        connection: Connection = self._thread_local.connection
        return connection

    @property
    def count(self) -> int:
        """How many connections have a thread or are waiting for one."""
        return sum(not connection.ended for connection in self._open())

    @property
    def crowded(self) -> bool:
        """Whether some connection is waiting for a thread."""
        return self.count > self._settings.max_connections

    def accept(self) -> tuple[socket.socket, Any]:
        try:
            accepted, address = super().accept()
        except (BlockingIOError, ConnectionError):
            raise
        except OSError as error:  # such as too many open files, on which zibai would stop for good
            if not self._stopping.wait(0.1):
                logger.warning("Cannot accept a connection: %s", error)
            raise ConnectionAbortedError from error
        connection = Connection(accepted, self._settings, self._stopping, self._set_current)
        with self._lock:
            self._connections = [*self._open(), connection]
            self._evict_idle(before=connection.accepted_at)
        return connection, address

    def sweep_until_stopped(self) -> None:
        """Free a thread for each queued connection, or refuse it once it has waited too long."""
        while not self._stopping.wait(_SWEEP_SECONDS):
            try:
                self._sweep()
            except Exception:
                logger.exception("Making room for waiting connections failed")

    def stop_accepting(self) -> None:
        """Where the system allows it, this also wakes zibai's accept loop."""
        with suppress(OSError):
            self.shutdown(socket.SHUT_RDWR)

    def close_idle(self) -> None:
        for connection in self._open():
            connection.close_if_idle()

    def cut_all(self) -> int:
        """Cut every connection as the server stops, and return how many there were."""
        connections = self._open()
        for connection in connections:
            connection.cut_by_shutdown = True
            connection.cut()
        return len(connections)

    def _sweep(self) -> None:
        with self._lock:
            now = time.monotonic()
            self._evict_idle(before=now - SEND_STALL_SECONDS)
            self._evict_stalled(now)
            self._refuse_queued(before=now - MAX_QUEUED_SECONDS)

    def _evict_idle(self, before: float) -> None:
        """An idle connection holds a thread too, so close those that have been idle longest."""
        for connection in sorted(self._open(), key=lambda each: each.idle_since):
            if not self.crowded or connection.idle_since >= before:
                return
            if connection.close_if_idle():
                self._metrics.connection_evicted()

    def _evict_stalled(self, now: float) -> None:
        for connection in sorted(self._open(), key=lambda each: each.stalled_at):
            if not self.crowded or connection.stalled_at > now:
                return
            if not connection.ended:
                connection.cut()
                self._metrics.connection_evicted()

    def _refuse_queued(self, before: float) -> None:
        for connection in self._open():
            if connection.accepted_at < before and connection.refuse_if_queued():
                self._metrics.connection_refused()

    def _open(self) -> list[Connection]:
        return [connection for connection in self._connections if connection.fileno() != -1]

    def _set_current(self, connection: Connection) -> None:
        self._thread_local.connection = connection
