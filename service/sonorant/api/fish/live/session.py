"""One live socket's two threads, and the order that its messages may come in."""

import math
import threading
import time
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from queue import SimpleQueue

from kui.wsgi import HTTPException

from sonorant.api.fish.live import messages
from sonorant.api.fish.live.messages import Event, LiveRequest, Message, Start, Text
from sonorant.api.http import access, context
from sonorant.api.http.context import AppState, Peer, SocketClosed, WebSocket
from sonorant.api.http.errors import explain
from sonorant.api.http.metering import BodyMeter
from sonorant.api.translation import refinement_outcome, speech_request
from sonorant.errors import InvalidInput, SonorantError, TooLarge, Unavailable
from sonorant.scheduling.queue import STOPPING
from sonorant.synthesis.stream import SpeechStream

_POLL_SECONDS = 0.2
_MAX_UNFINISHED = 8
_CLOSE_CODES = {413: 1009, 500: 1011, 503: 1013}  # by HTTP status
_NORMAL, _GOING_AWAY, _POLICY_VIOLATION = 1000, 1001, 1008


@dataclass
class _Utterance:
    """What one `start` begins."""

    speech: SpeechStream
    refine: bool
    timestamps: bool
    as_json: bool
    meter: BodyMeter
    ended: bool = False
    cancelled: bool = False
    finished: threading.Event = field(default_factory=threading.Event)

    @property
    def takes_text(self) -> bool:
        return not (self.ended or self.cancelled)


@dataclass(frozen=True)
class _Cancel:
    """A `cancel`, which is answered in its turn: after the utterances that it ends."""

    as_json: bool
    answered: threading.Event = field(default_factory=threading.Event)


class LiveSession:
    """One live socket, from its handshake to its close.

    The thread that calls `run` speaks the utterances in order and sends every message, so nothing
    of an utterance can follow its `finish`. A second thread receives, so that text, pings and
    `cancel` are handled during synthesis.
    """

    def __init__(self, socket: WebSocket, state: AppState, peer: Peer) -> None:
        self._socket = socket
        self._service = state.service
        self._settings = state.settings
        self._draining = peer.draining
        self._note_failure = peer.failed
        self._to_answer: SimpleQueue[_Utterance | _Cancel | None] = SimpleQueue()
        self._closing = threading.Event()
        self._caller = replace(context.caller(), gone=self._closing.is_set)
        # Written by the receiving thread alone.
        self._recent: list[_Utterance] = []
        """The latest utterance, after those that were unfinished when it started."""
        self._received_at = time.monotonic()
        self._received_json = False
        self._meter = self._new_meter()
        """For the message that is arriving."""
        self._receive_error: Exception | None = None
        # Written by the speaking thread alone.
        self._sent_at = self._received_at

    # The speaking thread.

    def run(self) -> None:
        # Kui's `request` is a context variable, and the receiver checks its key.
        receive = partial(copy_context().run, self._receive)
        receiver = threading.Thread(target=receive, name="sonorant-live", daemon=True)
        receiver.start()
        failure = None
        try:
            while (item := self._to_answer.get()) and not self._closing.is_set():
                if isinstance(item, _Cancel):
                    self._send({"event": "finish", "reason": "cancelled"}, item.as_json)
                    item.answered.set()
                else:
                    self._answer(item)
        except Exception as error:
            failure = error
        # An error on the receiving thread cancels the speech, so it is the real cause.
        failure = self._receive_error or failure
        self._closing.set()
        with suppress(SocketClosed):
            self._close(failure)
        receiver.join()
        self._meter.close()
        for utterance in self._recent:
            utterance.speech.close()
            utterance.meter.close()

    def _answer(self, utterance: _Utterance) -> None:
        try:
            self._speak(utterance)
        except SonorantError:
            if not utterance.cancelled:
                raise
        utterance.meter.close()
        # Before the message, because a client may answer it at once with another `start`.
        self._sent_at = time.monotonic()
        utterance.finished.set()
        if not utterance.cancelled:
            outcome = (
                {"refinement": refinement_outcome(utterance.speech)} if utterance.refine else {}
            )
            self._send({"event": "finish", "reason": "stop", **outcome}, utterance.as_json)

    def _speak(self, utterance: _Utterance) -> None:
        with utterance.speech as speech:
            if utterance.refine:  # The wait for that, which may be minutes, is not idleness.
                self._sent_at = math.inf
            speech.start()
            self._sent_at = min(self._sent_at, time.monotonic())
            utterance.meter.close()
            for event in messages.speech_events(speech, timestamps=utterance.timestamps):
                if utterance.cancelled:
                    return
                self._send(event, utterance.as_json)

    def _send(self, event: Event, as_json: bool) -> None:
        self._socket.send(messages.encode(event, as_json=as_json))
        self._sent_at = time.monotonic()

    def _close(self, failure: Exception | None) -> None:
        if failure is None:
            self._socket.close(*(_GOING_AWAY, STOPPING) if self._draining() else (_NORMAL, "idle"))
        elif not isinstance(failure, SocketClosed):
            status, cause = explain(failure)
            cause = cause.encode(errors="replace").decode()  # it may quote a lone surrogate
            self._note_failure(status)
            for event in messages.failure_events(status, cause):
                self._send(event, self._received_json)
            self._socket.close(_CLOSE_CODES.get(status, _POLICY_VIOLATION), cause)

    # The receiving thread.

    def _receive(self) -> None:
        try:
            while self._should_receive():
                self._receive_message()
        except Exception as error:
            self._receive_error = error
        self._closing.set()
        self._to_answer.put(None)

    def _receive_message(self) -> None:
        if (frame := self._socket.receive(_POLL_SECONDS, self._meter.add)) is None:
            self._meter.check_deadline()
            return
        self._received_at, self._received_json = time.monotonic(), isinstance(frame, str)
        message = messages.decode(frame, self._settings)
        self._meter.parsed()
        self._handle(message)
        if not isinstance(message, Start):  # Its utterance has taken the meter.
            self._meter.close()
        self._meter = self._new_meter()

    def _new_meter(self) -> BodyMeter:
        return BodyMeter(self._service.memory, self._settings, self._caller)

    def _should_receive(self) -> bool:
        if self._closing.is_set():
            return False
        unfinished = self._unfinished()
        limit = self._settings.live_idle_timeout
        cutoff = time.monotonic() - limit
        idle = max(self._received_at, self._sent_at) < cutoff
        if not unfinished:
            return not idle and not self._draining()
        # Pings keep an utterance open, because Pipecat holds one for a whole conversation.
        if idle and unfinished[-1].takes_text and self._socket.pinged_at < cutoff:
            raise HTTPException(408, content=f"neither text nor `stop` came for {limit:g} s")
        return True

    def _unfinished(self) -> list[_Utterance]:
        return [each for each in self._recent if not each.finished.is_set()]

    def _handle(self, message: Message) -> None:
        access.check()  # A key may be withdrawn while its socket is open.
        if isinstance(message, Start):
            self._start(message.request)
        elif message.event == "cancel":
            self._cancel()
        elif not self._recent:
            raise InvalidInput(f"`{message.event}` came before `start`")
        # Text may follow a `cancel`, since its source takes a moment to stop. It is dropped.
        elif not self._recent[-1].cancelled:
            _add(message, self._recent[-1])

    def _start(self, body: LiveRequest) -> None:
        if self._recent and self._recent[-1].takes_text:
            raise InvalidInput("`start` came before the `stop` or `cancel` of the last one")
        if self._draining():
            raise Unavailable(STOPPING)
        if len(self._unfinished()) >= _MAX_UNFINISHED:
            raise TooLarge(f"more than {_MAX_UNFINISHED} `start`s are waiting for their `finish`")
        request = replace(speech_request(body, context.model_header()), timestamps=body.timestamps)
        speech = self._service.open(request, caller=self._caller)
        utterance = _Utterance(
            speech, body.refine, body.timestamps, self._received_json, self._meter
        )
        self._recent = [*self._unfinished(), utterance]
        speech.feed(body.text)
        self._to_answer.put(utterance)

    def _cancel(self) -> None:
        for utterance in reversed(self._recent):  # last first, so that a waiting one cannot begin
            utterance.cancelled = True
            utterance.speech.close()
        cancel = _Cancel(self._received_json)
        self._to_answer.put(cancel)
        # Nothing more is read until then, so cancelled utterances cannot pile up in memory.
        self._caller.wait(cancel.answered.wait)


def _add(message: Message, utterance: _Utterance) -> None:
    if isinstance(message, Text):
        if utterance.ended:
            raise InvalidInput("`text` came after `stop`: send `start` again first")
        utterance.speech.feed(message.text)
    elif not utterance.ended:  # A `flush` or `stop` after `stop` is harmless.
        utterance.ended = message.event == "stop"
        utterance.speech.flush(final=utterance.ended)
