"""The listening socket, and the connections that it has open."""

import logging
import math
import socket
import threading
import time
from contextlib import suppress
from typing import Any

from sonorant.errors import InvalidInput
from sonorant.server.connection import SENDER_PATIENCE_SECONDS, Connection
from sonorant.server.metrics import Metrics
from sonorant.settings import Settings, is_loopback

logger = logging.getLogger(__name__)

LONGEST_WAIT_SECONDS = 4.0
"""For a thread. It outlasts the patience that a stalled client gets."""
_ROUND_SECONDS = 0.1


class Listener(socket.socket):
    def __init__(self, settings: Settings, stopping: threading.Event, metrics: Metrics) -> None:
        super().__init__(fileno=_bind(settings).detach())
        self.setblocking(False)
        self._settings = settings
        self._stopping = stopping
        self._metrics = metrics
        self._evicting = threading.Lock()
        self._connections: list[Connection] = []
        self._serving = threading.local()

    @property
    def url(self) -> str:
        host, port = self.getsockname()[:2]
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    @property
    def current(self) -> Connection:
        """The connection that the calling thread serves; zibai gives each its own."""
        connection: Connection = self._serving.connection
        return connection

    @property
    def count(self) -> int:
        """Of the connections that have a thread or want one."""
        return sum(not connection.ending for connection in self._open())

    @property
    def crowded(self) -> bool:
        """Whether some connection is waiting for a thread."""
        return self.count > self._settings.max_connections

    def accept(self) -> tuple[socket.socket, Any]:
        try:
            accepted, address = super().accept()
        except (BlockingIOError, ConnectionError):
            raise
        except OSError as error:  # out of descriptors, say: zibai would stop serving for good
            if not self._stopping.wait(0.1):
                logger.warning("Cannot accept a connection: %s", error)
            raise ConnectionAbortedError from error
        connection = Connection(accepted, self._settings, self._stopping, self._note)
        with self._evicting:
            self._connections = [*self._open(), connection]
            self._evict_idle(before=connection.accepted_at)
        return connection, address

    def keep_making_room(self) -> None:
        """Until the server stops, find a thread or a refusal for each connection that waits."""
        while not self._stopping.wait(_ROUND_SECONDS):
            with self._evicting:
                now = time.monotonic()
                self._evict_idle(before=now - SENDER_PATIENCE_SECONDS)
                self._evict_stalled(now)
                self._turn_away(before=now - LONGEST_WAIT_SECONDS)

    def refuse_more(self) -> None:
        """Where the system allows it, this also wakes zibai's accept loop."""
        with suppress(OSError):
            self.shutdown(socket.SHUT_RDWR)

    def dismiss_idle(self) -> None:
        for connection in self._open():
            connection.dismiss()

    def cut_all(self) -> int:
        connections = self._open()
        for connection in connections:
            connection.cut()
        return len(connections)

    def _evict_idle(self, before: float) -> None:
        """Each connection holds a thread, so the one that has been silent longest gives way."""
        for connection in sorted(self._open(), key=lambda each: each.idle_since or math.inf):
            if not self.crowded or (connection.idle_since or math.inf) >= before:
                return
            if connection.dismiss():
                self._metrics.evicted()

    def _evict_stalled(self, now: float) -> None:
        for connection in sorted(self._open(), key=lambda each: each.stalled_at):
            if not self.crowded or connection.stalled_at > now:
                return
            if not connection.ending:
                connection.cut()
                self._metrics.evicted()

    def _turn_away(self, before: float) -> None:
        for connection in self._open():
            if connection.accepted_at < before and connection.turn_away():
                self._metrics.turned_away()

    def _open(self) -> list[Connection]:
        return [connection for connection in self._connections if connection.fileno() != -1]

    def _note(self, connection: Connection) -> None:
        self._serving.connection = connection


def _bind(settings: Settings) -> socket.socket:
    host, port = settings.address
    if not (is_loopback(host) or settings.api_key or settings.allow_no_key):
        raise InvalidInput(
            f"anyone who can reach {settings.listen} could use this server and change its voices: "
            "set --api-key (SONORANT_API_KEY), or --allow-no-key (SONORANT_ALLOW_NO_KEY=1)"
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise InvalidInput(f"cannot listen on {settings.listen}: {cause}") from None
