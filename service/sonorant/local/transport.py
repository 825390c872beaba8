"""An httpx transport that calls the WSGI app, on the thread that reads the reply."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from contextvars import Context
from threading import Thread
from typing import TYPE_CHECKING
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import httpx

from sonorant.api.http.context import PEER_KEY
from sonorant.api.http.errors import explain
from sonorant_client._http import error_of

if TYPE_CHECKING:
    from sonorant.local.socket_pair import ClientEnd, ServerEnd

BASE_URL = "http://sonorant"
"""httpx needs one. Nothing looks it up."""


class AppTransport(httpx.BaseTransport):
    def __init__(self, app: WSGIApplication) -> None:
        self._app = app

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        return self._call(request, _Peer())

    @contextmanager
    def open_live_socket(self, path: str) -> Iterator["ClientEnd"]:
        """The live view holds its thread until the socket closes, so it gets one of its own."""
        peer = _Peer()

        def serve() -> None:
            response = self._call(httpx.Request("GET", BASE_URL + path), peer)
            response.read()
            if not peer.upgraded.done():
                peer.upgraded.set_exception(error_of(response))

        Thread(target=serve, name="sonorant-live", daemon=True).start()
        with closing(peer.upgraded.result()) as socket:
            yield socket

    def _call(self, request: httpx.Request, peer: "_Peer") -> httpx.Response:
        def app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
            return _isolated(self._app(environ | {PEER_KEY: peer}, start_response))

        return httpx.WSGITransport(app).handle_request(request)


def _isolated(body: Iterable[bytes]) -> Generator[bytes, None, None]:
    """Kui keeps its request in a context variable, and one thread may read two replies in turn."""
    context, chunks = Context(), iter(body)
    try:
        while (chunk := context.run(next, chunks, None)) is not None:
            yield chunk
    except Exception as error:  # A server would cut the connection here.
        raise httpx.ReadError(explain(error)[1]) from error
    finally:
        if hasattr(body, "close"):
            context.run(body.close)


class _Peer:
    """A client that cannot hang up while the view runs, because it is the same thread."""

    def __init__(self) -> None:
        self.upgraded: Future[ClientEnd] = Future()

    def gone(self) -> bool:
        return False

    def draining(self) -> bool:
        return False

    def upgrade(self) -> "ServerEnd":
        from sonorant.local.socket_pair import socket_pair  # It needs the `live` extra.

        client_end, server_end = socket_pair()
        self.upgraded.set_result(client_end)
        return server_end

    def failed(self, status: int) -> None:
        """There is no request log to note it in."""
