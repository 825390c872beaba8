"""Text that a client sends while the speech that will take it is not yet open."""

import threading

from sonorant.errors import TooLarge
from sonorant.synthesis.protocol import SpeechStream


class LiveText:
    """The text of one live utterance, between a connection's two threads.

    The receiving thread feeds it. The speaking thread attaches the speech once earlier utterances
    have finished and the voice is prepared. Text that arrives before that is buffered.
    """

    def __init__(self, max_pending: int) -> None:
        self.ended = False
        self.cancelled = False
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
            if self.ended:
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

    def end(self) -> None:
        with self._lock:
            if self._speech:
                self._speech.end()
            self.ended = True

    def cancel(self) -> None:
        """Close the speech. Until that is attached, its `Caller` has to watch `cancelled`."""
        self.cancelled = True
        # Without the lock, which `attach` may hold while a voice is prepared.
        if speech := self._speech:
            speech.close()
