"""What a live client sends from one `start` to its `stop`."""

import threading

from sonorant.errors import TooLarge
from sonorant.synthesis.request import SpeechRequest
from sonorant.synthesis.speech import Speech


class Utterance:
    """Passes text on to its speech, and keeps what comes while the voice is being prepared."""

    def __init__(self, how: SpeechRequest, max_pending: int) -> None:
        self.how = how
        self.stopped = False
        self._max_pending = max_pending
        self._lock = threading.Lock()
        self._speech: Speech | None = None
        self._flushed: list[str] = []
        self._unflushed = ""
        self._pending = 0

    def attach(self, speech: Speech) -> None:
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
