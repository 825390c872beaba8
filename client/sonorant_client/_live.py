"""Live text over the WebSocket. Imported on first use, because `websockets` is an extra."""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import httpx
import ormsgpack

from sonorant_client import _http
from sonorant_client._options import Flush
from sonorant_client.errors import StreamCut
from sonorant_client.schema import ServeTTSRequest

try:
    from websockets.asyncio import client as async_sockets
    from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
    from websockets.sync import client as sync_sockets
except ImportError as error:
    raise ImportError(
        "live() needs the websockets package: install this package's `live` extra, "
        "or run `pip install websockets`"
    ) from error

_STOP = ormsgpack.packb({"event": "stop"})
# Well inside the server's limit on a message, at four bytes a character.
_CHARACTERS_A_MESSAGE = 4096


def speak(
    http: httpx.Client, max_retries: int, request: ServeTTSRequest, texts: Iterable[str | Flush]
) -> Generator[bytes, None, None]:
    failures: list[BaseException] = []
    ended = threading.Event()
    timeout = _http.read_timeout(http, refining=request.refine)

    def send(message: bytes) -> None:
        with suppress(ConnectionClosed):  # the receiver finds out why
            socket.send(message)

    def send_texts() -> None:
        try:
            send(_start(request))
            for text in texts:
                if ended.is_set():
                    return
                for message in _messages(text):
                    send(message)
            send(_STOP)
        except BaseException as failure:
            failures.append(failure)
            socket.close()

    with ExitStack() as stack:
        socket = _connect(stack, http, max_retries)
        # A daemon, since nothing can interrupt an iterable that is waiting for its next piece.
        threading.Thread(target=send_texts, name="sonorant-live", daemon=True).start()
        try:
            with _receiving(failures):
                while (audio := _audio_of(socket.recv(timeout), request)) is not None:
                    if audio:
                        yield audio
        finally:
            ended.set()


async def speak_async(
    http: httpx.AsyncClient,
    max_retries: int,
    request: ServeTTSRequest,
    texts: AsyncIterable[str | Flush] | Iterable[str | Flush],
) -> AsyncGenerator[bytes, None]:
    failures: list[BaseException] = []
    timeout = _http.read_timeout(http, refining=request.refine)

    async def send(message: bytes) -> None:
        with suppress(ConnectionClosed):
            await socket.send(message)
        # Neither a plain iterable nor a send that fits its buffer lets the receiver run.
        await asyncio.sleep(0)

    async def send_texts() -> None:
        try:
            await send(_start(request))
            async for text in texts if isinstance(texts, AsyncIterable) else _each(texts):
                for message in _messages(text):
                    await send(message)
            await send(_STOP)
        except Exception as failure:
            failures.append(failure)
            await socket.close()

    async def receive() -> str | bytes:
        return await asyncio.wait_for(socket.recv(), timeout)

    socket = await _connect_async(http, max_retries)
    async with socket:
        sender = asyncio.create_task(send_texts())
        try:
            with _receiving(failures):
                while (audio := _audio_of(await receive(), request)) is not None:
                    if audio:
                        yield audio
        finally:
            sender.cancel()
            await asyncio.wait([sender])


async def _each(texts: Iterable[str | Flush]) -> AsyncGenerator[str | Flush, None]:
    for text in texts:
        yield text


def _connect(
    stack: ExitStack, http: httpx.Client, max_retries: int
) -> sync_sockets.ClientConnection:
    retries = _http.Retries(max_retries)
    while True:
        try:
            socket: sync_sockets.ClientConnection = stack.enter_context(
                sync_sockets.connect(**_handshake(http))
            )
            return socket
        except (OSError, WebSocketException) as error:
            time.sleep(retries.pause_after(_refusal(http.base_url, error)))


async def _connect_async(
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


def _start(request: ServeTTSRequest) -> bytes:
    return ormsgpack.packb({"event": "start", "request": request.model_dump(exclude_none=True)})


def _messages(text: object) -> Iterator[bytes]:
    if isinstance(text, Flush):
        yield ormsgpack.packb({"event": "flush"})
    elif isinstance(text, str):
        for start in range(0, len(text), _CHARACTERS_A_MESSAGE):
            part = text[start : start + _CHARACTERS_A_MESSAGE]
            yield ormsgpack.packb({"event": "text", "text": part})
    else:
        raise TypeError(f"a piece of live text is a str or a Flush(), not {type(text).__name__}")


def _audio_of(message: str | bytes, request: ServeTTSRequest) -> bytes | None:
    """The audio in a message from the server, or None at the end of the speech."""
    event = ormsgpack.unpackb(message.encode() if isinstance(message, str) else message)
    if event["event"] != "finish":
        return bytes(event.get("audio", b""))
    if event["reason"] == "error":
        raise _http.api_error(event.get("statusCode", 500), event.get("message", "speech failed"))
    if request.refine:
        _http.check_refinement(event.get("refinement"))
    return None


@contextmanager
def _receiving(sender_failures: list[BaseException]) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise StreamCut("the reply was cut short: the server fell silent") from None
    except ConnectionClosed as error:
        if sender_failures:
            raise sender_failures[0] from sender_failures[0].__cause__
        raise StreamCut(f"the reply was cut short: {error}") from error
