"""The listening socket, and how it makes room when every thread is taken."""

import logging
import socket
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Any

from sonorant.server.metrics import Metrics
from sonorant.server.sockets import POLL_SECONDS, SEND_STALL_SECONDS, Listener
from sonorant.server.zibai_adapter.connection import Connection
from sonorant.settings import Settings

logger = logging.getLogger(__name__)

MAX_QUEUED_SECONDS = 4.0
"""How long a connection waits for a thread before it gets 503. It is longer than the stall limits,
so that a stalled client is evicted first."""


class ListeningSocket(Listener[Connection]):
    """zibai's accept thread and that of `sweep_until_stopped` both evict, under the lock."""

    def __init__(
        self, bound: socket.socket, settings: Settings, stopping: threading.Event, metrics: Metrics
    ) -> None:
        self._thread_local = threading.local()
        set_current = partial(setattr, self._thread_local, "connection")
        wrap = partial(Connection, settings=settings, stopping=stopping, on_recv=set_current)
        super().__init__(bound, wrap, stopping)
        self._settings = settings
        self._metrics = metrics
        self._lock = threading.Lock()

    @property
    def current(self) -> Connection:
        """The connection that the calling thread serves."""
        connection: Connection = self._thread_local.connection
        return connection

    @property
    def count(self) -> int:
        """How many connections have a thread or are waiting for one."""
        return sum(not connection.ended for connection in self.clients)

    @property
    def crowded(self) -> bool:
        """Whether some connection is waiting for a thread."""
        return self.count > self._settings.max_connections

    def accept(self) -> tuple[Connection, Any]:
        connection, address = super().accept()
        with self._lock:
            self._evict_idle(before=connection.accepted_at)
        return connection, address

    def sweep_until_stopped(self) -> None:
        """Free a thread for each queued connection, or refuse it once it has waited too long."""
        while not self._stopping.wait(POLL_SECONDS):
            try:
                with self._lock:
                    now = time.monotonic()
                    self._evict_idle(before=now - SEND_STALL_SECONDS)
                    self._evict_stalled(now)
                    self._refuse_queued(before=now - MAX_QUEUED_SECONDS)
            except Exception:
                logger.exception("Making room for waiting connections failed")

    def stop_accepting(self) -> None:
        """Where the system allows it, this also wakes zibai's accept loop."""
        with suppress(OSError):
            self.shutdown(socket.SHUT_RDWR)

    def close_idle(self) -> None:
        for connection in self.clients:
            connection.close_if_idle()

    def _evict_idle(self, before: float) -> None:
        """An idle connection holds a thread too, so close those that have been idle longest."""
        for connection in sorted(self.clients, key=lambda each: each.idle_since):
            if not self.crowded or connection.idle_since >= before:
                return
            if connection.close_if_idle():
                self._metrics.connection_evicted()

    def _evict_stalled(self, now: float) -> None:
        for connection in sorted(self.clients, key=lambda each: each.stalled_at):
            if not self.crowded or connection.stalled_at > now:
                return
            if not connection.ended:
                connection.cut()
                self._metrics.connection_evicted()

    def _refuse_queued(self, before: float) -> None:
        for connection in self.clients:
            if connection.accepted_at < before and connection.refuse_if_queued():
                self._metrics.connection_refused()
