"""One live socket, from its handshake to its close."""

import threading
import time
from contextlib import suppress
from queue import SimpleQueue

from kui.wsgi import HTTPException

from sonorant.api.context import Peer, Service, SocketClosed, WebSocket
from sonorant.api.errors import explain
from sonorant.api.live import messages
from sonorant.api.live.utterance import Utterance
from sonorant.api.speech import speech_request
from sonorant.errors import InvalidInput, TooLarge, Unavailable
from sonorant_client.schema import ServeTTSRequest

_TICK_SECONDS = 0.2
_MOST_UNFINISHED = 8
_STOPPING = "the server is stopping"
_CLOSE_CODES = {413: 1009, 500: 1011, 503: 1013}
_NORMAL, _GOING_AWAY, _POLICY_VIOLATION = 1000, 1001, 1008


class Session:
    """A second thread listens, so text and pings are taken in while this one speaks."""

    def __init__(self, socket: WebSocket, service: Service, peer: Peer) -> None:
        self._socket = socket
        self._synthesizer = service.synthesizer
        self._settings = service.settings
        self._draining = peer.draining
        self._note_failure = peer.failed
        self._utterances: SimpleQueue[Utterance | None] = SimpleQueue()
        self._over = threading.Event()
        # Written by the listening thread alone.
        self._latest: Utterance | None = None
        self._started = 0
        self._heard_at = time.monotonic()
        self._complaint: Exception | None = None
        # Written by the speaking thread alone.
        self._finished = 0
        self._spoke_at = self._heard_at

    def run(self) -> None:
        listener = threading.Thread(target=self._listen, name="sonorant-live", daemon=True)
        listener.start()
        failure = None
        try:
            while (utterance := self._utterances.get()) and not self._over.is_set():
                self._speak(utterance)
        except Exception as error:
            failure = error
        # What the listener objects to cancels the speech, so it is the real cause.
        failure = self._complaint or failure
        self._over.set()
        with suppress(SocketClosed):
            self._say_goodbye(failure)
        listener.join()

    def _speak(self, utterance: Utterance) -> None:
        with self._synthesizer.open(utterance.how, abandoned=self._over.is_set) as speech:
            utterance.attach(speech)
            for message in messages.audio_messages(speech.chunks(), utterance.how.format):
                self._socket.send(message)
                self._spoke_at = time.monotonic()
        self._socket.send(messages.finish())
        self._spoke_at = time.monotonic()
        self._finished += 1

    def _say_goodbye(self, failure: Exception | None) -> None:
        if failure is None:
            self._socket.close(*(_GOING_AWAY, _STOPPING) if self._draining() else (_NORMAL, "idle"))
        elif not isinstance(failure, SocketClosed):
            status, cause = explain(failure)
            self._note_failure(status)
            for message in messages.failure(status, cause):
                self._socket.send(message)
            self._socket.close(_CLOSE_CODES.get(status, _POLICY_VIOLATION), cause)

    def _listen(self) -> None:
        try:
            while self._worth_listening():
                if (message := self._socket.receive(_TICK_SECONDS)) is not None:
                    self._heard_at = time.monotonic()
                    self._obey(messages.parse(message, self._settings))
        except Exception as error:
            self._complaint = error
        self._over.set()
        self._utterances.put(None)

    def _worth_listening(self) -> bool:
        if self._over.is_set():
            return False
        between_utterances = self._finished == self._started
        limit = self._settings.live_idle_timeout
        idle = time.monotonic() - max(self._heard_at, self._spoke_at) > limit
        if between_utterances:
            return not idle and not self._draining()
        if idle and self._latest and not self._latest.stopped:
            raise HTTPException(408, content=f"neither text nor `stop` came for {limit:g} s")
        return True

    def _obey(self, message: messages.Message) -> None:
        utterance = self._latest
        if isinstance(message, messages.Start):
            self._start(message.request)
        elif utterance is None:
            raise InvalidInput(f"`{message.event}` came before `start`")
        elif isinstance(message, messages.Text):
            if utterance.stopped:
                raise InvalidInput("`text` came after `stop`: send `start` again first")
            utterance.feed(message.text)
        elif utterance.stopped:
            return  # a spare `flush` or `stop` loses nothing
        elif message.event == "flush":
            utterance.flush()
        else:
            utterance.stop()

    def _start(self, request: ServeTTSRequest) -> None:
        if self._latest and not self._latest.stopped:
            raise InvalidInput("`start` came before the `stop` of the last one")
        if self._draining():
            raise Unavailable(_STOPPING)
        if self._started - self._finished >= _MOST_UNFINISHED:
            raise TooLarge(f"more than {_MOST_UNFINISHED} `start`s are waiting for their `finish`")
        self._latest = Utterance(speech_request(request), self._settings.live_max_pending_text)
        self._latest.feed(request.text)
        self._started += 1
        self._utterances.put(self._latest)
