"""The Wyoming port: a thread for each connection, up to a limit, and a graceful stop."""

import logging
import socket
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Self

from sonorant.errors import InvalidInput
from sonorant.server.metrics import Metrics
from sonorant.server.server import listen_on, url_of
from sonorant.server.sockets import POLL_SECONDS, ClientSocket, Listener
from sonorant.server.wyoming.connection import Connection
from sonorant.server.wyoming.session import Session
from sonorant.settings import Settings, is_loopback
from sonorant.synthesis.synthesizer import Synthesizer

logger = logging.getLogger(__name__)


class WyomingServer:
    """Binds when made, serves when entered, drains when left. The caller owns the service."""

    def __init__(self, service: Synthesizer, settings: Settings, metrics: Metrics) -> None:
        self._service = service
        self._settings = settings
        self._metrics = metrics
        self._stopping = threading.Event()
        wrap = partial(ClientSocket, write_timeout=settings.write_timeout)
        self._listener = Listener(_bind(settings), wrap, self._stopping)
        self.url = url_of("tcp", self._listener)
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
        with self._listener:
            while not self._stopping.is_set():
                with suppress(ConnectionError):
                    self._accept()
        self._listener.drain(self._settings.shutdown_timeout, self._wait_for_connections)

    def _accept(self) -> None:
        accepted, address = self._listener.accept()
        connection = Connection(accepted, address[0], self._settings)
        if len(self._listener.clients) > (limit := self._settings.max_connections):
            cause = f"too many connections: the limit is {limit}"
            logger.info("%s wyoming 503: %s", connection.client, cause)
            self._metrics.connection_refused()
            connection.fail(503, cause, linger=0)
            connection.close()
            return
        session = Session(connection, self._service, self._settings, self._metrics)
        threading.Thread(target=session.run, args=[self._stopping], daemon=True).start()

    def _wait_for_connections(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._listener.clients and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS / 10)


def _bind(settings: Settings) -> socket.socket:
    assert settings.wyoming and settings.wyoming_address
    if not (is_loopback(settings.wyoming_address[0]) or settings.wyoming_allow_anyone):
        raise InvalidInput(
            f"Wyoming has no keys, so anyone who can reach {settings.wyoming} could use every "
            "voice: set --wyoming-allow-anyone (SONORANT_WYOMING_ALLOW_ANYONE=1) to accept that"
        )
    return listen_on(settings.wyoming_address, settings.wyoming)
