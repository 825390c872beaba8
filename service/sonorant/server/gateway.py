"""The WSGI wrapper between zibai and the app."""

import time
from collections.abc import Iterator
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from sonorant.api.context import PEER_KEY, ROUTE_KEY, WebSocket
from sonorant.api.errors import explain
from sonorant.server.listener import Listener
from sonorant.server.logs import logging_for, request_id
from sonorant.server.metrics import Metrics
from sonorant.server.report import Outcome, Report
from sonorant.server.upload import Upload
from sonorant.server.websocket import accept_websocket

_CLIENT_LEFT = 499
"""nginx's number for it. It is logged and counted, never sent."""


class Exchange:
    """One request and its response. To the app it is the `Peer`."""

    def __init__(
        self, listener: Listener, environ: WSGIEnvironment, body_limit: int, metrics: Metrics
    ) -> None:
        self._listener = listener
        self._connection = listener.current
        self._environ = environ
        self._body_limit = body_limit
        self._metrics = metrics
        self._id = request_id(environ.get("HTTP_X_REQUEST_ID", ""))
        self._upload = Upload(self._connection, environ, body_limit)
        self._is_http10 = environ["SERVER_PROTOCOL"] == "HTTP/1.0"
        # zibai waits for the client to close first, even when the client waits for the same.
        self._last = self._is_http10 or "close" in environ.get("HTTP_CONNECTION", "").lower()
        self._status = 0
        self._late_status: int | None = None
        self._seen_gone = False

    def gone(self) -> bool:
        self._seen_gone = self._connection.gone()
        return self._seen_gone

    def draining(self) -> bool:
        return self._connection.stopping.is_set()

    def upgrade(self) -> WebSocket:
        websocket = accept_websocket(self._connection, self._environ, self._body_limit, self._id)
        self._status = 101
        return websocket

    def failed(self, status: int) -> None:
        self._late_status = status

    def run(self, app: WSGIApplication, start_response: StartResponse) -> Iterator[bytes]:
        def start(status: str, headers: list[tuple[str, str]], *exc_info: Any) -> Any:
            self._status = self._status or (_CLIENT_LEFT if self._seen_gone else int(status[:3]))
            return start_response(status, [*headers, *self._added_headers()], *exc_info)

        began, whole = time.monotonic(), False
        self._connection.begin_request()
        self._environ.update({PEER_KEY: self, "wsgi.input": self._upload})
        with logging_for(self._id):
            try:
                yield from self._body(app, start)
                whole = True
            except Exception as error:
                self._fail_late(error)
                raise
            finally:
                self._connection.end_request(last=self._last)
                self._report(time.monotonic() - began, whole).file(self._metrics)

    def _body(self, app: WSGIApplication, start: StartResponse) -> Iterator[bytes]:
        body = app(self._environ, start)
        try:
            if self._environ["REQUEST_METHOD"] == "HEAD":
                next(iter(body), None)  # Kui starts the response on the way to its first chunk
            else:
                yield from body
        finally:
            if hasattr(body, "close"):
                body.close()

    def _added_headers(self) -> Iterator[tuple[str, str]]:
        yield "X-Content-Type-Options", "nosniff"
        yield "X-Request-ID", self._id
        # To keep the connection, zibai would read a refused upload to its end, however long.
        self._last |= self._upload.unread
        self._last |= self._listener.crowded or self.draining()
        if self._last:
            yield "Connection", "close"

    def _fail_late(self, error: Exception) -> None:
        # It is too late for a reply, but explaining logs it. A view may have done that already.
        self._late_status = self._late_status or explain(error)[0]
        if self._is_http10:  # it has no last chunk to miss, so a close would look like the end
            self._connection.reset_on_close()
            self._last = False

    def _report(self, seconds: float, whole: bool) -> Report:
        outcome: Outcome = "complete" if whole and not self._seen_gone else "abandoned"
        late_status = None if self._seen_gone else self._late_status
        return Report(
            client=self._environ["REMOTE_ADDR"],
            method=self._environ["REQUEST_METHOD"][:20],
            path=self._environ["PATH_INFO"][:200],
            route=self._environ.get(ROUTE_KEY, "other"),
            status=self._status or 500,
            outcome="failed" if late_status else outcome,
            seconds=round(seconds, 4),
            bytes_sent=self._connection.bytes_sent,
            late_status=late_status,
        )
