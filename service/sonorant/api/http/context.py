"""What a view can ask about the server that it runs in and the client that it answers."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from kui.wsgi import request

from sonorant.api.http.keys import Keys
from sonorant.scheduling.caller import Caller
from sonorant.settings import Settings
from sonorant.synthesis.synthesizer import Synthesizer

PEER_KEY = "sonorant.peer"
"""Where the server puts the `Peer` in the WSGI environment."""
ROUTE_KEY = "sonorant.route"
"""Where the app puts the pattern of the path that matched."""
KEY_NAME_KEY = "sonorant.key_name"
"""Where the app puts the name of the client's key."""


class SocketClosed(Exception):
    """The WebSocket carries no more messages."""


class WebSocket(Protocol):
    """An open WebSocket. One thread may receive while another sends."""

    pinged_at: float
    """When the client's last ping came, by `time.monotonic`."""

    def receive(self, timeout: float, count: Callable[[int], None]) -> bytes | str | None:
        """The next message, or None after `timeout` seconds. Pings are answered meanwhile.

        `count` is given the size of each piece of the message, and may wait or raise.
        """

    def send(self, message: bytes | str) -> None: ...

    def close(self, code: int, reason: str) -> None:
        """Tell the client that nothing follows. Closing twice is harmless."""


class Peer(Protocol):
    """The client of one request, as the server presents it to a view."""

    def gone(self) -> bool:
        """Whether the client has hung up."""

    def draining(self) -> bool:
        """Whether the server is shutting down."""

    def upgrade(self) -> WebSocket:
        """Accept the request as a WebSocket. The view's own response is then discarded."""

    def failed(self, status: int) -> None:
        """Record, for the log and the metrics, a failure after the status line was sent."""


@dataclass(frozen=True)
class AppState:
    """What all the request threads of one app share."""

    service: Synthesizer
    settings: Settings
    keys: Keys
    live_slots: threading.Semaphore
    """One for each live socket that may be open."""


def app_state() -> AppState:
    shared: AppState = request.app.state.shared
    return shared


def service() -> Synthesizer:
    return app_state().service


def settings() -> Settings:
    return app_state().settings


def peer() -> Peer:
    connection: Peer = request[PEER_KEY]
    return connection


def caller() -> Caller:
    """For the service, so that a hang-up ends the work, and callers get equal shares."""
    return Caller(peer().gone, name=request.get(KEY_NAME_KEY) or request.get("REMOTE_ADDR", ""))


def model_header() -> str | None:
    """Fish's SDKs name the model there."""
    return request.headers.get("model")
