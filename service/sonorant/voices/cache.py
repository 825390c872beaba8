"""Prepared voices: each is made once however many ask for it, and the least used is dropped."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Event, Lock

from sonorant.engines.interface import VoiceData
from sonorant.errors import Unavailable

POLL_SECONDS = 0.05
"""How often a thread that waits asks whether its caller has left."""
CANCELLED = "the request was cancelled"


class Preparation:
    """A voice being made, by the thread that asked first, for everyone who waits for it."""

    def __init__(self, owner_left: Callable[[], bool], in_background: bool) -> None:
        self._owner_left = owner_left
        self._in_background = in_background
        self.followers = 0
        self.given_up = False
        self.finished = Event()
        self.voice: VoiceData | None = None
        self.error: Exception | None = None

    def abandoned(self) -> bool:
        """The work goes on for as long as anybody wants it."""
        self.given_up = self.given_up or (not self.followers and self._owner_left())
        return self.given_up

    def background(self) -> bool:
        """Work begun ahead of time becomes urgent when a request waits for it."""
        return self._in_background and not self.followers


class VoiceCache:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._lock = Lock()
        self._voices: OrderedDict[Hashable, VoiceData] = OrderedDict()
        self._preparing: dict[Hashable, Preparation] = {}

    @property
    def full(self) -> bool:
        with self._lock:
            return len(self._voices) >= self._capacity

    def get(
        self,
        key: Hashable,
        prepare: Callable[[Preparation], VoiceData],
        abandoned: Callable[[], bool],
        *,
        in_background: bool = False,
    ) -> VoiceData:
        mine = Preparation(abandoned, in_background)
        while True:
            with self._lock:
                if key in self._voices:
                    self._voices.move_to_end(key)
                    return self._voices[key]
                preparation = self._preparing.setdefault(key, mine)
                preparation.followers += preparation is not mine
            if preparation is mine:
                return self._lead(key, mine, prepare)
            if (voice := self._follow(preparation, abandoned)) is not None:
                return voice

    def _lead(
        self, key: Hashable, preparation: Preparation, prepare: Callable[[Preparation], VoiceData]
    ) -> VoiceData:
        try:
            preparation.voice = prepare(preparation)
            return preparation.voice
        except Exception as error:
            preparation.error = error
            raise
        finally:
            with self._lock:
                del self._preparing[key]
                if preparation.voice is not None:
                    self._voices[key] = preparation.voice
                if len(self._voices) > self._capacity:
                    self._voices.popitem(last=False)
            preparation.finished.set()

    def _follow(self, preparation: Preparation, abandoned: Callable[[], bool]) -> VoiceData | None:
        """None if the work was given up just as this caller joined it."""
        try:
            while not preparation.finished.wait(POLL_SECONDS):
                if abandoned():
                    raise Unavailable(CANCELLED)
        finally:
            with self._lock:
                preparation.followers -= 1
        if preparation.error and not preparation.given_up:
            raise preparation.error
        return preparation.voice
