"""What a view can ask about the server that it runs in and the client that it answers."""

import threading
from dataclasses import dataclass
from typing import Protocol

from kui.wsgi import request

from sonorant.settings import Settings
from sonorant.synthesis.synthesizer import Synthesizer

PEER_KEY = "sonorant.peer"
"""Where the server puts the `Peer` in the WSGI environment."""
ROUTE_KEY = "sonorant.route"
"""Where the app puts the pattern of the path that matched."""


class SocketClosed(Exception):
    """The WebSocket carries no more messages."""


class WebSocket(Protocol):
    """One thread may receive while another sends."""

    def receive(self, timeout: float) -> bytes | None:
        """The next message, or None if none is whole in time. It answers pings as it waits."""

    def send(self, message: bytes) -> None: ...

    def close(self, code: int, reason: str) -> None:
        """Tell the client that nothing follows. Closing twice is harmless."""


class Peer(Protocol):
    """The connection of one request."""

    def gone(self) -> bool:
        """Whether the client has hung up."""

    def draining(self) -> bool:
        """Whether the server is shutting down."""

    def upgrade(self) -> WebSocket:
        """Accept the request as a WebSocket. The view's own response is then discarded."""

    def failed(self, status: int) -> None:
        """Note, for the log, a failure that came too late to be the reply's status."""


@dataclass(frozen=True)
class Service:
    """What the requests to one app share."""

    synthesizer: Synthesizer
    settings: Settings
    live_slots: threading.Semaphore


def service() -> Service:
    shared: Service = request.app.state.service
    return shared


def synthesizer() -> Synthesizer:
    return service().synthesizer


def settings() -> Settings:
    return service().settings


def peer() -> Peer:
    """Pass `abandoned=peer().gone` to the synthesizer, so that a hang-up ends the work."""
    connection: Peer = request[PEER_KEY]
    return connection
