"""The text of one speech job, written by the caller's threads and read by the worker."""

from threading import Lock
from typing import Literal

from sonorant.errors import InvalidInput, TooLarge
from sonorant.text.characters import has_speech
from sonorant.text.segment import Segment
from sonorant.text.segmenter import Segmenter


class Script:
    """Limits are in characters, and 0 is no limit."""

    def __init__(self, segmenter: Segmenter, *, max_length: int, max_pending: int = 0) -> None:
        self._segmenter = segmenter
        self._max_length = max_length
        self._max_pending = max_pending
        self._lock = Lock()
        self._length = 0
        self._taken = 0
        self._peeked: Segment | None = None
        self._ended = False
        self._has_letters = False

    @property
    def ended(self) -> bool:
        return self._ended

    @property
    def fraction_taken(self) -> float:
        return min(1.0, self._taken / max(1, self._length))

    def feed(self, text: str) -> None:
        with self._lock:
            self._check_room_for(len(text))
            self._segmenter.feed(text)
            self._length += len(text)
            self._has_letters = self._has_letters or has_speech(text)

    def flush(self) -> None:
        with self._lock:
            self._segmenter.flush()

    def end(self) -> None:
        with self._lock:
            self._segmenter.flush()
            self._ended = True

    def has_segment(self) -> bool:
        """Whether there are words, or a pause that can be heard."""
        with self._lock:
            segment = self._peeked or self._segmenter.next_segment()
            while segment and not (segment.words or segment.pause):
                # Reading on through a whole text of marks would take seconds.
                segment = self._segmenter.next_segment() if self._has_letters else None
            self._peeked = segment
            return segment is not None

    def take(self) -> Segment | Literal["wait", "end"]:
        """Segments are cut only when asked for, so live text that has piled up is cut well."""
        with self._lock:
            segment, self._peeked = self._peeked or self._segmenter.next_segment(), None
            if segment is None:
                return "end" if self._ended else "wait"
            if segment.words:
                last = segment.words[-1]
                self._taken = last.start + len(last.written)
            return segment

    def _check_room_for(self, characters: int) -> None:
        if self._ended:
            raise InvalidInput("text was sent after the end of the text")
        if 0 < self._max_length < self._length + characters:
            raise TooLarge(
                f"the text is too long: {self._length + characters} characters, "
                f"and the limit is {self._max_length}"
            )
        if 0 < self._max_pending < self._segmenter.pending + characters:
            raise TooLarge(f"more than {self._max_pending} characters are waiting to be spoken")
