"""The WSGI wrapper between zibai and the app."""

import logging
import time
from collections.abc import Iterator
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from sonorant.api.context import PEER_KEY, WebSocket
from sonorant.api.errors import explain
from sonorant.server.listener import Listener
from sonorant.server.upload import Upload
from sonorant.server.websocket import accept_websocket

logger = logging.getLogger(__name__)


class Exchange:
    """One request and its response. To the app it is the `Peer`."""

    def __init__(self, listener: Listener, environ: WSGIEnvironment, body_limit: int) -> None:
        self._listener = listener
        self._connection = listener.current
        self._environ = environ
        self._body_limit = body_limit
        self._upload = Upload(environ, body_limit)
        self._is_http10 = environ["SERVER_PROTOCOL"] == "HTTP/1.0"
        # zibai waits for the client to close first, even when the client waits for the same.
        self._last = self._is_http10 or "close" in environ.get("HTTP_CONNECTION", "").lower()
        self._status = ""

    def gone(self) -> bool:
        return self._connection.gone()

    def draining(self) -> bool:
        return self._connection.stopping.is_set()

    def upgrade(self) -> WebSocket:
        websocket = accept_websocket(self._connection, self._environ, self._body_limit)
        self._status = "101"
        return websocket

    def run(self, app: WSGIApplication, start_response: StartResponse) -> Iterator[bytes]:
        def start(status: str, headers: list[tuple[str, str]], *exc_info: Any) -> Any:
            self._status = self._status or status[:3]
            return start_response(status, [*headers, *self._added_headers()], *exc_info)

        began, whole = time.monotonic(), False
        self._connection.begin_request()
        self._environ.update({PEER_KEY: self, "wsgi.input": self._upload})
        try:
            yield from self._body(app, start)
            whole = True
        except Exception as error:
            explain(error)  # too late for a reply, but this logs it
            if self._is_http10:  # it has no last chunk to miss, so a close would look like the end
                self._connection.reset_on_close()
                self._last = False
            raise
        finally:
            self._connection.end_request(last=self._last)
            self._log(time.monotonic() - began, whole)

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
        # To keep the connection, zibai would read a refused upload to its end, however long.
        self._last |= self._upload.unread
        self._last |= self._listener.crowded or self.draining()
        if self._last:
            yield "Connection", "close"

    def _log(self, seconds: float, whole: bool) -> None:
        # The path is still percent-encoded, so it cannot break a line. The query may hold text.
        path = self._environ["PATH_INFO"][:200]
        logger.log(
            logging.DEBUG if path == "/v1/health" else logging.INFO,
            "%s %s %s %s %.2fs%s",
            self._environ["REMOTE_ADDR"],
            self._environ["REQUEST_METHOD"][:20],
            path,
            self._status,
            seconds,
            "" if whole else " (cut short)",
        )
