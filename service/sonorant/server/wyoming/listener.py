"""The Wyoming port: a thread for each connection, up to a limit, and a graceful stop."""

import logging
import socket
import threading
import time
from typing import Self

from sonorant.errors import InvalidInput
from sonorant.server.metrics import Metrics
from sonorant.server.server import listen_on
from sonorant.server.wyoming.connection import POLL_SECONDS, Connection
from sonorant.server.wyoming.session import Session
from sonorant.settings import Settings, is_loopback
from sonorant.synthesis.protocol import SpeechService

logger = logging.getLogger(__name__)

_UNWIND_SECONDS = 1.0  # for the threads to return once their connections are cut


class WyomingServer:
    """Binds when made, serves when entered, drains when left. The caller owns the service."""

    def __init__(self, service: SpeechService, settings: Settings, metrics: Metrics) -> None:
        self._service = service
        self._settings = settings
        self._metrics = metrics
        self._socket = _bind(settings)
        self._socket.settimeout(POLL_SECONDS)
        host, port = self._socket.getsockname()[:2]
        self.url = f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}"
        self._stopping = threading.Event()
        self._open: dict[Connection, threading.Thread] = {}
        """Only the listening thread touches it."""
        self._thread = threading.Thread(target=self._listen, name="sonorant-wyoming", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.begin_stop()
        self._thread.join()

    def begin_stop(self) -> None:
        """Take no more requests, and start the shutdown timeout of those in progress."""
        self._stopping.set()

    def _listen(self) -> None:
        with self._socket:
            while not self._stopping.is_set():
                self._accept()
        self._wait_for_connections(self._settings.shutdown_timeout)
        if self._open:
            message = "Cut %d Wyoming connection(s) that outlasted the shutdown timeout"
            logger.warning(message, len(self._open))
        for connection in self._open:
            connection.cut()
        self._wait_for_connections(_UNWIND_SECONDS)

    def _accept(self) -> None:
        try:
            accepted, address = self._socket.accept()
        except (TimeoutError, ConnectionError):
            return
        except OSError as error:  # such as too many open files
            logger.warning("Cannot accept a Wyoming connection: %s", error)
            self._stopping.wait(POLL_SECONDS)
            return
        connection = Connection(accepted, address[0], self._settings)
        self._wait_for_connections(0)
        if len(self._open) >= (limit := self._settings.max_connections):
            cause = f"too many connections: the limit is {limit}"
            logger.info("%s wyoming 503: %s", connection.client, cause)
            self._metrics.connection_refused()
            connection.fail(503, cause, linger=0)
            connection.close()
            return
        session = Session(connection, self._service, self._settings, self._metrics)
        thread = threading.Thread(target=session.run, args=[self._stopping], daemon=True)
        self._open[connection] = thread
        thread.start()

    def _wait_for_connections(self, seconds: float) -> None:
        """Wait that long at most for all of them to end, and forget those that have."""
        deadline = time.monotonic() + seconds
        for connection, thread in list(self._open.items()):
            thread.join(max(0, deadline - time.monotonic()))
            if not thread.is_alive():
                del self._open[connection]


def _bind(settings: Settings) -> socket.socket:
    assert settings.wyoming and settings.wyoming_address
    if not (is_loopback(settings.wyoming_address[0]) or settings.wyoming_allow_anyone):
        raise InvalidInput(
            f"Wyoming has no keys, so anyone who can reach {settings.wyoming} could use every "
            "voice: set --wyoming-allow-anyone (SONORANT_WYOMING_ALLOW_ANYONE=1) to accept that"
        )
    return listen_on(settings.wyoming_address, settings.wyoming)
