"""Live audio over the WebSocket. Imported on first use, because `websockets` is an extra."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress

import httpx

from sonorant_client._live_socket import (
    AsyncSocket,
    Connect,
    ConnectionClosed,
    Socket,
    each,
    explained,
    open_async_socket,
    open_socket,
)
from sonorant_client._turns import END, PATH, SpeechStarted, Turn, TurnReader, audio_messages


def listen(
    http: httpx.Client,
    max_retries: int,
    reader: TurnReader,
    audio: Iterable[bytes],
    connect: Connect | None,
) -> Generator[SpeechStarted | Turn, None, None]:
    opening = connect(PATH) if connect else open_socket(http, max_retries, PATH)
    with opening as socket, explained():
        # A daemon, since nothing can interrupt an iterable that is waiting for its next piece.
        threading.Thread(target=_send, args=(socket, reader, audio), daemon=True).start()
        while not reader.is_done:
            with _patience(reader):
                if heard := reader.read(socket.recv(http.timeout.read)):
                    yield heard
    if reader.source_failure:
        raise reader.source_failure


async def listen_async(
    http: httpx.AsyncClient,
    max_retries: int,
    reader: TurnReader,
    audio: AsyncIterable[bytes] | Iterable[bytes],
) -> AsyncGenerator[SpeechStarted | Turn, None]:
    async with await open_async_socket(http, max_retries, PATH) as socket:
        sender = asyncio.create_task(_send_async(socket, reader, audio))
        try:
            with explained():
                while not reader.is_done:
                    with _patience(reader):
                        message = await asyncio.wait_for(socket.recv(), http.timeout.read)
                        if heard := reader.read(message):
                            yield heard
        finally:
            sender.cancel()
            await asyncio.wait([sender])
    if reader.source_failure:
        raise reader.source_failure


def _send(socket: Socket, reader: TurnReader, audio: Iterable[bytes]) -> None:
    # If the socket has closed, the receiver finds out why.
    with suppress(ConnectionClosed):
        socket.send(reader.first_message)
        try:
            for chunk in audio:
                for message in audio_messages(chunk):
                    socket.send(message)
        except BaseException as failure:
            reader.source_failure = failure
        reader.has_sent_all = True
        for message in END:
            socket.send(message)


async def _send_async(
    socket: AsyncSocket, reader: TurnReader, audio: AsyncIterable[bytes] | Iterable[bytes]
) -> None:
    with suppress(ConnectionClosed):
        await socket.send(reader.first_message)
        try:
            async for chunk in audio if isinstance(audio, AsyncIterable) else each(audio):
                for message in audio_messages(chunk):
                    await socket.send(message)
                await asyncio.sleep(0)  # so that the receiver runs
        except Exception as failure:
            reader.source_failure = failure
        reader.has_sent_all = True
        for message in END:
            await socket.send(message)


@contextmanager
def _patience(reader: TurnReader) -> Iterator[None]:
    """While nobody speaks, the server has nothing to say."""
    was_owed_text = reader.is_owed_text
    try:
        yield
    except TimeoutError:
        if was_owed_text:
            raise
