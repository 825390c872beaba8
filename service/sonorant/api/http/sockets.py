"""What the live sockets share: their limits, their two threads, and how they close."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from queue import SimpleQueue

from kui.wsgi import HttpResponse

from sonorant.api.http import access, context
from sonorant.api.http.context import SocketClosed, WebSocket
from sonorant.api.http.errors import explain
from sonorant.api.http.metering import BodyMeter
from sonorant.errors import Unavailable
from sonorant.scheduling.queue import STOPPING

_POLL_SECONDS = 0.2
_CLOSE_CODES = {413: 1009, 500: 1011, 503: 1013}  # by HTTP status
_NORMAL, _GOING_AWAY, _POLICY_VIOLATION = 1000, 1001, 1008


class SocketSession(ABC):
    """One live socket, from its handshake to its close.

    The view's thread runs the answers, in order. A second thread receives, so that messages and
    pings are handled while an answer waits for a model.
    """

    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._service = context.service()
        self._settings = context.settings()
        self._peer = context.peer()
        self._answers: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._closing = threading.Event()
        self._caller = replace(context.caller(), gone=self._closing.is_set)
        self._sent_at = time.monotonic()
        # Written by the receiving thread alone.
        self._received_at = self._sent_at
        self._meter = self._new_meter()
        """For the message that is arriving, and for the `_held_bytes`."""
        self._is_in_message = False
        self._receive_error: Exception | None = None

    @classmethod
    def serve(cls) -> HttpResponse:
        access.require_known_origin()  # browsers apply no CORS to WebSockets
        state = context.app_state()
        if not state.live_slots.acquire(blocking=False):
            limit = state.settings.live_max_sockets
            raise Unavailable(f"too many live sockets: the limit is {limit}")
        try:
            cls(context.peer().upgrade())._run()
        finally:
            state.live_slots.release()
        return HttpResponse()

    @abstractmethod
    def _handle(self, frame: bytes | str) -> None:
        """Act on a message. An exception ends the session."""

    @abstractmethod
    def _is_busy(self) -> bool:
        """Whether work is under way, which neither idleness nor a shutdown ends at once."""

    @abstractmethod
    def _send_failure(self, status: int, cause: str) -> None: ...

    def _held_bytes(self) -> int:
        """How much of the earlier messages is still in memory, with no meter of its own."""
        return 0

    def _send(self, frame: bytes | str) -> None:
        self._socket.send(frame)
        self._sent_at = time.monotonic()

    # The answering thread.

    def _run(self) -> None:
        # Kui's `request` is a context variable, and the receiver checks its key.
        receive = partial(copy_context().run, self._receive)
        receiver = threading.Thread(target=receive, name="sonorant-live", daemon=True)
        receiver.start()
        failure = None
        try:
            while (answer := self._answers.get()) and not self._closing.is_set():
                answer()
        except Exception as error:
            failure = error
        # An error on the receiving thread cancels the answer, so it is the real cause.
        failure = self._receive_error or failure
        self._closing.set()
        with suppress(SocketClosed):
            self._close(failure)
        receiver.join()
        self._meter.close()

    def _close(self, failure: Exception | None) -> None:
        if failure is None:
            draining = self._peer.draining()
            self._socket.close(*(_GOING_AWAY, STOPPING) if draining else (_NORMAL, "idle"))
        elif not isinstance(failure, SocketClosed):
            status, cause = explain(failure)
            cause = cause.encode(errors="replace").decode()  # it may quote a lone surrogate
            self._peer.failed(status)
            self._send_failure(status, cause)
            self._socket.close(_CLOSE_CODES.get(status, _POLICY_VIOLATION), cause)

    # The receiving thread.

    def _receive(self) -> None:
        try:
            self._receive_messages()
        except Exception as error:
            self._receive_error = error
        self._closing.set()
        self._answers.put(None)

    def _receive_messages(self) -> None:
        while not self._closing.is_set() and (
            self._is_busy() or not (self._is_idle() or self._peer.draining())
        ):
            if not self._is_in_message:
                self._meter.close()
                self._meter.add(self._held_bytes())
            if (frame := self._socket.receive(_POLL_SECONDS, self._count)) is None:
                self._meter.check_deadline()
                continue
            self._received_at, self._is_in_message = time.monotonic(), False
            access.check()  # A key may be withdrawn while its socket is open.
            self._handle(frame)

    def _count(self, size: int) -> None:
        self._is_in_message = True
        self._meter.add(size)

    def _is_idle(self) -> bool:
        silence = time.monotonic() - max(self._received_at, self._sent_at)
        return silence > self._settings.live_idle_timeout

    def _new_meter(self) -> BodyMeter:
        return BodyMeter(self._service.memory, self._settings, self._caller)
