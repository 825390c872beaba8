"""Refinements that no request waits for, and how far each has come."""

import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import Literal

from cachetools import LRUCache

from sonorant.engines.catalogue import Model
from sonorant.errors import SonorantError, UnknownVoice
from sonorant.scheduling.caller import BACKGROUND, POLL_SECONDS, Caller
from sonorant.scheduling.queue import JobQueue
from sonorant.voices.backlog import Backlog
from sonorant.voices.ids import quoted
from sonorant.voices.refinement.refiner import Clone, has_outcome
from sonorant.voices.store import StoredVoice, VoiceStore

MOST_WAITING = 4
"""Beyond this, a voice that is offered because it is in use waits until it is used again."""
_LONGEST_HEAD_START = 10.0
_REMEMBERED_STATES = 4096
_UNEXPECTED = "an internal error; the server's log has the cause"


@dataclass(frozen=True)
class Refinement:
    """How far a voice's refinement has come."""

    state: Literal["instant", "refining", "refined", "failed"]
    progress: float | None = None
    error: str | None = None


class BackgroundRefiner:
    """Any thread may use it."""

    def __init__(
        self, refine: Callable[[Model, Clone, Caller], object], queue: JobQueue, store: VoiceStore
    ) -> None:
        self.takes_offers = False
        # Apart, so that a refinement which is asked for waits for at most one that is not.
        self._requested, self._offered = Backlog(), Backlog()
        self._refine = refine
        self._queue = queue
        self._store = store
        self._lock = Lock()
        self._unfinished = LRUCache[Hashable, Refinement](_REMEMBERED_STATES)
        """Those that are waiting, running or have failed."""

    def start(self, *, takes_offers: bool) -> None:
        self.takes_offers = takes_offers
        self._requested.start()
        self._offered.start()

    def close(self) -> None:
        self._requested.close()
        self._offered.close()

    def request(self, model: Model, voice: StoredVoice) -> None:
        """Refine a voice that `wants_refinement`, even if that has failed before."""
        with self._lock:
            if (known := self._unfinished.get(_key(voice))) is None or known.state == "failed":
                self._add(self._requested, model, voice)

    def offer(self, model: Model, voice: Clone) -> None:
        """Refine a voice unasked, if it may be and has not been tried."""
        has_room = voice.refine_unasked or self._offered.waiting < MOST_WAITING
        may_be = voice.refine_unasked is not False and not has_outcome(model, voice)
        with self._lock:
            if self.takes_offers and has_room and may_be and not self._unfinished.get(_key(voice)):
                self._add(self._offered, model, voice)

    def state(self, model: Model, voice: Clone) -> Refinement:
        with self._lock:
            known = self._unfinished.get(_key(voice))
        if voice.wants_refinement:
            return known or Refinement("refining", 0.0)
        if model.name in voice.not_refined:
            return Refinement("failed", error=voice.not_refined[model.name])
        if model.name in voice.styles:
            return Refinement("refined")
        return known or Refinement("instant")

    def _add(self, backlog: Backlog, model: Model, voice: Clone) -> None:
        self._unfinished[_key(voice)] = Refinement("refining", 0.0)
        name = f"voice {quoted(voice.id)}" if isinstance(voice, StoredVoice) else "references"
        backlog.add(f"Refining {name}", partial(self._run, model, voice))

    def _run(self, model: Model, asked: Clone) -> None:
        voice: Clone | None = asked  # As it is now. None once it is deleted or has other audio.

        def note(fraction: float) -> None:
            nonlocal voice
            with self._lock:
                self._unfinished[_key(asked)] = Refinement("refining", fraction)
            if isinstance(voice, StoredVoice):
                voice = self._store.follow(voice)

        self._give_a_head_start()
        try:
            note(0.0)
            if voice and (voice.wants_refinement or not has_outcome(model, voice)):
                self._refine(model, voice, Caller(lambda: not voice, BACKGROUND.background, note))
        except Exception as error:
            if voice:
                cause = str(error) if isinstance(error, SonorantError) else _UNEXPECTED
                with self._lock:
                    self._unfinished[_key(asked)] = Refinement("failed", error=cause)
                raise
        with self._lock:
            self._unfinished.pop(_key(asked), None)
        if isinstance(asked, StoredVoice):
            with suppress(UnknownVoice):  # If its recordings changed meanwhile, it starts again.
                changed = self._store.get(asked.id)
                if changed.stamp != asked.stamp and changed.wants_refinement:
                    self.request(model, changed)

    def _give_a_head_start(self) -> None:
        """Speech that has just begun has no audio in hand, and loading a model would stall it."""
        latest = time.monotonic() + _LONGEST_HEAD_START
        while self._queue.depth and time.monotonic() < latest:
            time.sleep(POLL_SECONDS)


def _key(voice: Clone) -> Hashable:
    return voice.stamp, voice.wants_refinement
