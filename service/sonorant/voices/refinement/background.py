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
"""Beyond this, a voice that nobody asked to refine waits until it is used again."""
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
        self.backlog = Backlog()
        self.takes_offers = False
        self._refine = refine
        self._queue = queue
        self._store = store
        self._lock = Lock()
        self._unfinished = LRUCache[Hashable, Refinement](_REMEMBERED_STATES)
        """Those that are waiting, running or have failed, by `stamp`."""

    def request(self, model: Model, voice: StoredVoice) -> None:
        """Refine a voice that `wants_refinement`, even if that has failed before."""
        with self._lock:
            if (known := self._unfinished.get(voice.stamp)) is None or known.state == "failed":
                self._add(model, voice)

    def offer(self, model: Model, voice: Clone) -> None:
        """Refine a voice that is in use, if there is room and it has not been tried."""
        if self.takes_offers and self.backlog.waiting < MOST_WAITING:
            with self._lock:
                if self._unfinished.get(voice.stamp) is None:
                    self._add(model, voice)

    def state(self, model: Model, voice: Clone) -> Refinement:
        with self._lock:
            known = self._unfinished.get(voice.stamp)
        if isinstance(voice, StoredVoice) and voice.wants_refinement:
            return known or Refinement("refining", 0.0)
        if model.name in voice.not_refined:
            return Refinement("failed", error=voice.not_refined[model.name])
        if model.name in voice.styles:
            return Refinement("refined")
        return known or Refinement("instant")

    def _add(self, model: Model, voice: Clone) -> None:
        self._unfinished[voice.stamp] = Refinement("refining", 0.0)
        name = f"voice {quoted(voice.id)}" if isinstance(voice, StoredVoice) else "references"
        self.backlog.add(f"Refining {name}", partial(self._run, model, voice))

    def _run(self, model: Model, asked: Clone) -> None:
        voice: Clone | None = asked

        def note(fraction: float) -> None:
            nonlocal voice
            with self._lock:
                self._unfinished[asked.stamp] = Refinement("refining", fraction)
            if isinstance(voice, StoredVoice):
                voice = self._store.follow(voice)

        self._give_a_head_start()
        try:
            note(0.0)
            is_wanted = isinstance(voice, StoredVoice) and voice.wants_refinement
            if voice and (is_wanted or not has_outcome(model, voice)):
                self._refine(model, voice, Caller(lambda: not voice, BACKGROUND.background, note))
        except Exception as error:
            if voice:
                cause = str(error) if isinstance(error, SonorantError) else _UNEXPECTED
                with self._lock:
                    self._unfinished[asked.stamp] = Refinement("failed", error=cause)
                raise
        with self._lock:
            self._unfinished.pop(asked.stamp, None)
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
