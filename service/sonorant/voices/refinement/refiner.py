"""Running refinements: one at a time, each paid for once, for requests and stored voices alike."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from sonorant.engines.catalogue import Model
from sonorant.engines.interface import Refine
from sonorant.errors import NoImprovement, SonorantError, StorageError, UnknownVoice
from sonorant.models.registry import Registry
from sonorant.scheduling.caller import BACKGROUND, Caller, Priority
from sonorant.scheduling.memory import MemoryPool
from sonorant.scheduling.queue import JobQueue
from sonorant.voices.backlog import Backlog
from sonorant.voices.cache import SharedCache
from sonorant.voices.folder import Recording, digest_as_stored
from sonorant.voices.ids import quoted
from sonorant.voices.outcome import Outcome
from sonorant.voices.references import ReferenceReader
from sonorant.voices.refinement.cache import RefinementCache
from sonorant.voices.store import StoredVoice, VoiceStore

logger = logging.getLogger(__name__)

_UNEXPECTED = "an internal error; the server's log has the cause"


@dataclass(frozen=True)
class Refinement:
    """How far a stored voice's refinement has come."""

    state: Literal["instant", "refining", "refined", "failed"]
    progress: float | None = None
    error: str | None = None


class Refiner:
    """Any thread may use it."""

    def __init__(
        self, models: Registry, queue: JobQueue, store: VoiceStore, reader: ReferenceReader
    ) -> None:
        self.cache = RefinementCache(reader.settings)
        self.backlog = Backlog()
        self._models = models
        self._queue = queue
        self._store = store
        self._reader = reader
        self._running = SharedCache[Outcome](capacity=0)
        self._turns = MemoryPool(capacity=0)
        """With no capacity, a pool serves one claim at a time, in order."""
        self._unfinished: dict[object, Refinement] = {}
        """The background refinements that are waiting, running or have failed, by `stamp`."""

    def refine(
        self, model: Model, voice: StoredVoice | Sequence[Recording], caller: Caller
    ) -> Outcome:
        """Wait for the outcome, and keep it: a stored voice's in its folder, and nowhere else."""
        if not isinstance(voice, StoredVoice):
            # Bad audio is refused here, and not after a long wait.
            with self._reader.clips(voice, caller) as clips:
                recordings = self._reader.with_transcripts(model, voice, clips, caller)
                digest = digest_as_stored(recordings, clips)
            if (outcome := self.cache.get(model, digest)) is None:
                outcome = self._fit(model, recordings, digest, caller)
                self.cache.put(model, digest, outcome)
            return outcome
        digest = self._store.digest(voice)
        # To ask again for a voice that has an outcome is to ask for another try.
        is_first_try = model.name not in voice.styles and model.name not in voice.not_refined
        cached = self.cache.get(model, digest) if is_first_try else None
        outcome = cached or self._fit(model, self._store.recordings(voice), digest, caller)
        try:
            self._store.save_outcome(voice, model.name, outcome)
        except StorageError as error:
            if caller.background():
                raise
            logger.warning("A refinement was not kept with its voice: %s", error)
        return outcome

    def refine_later(self, model: Model, voice: StoredVoice) -> None:
        """Refine a voice that asks for it, in the background."""
        if (known := self._unfinished.get(voice.stamp)) is None or known.state == "failed":
            self._unfinished[voice.stamp] = Refinement("refining", 0.0)
            what = f"Refining voice {quoted(voice.id)}"
            self.backlog.add(what, partial(self._refine_in_background, model, voice))

    def state(self, model: Model, voice: StoredVoice) -> Refinement:
        if voice.wants_refinement:
            return self._unfinished.get(voice.stamp, Refinement("refining", 0.0))
        if model.name in voice.not_refined:
            return Refinement("failed", error=voice.not_refined[model.name])
        return Refinement("refined" if model.name in voice.styles else "instant")

    def _refine_in_background(self, model: Model, asked: StoredVoice) -> None:
        voice: StoredVoice | None = asked

        def note(fraction: float) -> None:
            nonlocal voice
            self._unfinished[asked.stamp] = Refinement("refining", fraction)
            voice = voice and self._store.follow(voice)

        try:
            note(0.0)
            if voice and voice.wants_refinement:
                self.refine(model, voice, Caller(lambda: not voice, BACKGROUND.background, note))
        except Exception as error:
            if voice:
                cause = str(error) if isinstance(error, SonorantError) else _UNEXPECTED
                self._unfinished[asked.stamp] = Refinement("failed", error=cause)
                raise
        del self._unfinished[asked.stamp]
        with suppress(UnknownVoice):  # If its recordings changed meanwhile, it starts again.
            changed = self._store.get(asked.id)
            if changed.stamp != asked.stamp and changed.wants_refinement:
                self.refine_later(model, changed)

    def _fit(
        self, model: Model, recordings: Sequence[Recording], digest: str, caller: Caller
    ) -> Outcome:
        def run(callers: Caller) -> Outcome:
            # Even when a request waits for it, a minute's work must not hold up speech.
            callers = replace(callers, background=BACKGROUND.background)
            with (
                self._turns.claim(1, Priority.BACKGROUND, callers),
                self._reader.references_to_refine(model, recordings, callers) as pieces,
            ):
                engine = self._models.engine(model, callers)
                try:
                    style = self._queue.run(engine, Refine(pieces), Priority.BACKGROUND, callers)
                except NoImprovement as error:
                    return Outcome(reason=str(error))
                return Outcome(style)

        return self._running.get((model.name, digest), run, caller)[0]
