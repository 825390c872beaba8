"""The Wyoming port: a thread for each connection, up to a limit, and a graceful stop."""

import asyncio
import logging
import socket
import threading
import time
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Self

from sonorant.engines.reference_voices import clip_path
from sonorant.errors import InvalidInput, SonorantError, describe
from sonorant.scheduling.caller import BACKGROUND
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
        host, port = self._listener.getsockname()[:2]
        self._thread.start()
        if self._listener.family == socket.AF_INET and not is_loopback(host):
            announcing = self._announce(host, port)
            threading.Thread(target=asyncio.run, args=[announcing], daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.begin_stop()
        self._thread.join()

    def begin_stop(self) -> None:
        """Take no more requests, and start the shutdown timeout of those in progress."""
        self._stopping.set()

    def warm_up_recogniser(self) -> None:
        """Once the server is ready, transcribe a clip, so that no spoken command has to wait."""
        try:
            self._service.wait_until_ready()
            self._service.transcribe(clip_path("wren").read_bytes(), caller=BACKGROUND)
            logger.info("The recogniser is ready")
        except SonorantError as error:
            if self._service.health() == "ok":  # Otherwise the server itself is ending.
                logger.warning("The recogniser is not ready: %s", error)

    async def _announce(self, host: str, port: int) -> None:
        """Answer over multicast DNS, by which Home Assistant finds a server, until the stop."""
        if not find_spec("zeroconf"):
            logger.info("For Home Assistant to find this server: pip install '.[discovery]'")
            return
        from wyoming.zeroconf import HomeAssistantZeroconf

        # Home Assistant knows a server by this name, so a restart must not change it.
        name = f"sonorant-{socket.gethostname().partition('.')[0][:40]}-{port}"
        try:
            responder = HomeAssistantZeroconf(port, name, None if host == "0.0.0.0" else host)
            await responder.register_server()
            await asyncio.to_thread(self._stopping.wait)
        except Exception as error:
            logger.warning("Home Assistant cannot find this server by itself: %s", describe(error))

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
