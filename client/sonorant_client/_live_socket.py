"""Opening a live socket, with the retries and the errors of any other call."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, Protocol, TypeVar

import httpx

from sonorant_client import _http
from sonorant_client.errors import StreamCut

try:
    from websockets.asyncio import client as async_sockets
    from websockets.exceptions import ConnectionClosed as ConnectionClosed
    from websockets.exceptions import InvalidStatus, WebSocketException
    from websockets.protocol import State as State
    from websockets.sync import client as sync_sockets
except ImportError as error:
    raise ImportError(
        "live() and listen() need the websockets package: install this package's `live` extra, "
        "or run `pip install websockets`"
    ) from error

T = TypeVar("T")


class Socket(Protocol):
    """What is used of a connection of the `websockets` package, errors included."""

    def send(self, message: bytes | str, /) -> None: ...

    def recv(self, timeout: float | None, /) -> str | bytes: ...

    def close(self) -> None: ...


AsyncSocket = async_sockets.ClientConnection
Connect = Callable[[str], AbstractContextManager[Socket]]
"""Opens the socket at a path."""


@contextmanager
def open_socket(http: httpx.Client, max_retries: int, path: str) -> Iterator[Socket]:
    retries = _http.Retries(max_retries)
    with ExitStack() as stack:
        while True:
            try:
                socket = stack.enter_context(sync_sockets.connect(**_handshake(http, path)))
                break
            except (OSError, WebSocketException) as error:
                time.sleep(retries.pause_after(_refusal(http.base_url, error)))
        yield socket


async def open_async_socket(http: httpx.AsyncClient, max_retries: int, path: str) -> AsyncSocket:
    retries = _http.Retries(max_retries)
    while True:
        try:
            return await async_sockets.connect(**_handshake(http, path))
        except (OSError, WebSocketException) as error:
            await asyncio.sleep(retries.pause_after(_refusal(http.base_url, error)))


async def each(pieces: Iterable[T]) -> AsyncGenerator[T, None]:
    for piece in pieces:
        yield piece


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise StreamCut("the reply was cut short: the server fell silent") from None
    except ConnectionClosed as error:
        raise StreamCut(f"the reply was cut short: {error}") from error


def _handshake(http: httpx.Client | httpx.AsyncClient, path: str) -> dict[str, Any]:
    url = http.build_request("GET", path).url
    key = http.headers.get("Authorization")
    return {
        "uri": str(url.copy_with(scheme="wss" if url.scheme == "https" else "ws")),
        "additional_headers": {"Authorization": key} if key else {},
        "open_timeout": http.timeout.connect,
        "compression": None,
        "max_size": None,
        # A player reads no faster than it plays, which leaves pongs queued behind the audio.
        "ping_timeout": None,
        # Hanging up early should not wait for a goodbye that is queued there too.
        "close_timeout": 1.0,
    }


def _refusal(url: httpx.URL, error: Exception) -> httpx.Response:
    """The server's answer to a failed handshake. If it gave none, raise."""
    if not isinstance(error, InvalidStatus):
        raise _http.no_answer(url, error) from error
    reply = error.response
    headers = [(b"Retry-After", value.encode()) for value in reply.headers.get_all("Retry-After")]
    return httpx.Response(reply.status_code, headers=headers, content=bytes(reply.body))
