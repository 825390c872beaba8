"""Running zibai, and the WSGI wrapper between it and the app."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import h11
from kui.wsgi import HTTPException
from zibai.core import serve  # type: ignore[import-untyped]

from sonorant.errors import InvalidInput, TooLarge
from sonorant.server.metrics import Metrics
from sonorant.server.sockets import SEND_STALL_SECONDS, UNWIND_SECONDS, ClientSocket
from sonorant.server.zibai_adapter.connection import Connection, ReadTimeout
from sonorant.server.zibai_adapter.listener import ListeningSocket
from sonorant.settings import Settings

_ACCEPT_LOOP_SECONDS = 0.25  # long enough for zibai to see its exit event


class HttpServer:
    """Serves a bound socket from background threads, one for each connection.

    `handle` is called on the connection's thread for each request, and returns the response's body.
    """

    def __init__(
        self,
        bound: socket.socket,
        handle: Callable[["Exchange"], Iterable[bytes]],
        settings: Settings,
        metrics: Metrics,
    ) -> None:
        self._handle = handle
        self._settings = settings
        self._stopping = threading.Event()
        self._listener = ListeningSocket(bound, settings, self._stopping, metrics)
        self._thread = threading.Thread(target=self._serve, name="sonorant-accept", daemon=True)

    def __enter__(self) -> Self:
        for name in ("zibai.access", "zibai.error", "zibai.debug"):
            logging.getLogger(name).disabled = True
        self._thread.start()
        threading.Thread(target=self._listener.sweep_until_stopped, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Take no more requests, let those in progress finish, and cut them at the deadline."""
        self._stopping.set()
        self._listener.stop_accepting()
        self._listener.close_idle()
        self._thread.join(_ACCEPT_LOOP_SECONDS)
        self._listener.close()
        self._listener.close_idle()  # any that were accepted meanwhile
        self._listener.drain(self._settings.shutdown_timeout, self._thread.join)

    def _serve(self) -> None:
        serve(
            app=lambda environ, start: self._handle(Exchange(environ, start, self._listener)),
            bind_sockets=[self._listener],
            max_workers=self._settings.max_connections,
            graceful_exit=self._stopping,
            graceful_exit_timeout=self._settings.shutdown_timeout + 2 * UNWIND_SECONDS,
            script_name="",
            socket_timeout=self._settings.write_timeout,
        )


class Exchange:
    """One request and its response. The connection's thread owns it."""

    def __init__(
        self, environ: WSGIEnvironment, start_response: StartResponse, listener: ListeningSocket
    ) -> None:
        self.environ = environ
        self._start_response = start_response
        self._listener = listener
        self.connection = listener.current
        self._body = _RequestBody(self.connection, environ)
        self._is_http10 = environ["SERVER_PROTOCOL"] == "HTTP/1.0"
        self._close = self._is_http10 or "close" in environ.get("HTTP_CONNECTION", "").lower()
        self._upgraded = False

    def upgrade(self) -> ClientSocket:
        """Take the connection over from HTTP. The app's own response is then discarded."""
        self._upgraded = True
        self.connection.upgrade()
        return self.connection

    def run(self, app: WSGIApplication) -> Iterator[bytes]:
        """Call `app`, and yield the body of its response."""
        self.connection.begin_request()
        self.environ["wsgi.input"] = self._body
        try:
            yield from self._response_body(app)
        except Exception:
            # HTTP/1.0 has no last chunk to leave out, so only a reset shows that the reply was cut.
            if self._is_http10:
                self.connection.reset_on_close()
                self._close = False  # an orderly close would send a FIN before the reset
            raise
        finally:
            self.connection.end_request(keep_alive=not self._close)

    def _response_body(self, app: WSGIApplication) -> Iterator[bytes]:
        body = app(self.environ, self._start)
        try:
            for chunk in body:  # Kui runs the view on the way to the first chunk
                if self._upgraded or self.environ["REQUEST_METHOD"] == "HEAD":
                    break
                yield chunk
        finally:
            if hasattr(body, "close"):
                body.close()

    def _start(self, status: str, headers: list[tuple[str, str]], *exc_info: Any) -> Any:
        # Close rather than read a refused upload to its end, or hold a thread that is wanted.
        self._close |= self._body.unread or self._listener.crowded or self.connection.draining()
        if self._close:
            headers = [*headers, ("Connection", "close")]
        return self._start_response(status, headers, *exc_info)


class _RequestBody:
    """`wsgi.input` with limits. It raises when it is read, so that the app makes the reply."""

    def __init__(self, connection: Connection, environ: WSGIEnvironment) -> None:
        self._connection = connection
        self._source = environ["wsgi.input"]
        self._declared = int(environ.get("CONTENT_LENGTH", 0))
        self._received = 0
        self._last_read_at = time.monotonic()
        self.unread = self._declared > 0 or "HTTP_TRANSFER_ENCODING" in environ

    def read(self, size: int) -> bytes:
        self._check_size(self._declared)
        # The time between reads is the server's, as when a body waits for memory.
        self._connection.read_deadline += time.monotonic() - self._last_read_at
        try:
            with self._connection.stalls_after(SEND_STALL_SECONDS):
                data: bytes = self._source.read(size)
        except ReadTimeout:
            raise HTTPException(408, content="the body did not arrive in time") from None
        except (h11.RemoteProtocolError, ConnectionError):
            raise InvalidInput("the body is cut short, or its chunks are malformed") from None
        self._last_read_at = time.monotonic()
        self._received += len(data)
        self._check_size(self._received)
        self.unread = bool(data)
        return data

    def _check_size(self, size: int) -> None:
        if size > (limit := self._connection.settings.max_body_bytes):
            raise TooLarge(f"the body is over this server's limit of {limit:,} bytes")
