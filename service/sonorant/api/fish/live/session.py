"""The utterances of one live socket, and the order that its messages may come in."""

import math
import threading
import time
from dataclasses import dataclass, field, replace
from functools import partial
from uuid import uuid4

from kui.wsgi import HTTPException

from sonorant.api.fish.live import messages
from sonorant.api.fish.live.messages import Event, LiveRequest, Message, Start, Text
from sonorant.api.http import context
from sonorant.api.http.context import WebSocket
from sonorant.api.http.metering import BodyMeter
from sonorant.api.http.sockets import SocketSession
from sonorant.api.translation import speech_request
from sonorant.errors import InvalidInput, SonorantError, TooLarge, Unavailable
from sonorant.scheduling.queue import STOPPING
from sonorant.synthesis.stream import SpeechStream
from sonorant_client.schema import REFINED

_MAX_UNFINISHED = 8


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


class LiveSession(SocketSession):
    """Only the answering thread sends, so nothing of an utterance can follow its `finish`."""

    def __init__(self, socket: WebSocket) -> None:
        super().__init__(socket)
        self._id = uuid4().hex
        # Written by the receiving thread alone.
        self._recent: list[_Utterance] = []
        """The latest utterance, after those that were unfinished when it started."""
        self._received_json = False

    # The answering thread.

    def _run(self) -> None:
        super()._run()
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
            finish: Event = {"event": "finish", "reason": "stop"}
            if utterance.refine or utterance.speech.refinement == REFINED:
                finish["refinement"] = utterance.speech.refinement
            self._send_event(finish, utterance.as_json)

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
                self._send_event(event, utterance.as_json)

    def _send_event(self, event: Event, as_json: bool) -> None:
        self._send(messages.encode(event, as_json=as_json))

    def _send_failure(self, status: int, cause: str) -> None:
        for event in messages.failure_events(status, cause):
            self._send_event(event, self._received_json)

    # The receiving thread.

    def _is_busy(self) -> bool:
        unfinished, limit = self._unfinished(), self._settings.live_idle_timeout
        # Pings keep an utterance open, because Pipecat holds one for a whole conversation.
        is_abandoned = self._is_idle() and self._socket.pinged_at < time.monotonic() - limit
        if is_abandoned and unfinished and unfinished[-1].takes_text:
            raise HTTPException(408, content=f"neither text nor `stop` came for {limit:g} s")
        return bool(unfinished)

    def _unfinished(self) -> list[_Utterance]:
        return [each for each in self._recent if not each.finished.is_set()]

    def _handle(self, frame: bytes | str) -> None:
        self._received_json = isinstance(frame, str)
        message = messages.decode(frame, self._settings)
        self._meter.parsed()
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
        if self._peer.draining():
            raise Unavailable(STOPPING)
        if len(self._unfinished()) >= _MAX_UNFINISHED:
            raise TooLarge(f"more than {_MAX_UNFINISHED} `start`s are waiting for their `finish`")
        request = speech_request(body, context.model_header())
        request = replace(request, timestamps=body.timestamps, session=self._id)
        speech = self._service.open(request, caller=self._caller)
        utterance = _Utterance(
            speech, bool(body.refine), body.timestamps, self._received_json, self._meter
        )
        self._meter = self._new_meter()  # The utterance has taken the last one.
        self._recent = [*self._unfinished(), utterance]
        speech.feed(body.text)
        self._answers.put(partial(self._answer, utterance))

    def _cancel(self) -> None:
        for utterance in reversed(self._recent):  # last first, so that a waiting one cannot begin
            utterance.cancelled = True
            utterance.speech.close()
        # It is answered in its turn: after the utterances that it ends.
        answer, answered = {"event": "finish", "reason": "cancelled"}, threading.Event()
        self._answers.put(partial(self._send_event, answer, self._received_json))
        self._answers.put(answered.set)
        # Nothing more is read until then, so cancelled utterances cannot pile up in memory.
        self._caller.wait(answered.wait)


def _add(message: Message, utterance: _Utterance) -> None:
    if isinstance(message, Text):
        if utterance.ended:
            raise InvalidInput("`text` came after `stop`: send `start` again first")
        utterance.speech.feed(message.text)
    elif not utterance.ended:  # A `flush` or `stop` after `stop` is harmless.
        utterance.ended = message.event == "stop"
        utterance.speech.flush(final=utterance.ended)
