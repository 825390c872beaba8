"""`/v1/tts/live`: a WebSocket on which speech starts while its text is still arriving."""

import math
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import Annotated, Any, Literal

import ormsgpack
from kui.wsgi import HTTPException, HttpResponse
from pydantic import BaseModel, Field, TypeAdapter, ValidationError, field_validator

from sonorant.api.http import access, context
from sonorant.api.http.bodies import check_msgpack
from sonorant.api.http.context import AppState, Peer, SocketClosed, WebSocket
from sonorant.api.http.errors import explain
from sonorant.api.translation import refinement_outcome, speech_request
from sonorant.errors import InvalidInput, TooLarge, Unavailable
from sonorant.scheduling.caller import Caller
from sonorant.scheduling.queue import STOPPING
from sonorant.settings import Settings
from sonorant.synthesis.protocol import SpeechStream
from sonorant.synthesis.request import SpeechRequest
from sonorant_client.schema import AudioFormat, ServeTTSRequest

_MAX_AUDIO_BYTES = 32 * 1024  # Fish's SDK 1.3 refuses a message over 64 KiB
_MIN_PCM_BYTES = 1026  # pipecat drops a message of 1,024 bytes or fewer
_POLL_SECONDS = 0.2
_MAX_UNFINISHED = 8
_CLOSE_CODES = {413: 1009, 500: 1011, 503: 1013}  # by HTTP status
_NORMAL, _GOING_AWAY, _POLICY_VIOLATION = 1000, 1001, 1008


class Start(BaseModel):
    event: Literal["start"]
    request: ServeTTSRequest

    @field_validator("request", mode="before")
    @classmethod
    def _text_may_come_later(cls, request: Any) -> Any:
        if isinstance(request, dict) and request.get("text") is None:
            return request | {"text": ""}
        return request


class Text(BaseModel):
    event: Literal["text"]
    text: str


class Control(BaseModel):
    event: Literal["flush", "stop"]


Message = Start | Text | Control
_MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="event")])


def _parse(message: bytes, settings: Settings) -> Message:
    check_msgpack(message, settings)
    try:
        return _MESSAGE.validate_python(ormsgpack.unpackb(message))
    except ValidationError:
        raise
    except ValueError as error:
        raise InvalidInput(f"a message is not valid msgpack: {error}") from None


def _audio_messages(chunks: Iterable[bytes], format: AudioFormat) -> Iterator[bytes]:
    for chunk in _at_least_min_size(chunks) if format == "pcm" else chunks:
        # Split into equal parts of whole samples, so that the last part is not a small remainder.
        parts = math.ceil(len(chunk) / _MAX_AUDIO_BYTES)
        size = 2 * math.ceil(len(chunk) / parts / 2)
        for start in range(0, len(chunk), size):
            yield ormsgpack.packb({"event": "audio", "audio": chunk[start : start + size]})


def _at_least_min_size(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Join small chunks. The newest bytes are held back, so the last chunk is large enough too."""
    held = b""
    for chunk in chunks:
        held += chunk
        if len(held) >= 2 * _MIN_PCM_BYTES:
            yield held[:-_MIN_PCM_BYTES]
            held = held[-_MIN_PCM_BYTES:]
    if held:
        yield held


def _failure_messages(status: int, cause: str) -> Iterator[bytes]:
    """Fish's newer SDK shows the cause only from `error`; other clients know only `finish`."""
    details = {"statusCode": status, "message": cause}
    yield ormsgpack.packb({"event": "error", "error": cause, **details})
    yield ormsgpack.packb({"event": "finish", "reason": "error", **details})


def live() -> Annotated[HttpResponse, {101: {"description": "The WebSocket is open."}}]:
    """Speak text as it arrives

    A WebSocket of msgpack maps. Send the events `start` (with `request`, as for `/v1/tts`), any
    number of `text` and `flush`, and `stop`. Receive `audio` events and then `finish`.
    """
    access.require_known_origin()  # browsers apply no CORS to WebSockets
    state, peer = context.app_state(), context.peer()
    if not state.live_slots.acquire(blocking=False):
        raise Unavailable(f"too many live sockets: the limit is {state.settings.live_max_sockets}")
    try:
        LiveSession(peer.upgrade(), state, peer).run()
    finally:
        state.live_slots.release()
    return HttpResponse()


class LiveRequest:
    """What a client sends from one `start` to its `stop`.

    The receiving thread feeds it. The speaking thread attaches the speech once earlier requests
    have finished and the voice is prepared. Text that arrives before that is buffered.
    """

    def __init__(self, request: SpeechRequest, max_pending: int) -> None:
        self.speech_request = request
        self.stopped = False
        self._max_pending = max_pending
        self._lock = threading.Lock()
        self._speech: SpeechStream | None = None
        self._flushed: list[str] = []
        self._unflushed = ""
        self._pending = 0

    def attach(self, speech: SpeechStream) -> None:
        with self._lock:
            for text in self._flushed:
                speech.feed(text)
                speech.flush()
            speech.feed(self._unflushed)
            if self.stopped:
                speech.end()
            self._speech, self._flushed, self._unflushed = speech, [], ""

    def feed(self, text: str) -> None:
        with self._lock:
            if self._speech:
                self._speech.feed(text)
                return
            self._pending += len(text)
            if self._pending > self._max_pending:
                raise TooLarge(f"more than {self._max_pending} characters are waiting to be spoken")
            self._unflushed += text

    def flush(self) -> None:
        with self._lock:
            if self._speech:
                self._speech.flush()
            elif self._unflushed:
                self._flushed.append(self._unflushed)
                self._unflushed = ""

    def stop(self) -> None:
        with self._lock:
            if self._speech:
                self._speech.end()
            self.stopped = True


class LiveSession:
    """One live socket, from its handshake to its close.

    The thread that calls `run` speaks the requests in order and sends their audio. A second thread
    receives, so that text and pings are handled during synthesis.
    """

    def __init__(self, socket: WebSocket, state: AppState, peer: Peer) -> None:
        self._socket = socket
        self._service = state.service
        self._settings = state.settings
        self._draining = peer.draining
        self._note_failure = peer.failed
        self._requests: SimpleQueue[LiveRequest | None] = SimpleQueue()
        self._closing = threading.Event()
        # Written by the receiving thread alone.
        self._latest: LiveRequest | None = None
        self._started = 0
        self._received_at = time.monotonic()
        self._receive_error: Exception | None = None
        # Written by the speaking thread alone.
        self._finished = 0
        self._sent_at = self._received_at

    def run(self) -> None:
        receiver = threading.Thread(target=self._receive, name="sonorant-live", daemon=True)
        receiver.start()
        failure = None
        try:
            while (live_request := self._requests.get()) and not self._closing.is_set():
                self._speak(live_request)
        except Exception as error:
            failure = error
        # An error on the receiving thread cancels the speech, so it is the real cause.
        failure = self._receive_error or failure
        self._closing.set()
        with suppress(SocketClosed):
            self._close(failure)
        receiver.join()

    def _speak(self, live_request: LiveRequest) -> None:
        request = live_request.speech_request
        self._sent_at = math.inf  # The wait for a voice, which may be minutes, is not idleness.
        with self._service.open(request, caller=Caller(self._closing.is_set)) as speech:
            self._sent_at = time.monotonic()
            live_request.attach(speech)
            for message in _audio_messages(speech.chunks(), request.format):
                self._socket.send(message)
                self._sent_at = time.monotonic()
        refinement = {"refinement": refinement_outcome(speech)} if request.refine else {}
        self._socket.send(ormsgpack.packb({"event": "finish", "reason": "stop", **refinement}))
        self._sent_at = time.monotonic()
        self._finished += 1

    def _close(self, failure: Exception | None) -> None:
        if failure is None:
            self._socket.close(*(_GOING_AWAY, STOPPING) if self._draining() else (_NORMAL, "idle"))
        elif not isinstance(failure, SocketClosed):
            status, cause = explain(failure)
            self._note_failure(status)
            for message in _failure_messages(status, cause):
                self._socket.send(message)
            self._socket.close(_CLOSE_CODES.get(status, _POLICY_VIOLATION), cause)

    def _receive(self) -> None:
        try:
            while self._should_receive():
                if (message := self._socket.receive(_POLL_SECONDS)) is not None:
                    self._received_at = time.monotonic()
                    self._handle(_parse(message, self._settings))
        except Exception as error:
            self._receive_error = error
        self._closing.set()
        self._requests.put(None)

    def _should_receive(self) -> bool:
        if self._closing.is_set():
            return False
        nothing_to_speak = self._finished == self._started
        limit = self._settings.live_idle_timeout
        idle = time.monotonic() - max(self._received_at, self._sent_at) > limit
        if nothing_to_speak:
            return not idle and not self._draining()
        if idle and self._latest and not self._latest.stopped:
            raise HTTPException(408, content=f"neither text nor `stop` came for {limit:g} s")
        return True

    def _handle(self, message: Message) -> None:
        live_request = self._latest
        if isinstance(message, Start):
            self._start(message.request)
        elif live_request is None:
            raise InvalidInput(f"`{message.event}` came before `start`")
        elif isinstance(message, Text):
            if live_request.stopped:
                raise InvalidInput("`text` came after `stop`: send `start` again first")
            live_request.feed(message.text)
        elif live_request.stopped:
            return  # a `flush` or `stop` after `stop` is harmless
        elif message.event == "flush":
            live_request.flush()
        else:
            live_request.stop()

    def _start(self, body: ServeTTSRequest) -> None:
        if self._latest and not self._latest.stopped:
            raise InvalidInput("`start` came before the `stop` of the last one")
        if self._draining():
            raise Unavailable(STOPPING)
        if self._started - self._finished >= _MAX_UNFINISHED:
            raise TooLarge(f"more than {_MAX_UNFINISHED} `start`s are waiting for their `finish`")
        self._latest = LiveRequest(speech_request(body), self._settings.live_max_pending_text)
        self._latest.feed(body.text)
        self._started += 1
        self._requests.put(self._latest)
