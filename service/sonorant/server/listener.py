"""The listening socket, and the connections that it has open."""

import logging
import math
import socket
import threading
from contextlib import suppress
from typing import Any

from sonorant.errors import InvalidInput
from sonorant.server.connection import Connection
from sonorant.settings import Settings, is_loopback

logger = logging.getLogger(__name__)


class Listener(socket.socket):
    def __init__(self, settings: Settings, stopping: threading.Event) -> None:
        super().__init__(fileno=_bind(settings).detach())
        self.setblocking(False)
        self._settings = settings
        self._stopping = stopping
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
    def crowded(self) -> bool:
        """Whether some connection is waiting for a thread."""
        return len(self._open()) > self._settings.max_connections

    def accept(self) -> tuple[socket.socket, Any]:
        try:
            accepted, address = super().accept()
        except (BlockingIOError, ConnectionError):
            raise
        except OSError as error:  # out of descriptors, say: zibai would stop serving for good
            if not self._stopping.wait(0.1):
                logger.warning("Cannot accept a connection: %s", error)
            raise ConnectionAbortedError from error
        others = self._open()
        if len(others) >= self._settings.max_connections:
            # Each connection holds a thread, so the one that has been silent longest gives way.
            others.sort(key=lambda other: other.idle_since or math.inf)
            any(other.dismiss() for other in others)
        connection = Connection(accepted, self._settings, self._stopping, self._note)
        self._connections = [*others, connection]
        return connection, address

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
