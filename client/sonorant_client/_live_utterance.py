"""One utterance on the live socket: the messages that it sends, and what the replies mean."""

import threading
from collections.abc import Iterator

import ormsgpack

from sonorant_client import _http
from sonorant_client._options import Flush, wire_fields
from sonorant_client._timestamps import TimedSpeech
from sonorant_client.schema import ServeTTSRequest, TimedWord

STOP = ormsgpack.packb({"event": "stop"})
CANCEL = ormsgpack.packb({"event": "cancel"})
# Well inside the server's limit on a message, at four bytes a character.
_CHARACTERS_A_MESSAGE = 4096
_IDLE_CLOSE = 1000


class Utterance:
    """Its state, which the sync and the async session share. It does no I/O."""

    def __init__(self, request: ServeTTSRequest, *, timestamps: bool = False) -> None:
        self.request = request
        self.timestamps = timestamps
        self.cancelled = False
        """Once it is set, none of its text is sent and none of its audio is given out."""
        self.unfinished = False
        """Whether its `start` has been sent, and the server has more to say about it."""
        self.source_failure: BaseException | None = None
        """What the caller's iterable of text raised."""
        self.unanswered: list[bytes] = []
        """What was sent before the server's first answer, to send again if it never arrived."""
        self._answered = False
        self._cancel_sent = False
        self._lock = threading.Lock()

    @property
    def running(self) -> bool:
        return self.unfinished and not self.cancelled

    def cancel(self) -> bool:
        """Mark it as cancelled. True if the server has to be told."""
        with self._lock:
            tell_server = self.unfinished and not self._cancel_sent
            self.cancelled = True
            self._cancel_sent |= tell_server
        return tell_server

    def noted(self, message: bytes) -> bytes:
        """Every message of the utterance passes through here as it is sent."""
        if not self._answered:
            self.unanswered.append(message)
        return message

    def crossed_idle_close(self, close_code: int | None) -> bool:
        """Whether the server closed the socket as idle, just before the `start` reached it."""
        return close_code == _IDLE_CLOSE and bool(self.unanswered) and not self.cancelled

    def start_message(self) -> bytes:
        fields = wire_fields(self.request) | ({"timestamps": True} if self.timestamps else {})
        return ormsgpack.packb({"event": "start", "request": fields})

    def read(self, message: str | bytes) -> TimedSpeech | None:
        """The audio or words in a message from the server, if they are still wanted."""
        self._answered, self.unanswered = True, []
        event = ormsgpack.unpackb(message.encode() if isinstance(message, str) else message)
        if event["event"] == "finish":
            if event["reason"] == "error":
                status, cause = event.get("statusCode", 500), event.get("message", "speech failed")
                raise _http.api_error(status, cause)
            with self._lock:
                # A `cancel` that came too late is still answered, after the usual `finish`.
                self.unfinished = self._cancel_sent and event["reason"] != "cancelled"
        if not self.cancelled:
            warning = event["message"] if event["event"] == "warning" else None
            _http.show_warning(warning, event.get("refinement"))
        audio = bytes(event.get("audio", b""))
        words = [TimedWord.model_validate(word) for word in event.get("words", ())]
        return TimedSpeech(audio, words) if (audio or words) and not self.cancelled else None


def text_messages(text: object) -> Iterator[bytes]:
    if isinstance(text, Flush):
        yield ormsgpack.packb({"event": "flush"})
    elif isinstance(text, str):
        for start in range(0, len(text), _CHARACTERS_A_MESSAGE):
            part = text[start : start + _CHARACTERS_A_MESSAGE]
            yield ormsgpack.packb({"event": "text", "text": part})
    else:
        raise TypeError(f"a piece of live text is a str or a Flush(), not {type(text).__name__}")
