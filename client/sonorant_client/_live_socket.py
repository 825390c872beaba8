"""Opening the live socket, with the retries and the errors of any other call."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import httpx
from websockets.asyncio import client as async_sockets
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync import client as sync_sockets

from sonorant_client import _http


@contextmanager
def open_socket(http: httpx.Client, max_retries: int) -> Iterator[sync_sockets.ClientConnection]:
    retries = _http.Retries(max_retries)
    with ExitStack() as stack:
        while True:
            try:
                socket = stack.enter_context(sync_sockets.connect(**_handshake(http)))
                break
            except (OSError, WebSocketException) as error:
                time.sleep(retries.pause_after(_refusal(http.base_url, error)))
        yield socket


async def open_async_socket(
    http: httpx.AsyncClient, max_retries: int
) -> async_sockets.ClientConnection:
    retries = _http.Retries(max_retries)
    while True:
        try:
            return await async_sockets.connect(**_handshake(http))
        except (OSError, WebSocketException) as error:
            await asyncio.sleep(retries.pause_after(_refusal(http.base_url, error)))


def _handshake(http: httpx.Client | httpx.AsyncClient) -> dict[str, Any]:
    url = http.build_request("GET", "/v1/tts/live").url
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
