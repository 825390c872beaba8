"""Live text over the WebSocket. Imported on first use, because `websockets` is an extra."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Iterator
from contextlib import ExitStack, aclosing, closing, contextmanager, suppress
from functools import partial
from typing import Self, Unpack

import httpx

from sonorant_client import _http
from sonorant_client._live_socket import (
    AsyncSocket,
    Connect,
    ConnectionClosed,
    Socket,
    State,
    each,
    explained,
    open_async_socket,
    open_socket,
)
from sonorant_client._live_utterance import CANCEL, STOP, Utterance, text_messages
from sonorant_client._options import Flush, SpeechOptions, build_request
from sonorant_client._timestamps import TimedSpeech
from sonorant_client.errors import APIError
from sonorant_client.schema import ServeTTSRequest

_PATH = "/v1/tts/live"
_SOCKET_FAILURES = (TimeoutError, ConnectionClosed, APIError)
_CANCEL_SECONDS = 1.0
"""A socket that is silent for this long after a `cancel` is given up for a new one."""

Texts = Iterable[str | Flush]
AsyncTexts = AsyncIterable[str | Flush] | Texts


def speak(
    http: httpx.Client,
    max_retries: int,
    request: ServeTTSRequest,
    texts: Texts,
    connect: Connect | None = None,
) -> Generator[bytes, None, None]:
    with LiveSession(http, max_retries, connect) as session:
        yield from _audio(session._ask(Utterance(request), texts))


async def speak_async(
    http: httpx.AsyncClient, max_retries: int, request: ServeTTSRequest, texts: AsyncTexts
) -> AsyncGenerator[bytes, None]:
    async with (
        AsyncLiveSession(http, max_retries) as session,
        aclosing(_audio_async(session._ask(Utterance(request), texts))) as chunks,
    ):
        async for chunk in chunks:
            yield chunk


class LiveSession:
    """One socket for a conversation, which speaks one utterance at a time. Use it in a `with`.

    A new utterance cancels the last. A socket that has closed is opened again for the next one.
    """

    _socket: Socket

    def __init__(
        self, http: httpx.Client, max_retries: int, connect: Connect | None = None
    ) -> None:
        self._http = http
        self._connect = connect or partial(open_socket, http, max_retries)
        self._stack = ExitStack()
        self._send_lock = threading.RLock()
        self._receive_lock = threading.RLock()
        self._asked: Utterance | None = None
        """The latest utterance. It begins only when its generator is first read."""
        self._begun: Utterance | None = None

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()
        self._stack.close()

    def speak(self, texts: Texts, **options: Unpack[SpeechOptions]) -> Generator[bytes, None, None]:
        """Like `Client.live`. Closing the generator cancels the rest, and keeps the socket."""
        return _audio(self._ask(Utterance(build_request("", options, streaming=True)), texts))

    def speak_with_timestamps(
        self, texts: Texts, **options: Unpack[SpeechOptions]
    ) -> Generator[TimedSpeech, None, None]:
        """Like `speak`, with each word's times arriving before its audio."""
        request = build_request("", options, streaming=True)
        return self._ask(Utterance(request, timestamps=True), texts)

    def cancel(self) -> None:
        """End the utterance, from any thread. Its generator stops without yielding more."""
        if self._asked:
            self._cancel(self._asked)

    def _open(self) -> None:
        self._stack.close()
        self._socket = self._stack.enter_context(self._connect(_PATH))

    def _ask(self, utterance: Utterance, texts: Texts) -> Generator[TimedSpeech, None, None]:
        self.cancel()
        self._asked = utterance
        return self._speech(utterance, texts)

    def _speech(self, utterance: Utterance, texts: Texts) -> Generator[TimedSpeech, None, None]:
        timeout = _http.read_timeout(self._http, refining=bool(utterance.request.refine))
        try:
            with _explained(utterance):
                self._begin(utterance, texts)
                while utterance.running:
                    if piece := self._receive(utterance, timeout):
                        yield piece
        finally:
            self._end(utterance)

    def _begin(self, utterance: Utterance, texts: Texts) -> None:
        if self._begun and not utterance.cancelled:
            self._end(self._begun)
        with self._send_lock:
            if utterance.cancelled:
                return
            start = utterance.noted(utterance.start_message())
            try:
                self._socket.send(start)
            except ConnectionClosed:
                self._open()
                self._socket.send(start)
            self._begun, utterance.unfinished = utterance, True
        # A daemon, since nothing can interrupt an iterable that is waiting for its next piece.
        threading.Thread(target=self._send_texts, args=(utterance, texts), daemon=True).start()

    def _send_texts(self, utterance: Utterance, texts: Texts) -> None:
        try:
            for text in texts:
                for message in text_messages(text):
                    self._send(utterance, message)
                if not utterance.running:
                    return
            self._send(utterance, STOP)
        except BaseException as failure:
            utterance.source_failure = failure
            self._cancel(utterance)

    def _send(self, utterance: Utterance, message: bytes) -> None:
        with self._send_lock, suppress(ConnectionClosed):  # the receiver finds out why
            if utterance.running:
                self._socket.send(utterance.noted(message))

    def _receive(self, utterance: Utterance, timeout: float | None) -> TimedSpeech | None:
        with self._receive_lock:
            if not utterance.unfinished:
                return None
            try:
                return utterance.read(self._next_message(utterance, timeout))
            except _SOCKET_FAILURES:
                self._socket.close()
                utterance.unfinished = False
                raise

    def _next_message(self, utterance: Utterance, timeout: float | None) -> str | bytes:
        try:
            return self._socket.recv(timeout)
        except ConnectionClosed as closed:
            with self._send_lock:
                if not utterance.crossed_idle_close(closed.rcvd.code if closed.rcvd else None):
                    raise
                self._open()
                while utterance.unanswered:
                    self._socket.send(utterance.unanswered.pop(0))
        return self._socket.recv(timeout)

    def _cancel(self, utterance: Utterance) -> None:
        with self._send_lock, suppress(ConnectionClosed):
            if utterance.cancel():
                self._socket.send(CANCEL)

    def _end(self, utterance: Utterance) -> None:
        """Cancel what is left of the utterance, and read up to its `finish`."""
        self._cancel(utterance)
        with suppress(*_SOCKET_FAILURES):
            while utterance.unfinished:
                self._receive(utterance, _CANCEL_SECONDS)


class AsyncLiveSession:
    """`LiveSession` for asyncio, whose texts may be async. Use it in an `async with`."""

    _socket: AsyncSocket

    def __init__(self, http: httpx.AsyncClient, max_retries: int) -> None:
        self._http = http
        self._max_retries = max_retries
        self._receive_lock = asyncio.Lock()
        self._asked: Utterance | None = None
        self._begun: Utterance | None = None

    async def __aenter__(self) -> Self:
        self._socket = await open_async_socket(self._http, self._max_retries, _PATH)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.cancel()
        await self._socket.close()

    def speak(
        self, texts: AsyncTexts, **options: Unpack[SpeechOptions]
    ) -> AsyncGenerator[bytes, None]:
        """Like `AsyncClient.live`. Closing the generator cancels the rest, and keeps the socket."""
        return _audio_async(self._ask(Utterance(build_request("", options, streaming=True)), texts))

    def speak_with_timestamps(
        self, texts: AsyncTexts, **options: Unpack[SpeechOptions]
    ) -> AsyncGenerator[TimedSpeech, None]:
        """Like `speak`, with each word's times arriving before its audio."""
        request = build_request("", options, streaming=True)
        return self._ask(Utterance(request, timestamps=True), texts)

    async def cancel(self) -> None:
        """End the utterance, from any task. Its generator stops without yielding more."""
        if self._asked:
            self._asked.cancelled = True
        if self._begun:
            await self._cancel(self._begun)

    def _ask(self, utterance: Utterance, texts: AsyncTexts) -> AsyncGenerator[TimedSpeech, None]:
        if self._asked:
            self._asked.cancelled = True
        self._asked = utterance
        return self._speech(utterance, texts)

    async def _speech(
        self, utterance: Utterance, texts: AsyncTexts
    ) -> AsyncGenerator[TimedSpeech, None]:
        timeout = _http.read_timeout(self._http, refining=bool(utterance.request.refine))
        with _explained(utterance):
            await self._begin(utterance)
            if not utterance.unfinished:
                return
            sender = asyncio.create_task(self._send_texts(utterance, texts))
            try:
                while utterance.running:
                    if piece := await self._receive(utterance, timeout):
                        yield piece
            finally:
                sender.cancel()
                await self._end(utterance)
                await asyncio.wait([sender])

    async def _begin(self, utterance: Utterance) -> None:
        if self._begun and not utterance.cancelled:
            await self._end(self._begun)
        if self._socket.state is not State.OPEN and not utterance.cancelled:
            self._socket = await open_async_socket(self._http, self._max_retries, _PATH)
        if not utterance.cancelled:
            message = utterance.start_message()
            self._begun, utterance.unfinished = utterance, True
            await self._send(utterance, message)

    async def _send_texts(self, utterance: Utterance, texts: AsyncTexts) -> None:
        try:
            async for text in texts if isinstance(texts, AsyncIterable) else each(texts):
                for message in text_messages(text):
                    await self._send(utterance, message)
                # Neither a plain iterable nor a send that fits its buffer lets the receiver run.
                await asyncio.sleep(0)
                if not utterance.running:
                    return
            await self._send(utterance, STOP)
        except Exception as failure:
            utterance.source_failure = failure
            await self._cancel(utterance)

    async def _send(self, utterance: Utterance, message: bytes) -> None:
        with suppress(ConnectionClosed):
            if utterance.running:
                await self._socket.send(utterance.noted(message))

    async def _receive(self, utterance: Utterance, timeout: float | None) -> TimedSpeech | None:
        async with self._receive_lock:
            if not utterance.unfinished:
                return None
            try:
                async with asyncio.timeout(timeout):
                    return utterance.read(await self._next_message(utterance))
            except _SOCKET_FAILURES:
                await self._socket.close()
                utterance.unfinished = False
                raise

    async def _next_message(self, utterance: Utterance) -> str | bytes:
        try:
            return await self._socket.recv()
        except ConnectionClosed as closed:
            if not utterance.crossed_idle_close(closed.rcvd.code if closed.rcvd else None):
                raise
        # What other tasks send meanwhile fails on the old socket, and joins the list.
        socket = await open_async_socket(self._http, self._max_retries, _PATH)
        while utterance.unanswered:
            await socket.send(utterance.unanswered.pop(0))
        self._socket = socket
        return await socket.recv()

    async def _cancel(self, utterance: Utterance) -> None:
        with suppress(ConnectionClosed):
            if utterance.cancel():
                await self._socket.send(utterance.noted(CANCEL))

    async def _end(self, utterance: Utterance) -> None:
        await self._cancel(utterance)
        with suppress(*_SOCKET_FAILURES):
            while utterance.unfinished:
                await self._receive(utterance, _CANCEL_SECONDS)


def _audio(pieces: Generator[TimedSpeech, None, None]) -> Generator[bytes, None, None]:
    with closing(pieces):
        yield from (piece.audio for piece in pieces)


async def _audio_async(pieces: AsyncGenerator[TimedSpeech, None]) -> AsyncGenerator[bytes, None]:
    async with aclosing(pieces):
        async for piece in pieces:
            yield piece.audio


@contextmanager
def _explained(utterance: Utterance) -> Iterator[None]:
    with explained():
        try:
            yield
        except ConnectionClosed:
            if not utterance.cancelled:
                raise
    if utterance.source_failure:
        raise utterance.source_failure
