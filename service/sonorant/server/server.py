"""The API on a port: binding it, and giving each request an id, a log line and a count."""

import socket
import time
from collections.abc import Iterable, Iterator
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from sonorant.api.app import create_app
from sonorant.api.http.context import KEY_NAME_KEY, PEER_KEY, ROUTE_KEY, WebSocket
from sonorant.api.http.errors import explain
from sonorant.errors import InvalidInput
from sonorant.server.logs import Outcome, RequestRecord, logging_for, path_for_log, request_id
from sonorant.server.metrics import CLIENT_CLOSED_REQUEST, Metrics
from sonorant.server.websocket import accept_websocket
from sonorant.server.zibai_adapter.http_server import Exchange, HttpServer
from sonorant.settings import Settings, is_loopback
from sonorant.synthesis.synthesizer import Synthesizer


class Server(HttpServer):
    """Binds when made, serves when entered, drains when left. The caller owns the service."""

    def __init__(
        self, service: Synthesizer, settings: Settings, metrics: Metrics | None = None
    ) -> None:
        metrics = metrics or Metrics()
        app, bound = create_app(service, settings, metrics.route()), _bind(settings)
        self.url = url_of("http", bound)
        super().__init__(
            bound, lambda exchange: _RequestHandler(exchange, app, metrics).run(), settings, metrics
        )
        metrics.watch(service, lambda: self._listener.count)


def _bind(settings: Settings) -> socket.socket:
    host, _ = settings.address
    if not (is_loopback(host) or settings.needs_key or settings.allow_no_key):
        raise InvalidInput(
            f"anyone who can reach {settings.listen} could use this server and change its voices: "
            "set --api-key (SONORANT_API_KEY) or --keys, or --allow-no-key "
            "(SONORANT_ALLOW_NO_KEY=1)"
        )
    return listen_on(settings.address, settings.listen)


def listen_on(address: tuple[str, int], written: str) -> socket.socket:
    """A listening socket. `written` is the address as the user gave it, for the error."""
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    try:
        return socket.create_server(address, family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise InvalidInput(f"cannot listen on {written}: {cause}") from None


def url_of(scheme: str, bound: socket.socket) -> str:
    host, port = bound.getsockname()[:2]
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


class _RequestHandler:
    """Runs one request on its connection's thread and records how it ended.

    The views see it as their `Peer`.
    """

    def __init__(self, exchange: Exchange, app: WSGIApplication, metrics: Metrics) -> None:
        self._exchange = exchange
        self._connection = exchange.connection
        self._app = app
        self._metrics = metrics
        self._id = request_id(exchange.environ.get("HTTP_X_REQUEST_ID", ""))
        self._status = 0
        self._late_status: int | None = None
        self._seen_gone = False

    def gone(self) -> bool:
        self._seen_gone = self._connection.gone()
        return self._seen_gone

    def draining(self) -> bool:
        return self._connection.draining()

    def upgrade(self) -> WebSocket:
        limit = self._connection.settings.max_body_bytes
        websocket = accept_websocket(self._exchange, limit, self._id)
        self._status = 101
        return websocket

    def failed(self, status: int) -> None:
        self._late_status = status

    def run(self) -> Iterator[bytes]:
        began, finished = time.monotonic(), False
        with logging_for(self._id):
            try:
                yield from self._exchange.run(self._call_app)
                finished = True
            except Exception as error:
                # It is too late for an error reply. `explain` logs the error, unless a view has.
                self._late_status = self._late_status or explain(error)[0]
                raise
            finally:
                self._metrics.request_ended(self._record(time.monotonic() - began, finished))

    def _call_app(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        def start(status: str, headers: list[tuple[str, str]], *exc_info: Any) -> Any:
            if not self._status:
                self._status = CLIENT_CLOSED_REQUEST if self._seen_gone else int(status[:3])
            added = [("X-Content-Type-Options", "nosniff"), ("X-Request-ID", self._id)]
            return start_response(status, headers + added, *exc_info)

        environ[PEER_KEY] = self
        return self._app(environ, start)

    def _record(self, seconds: float, finished: bool) -> RequestRecord:
        environ = self._exchange.environ
        outcome: Outcome = "complete" if finished and not self._seen_gone else "abandoned"
        status, late_status = self._status or 500, None if self._seen_gone else self._late_status
        if outcome == "abandoned" and self._connection.cut_by_shutdown:
            # To the app, a connection that the server has cut looks as if its client had left.
            outcome, late_status = "shutdown", None
            status = status if self._connection.bytes_sent else 503
        return RequestRecord(
            client=environ["REMOTE_ADDR"],
            method=environ["REQUEST_METHOD"][:20],
            path=path_for_log(environ["REQUEST_URI"]),
            route=environ.get(ROUTE_KEY, "other"),
            status=status,
            outcome="failed" if late_status else outcome,
            seconds=round(seconds, 4),
            bytes_sent=self._connection.bytes_sent,
            late_status=late_status,
            key=environ.get(KEY_NAME_KEY),
        )
