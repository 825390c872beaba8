"""Running refinements: one at a time, each paid for once, for requests and stored voices alike."""

import logging
from collections.abc import Hashable, Sequence
from dataclasses import replace
from threading import Lock
from typing import TypeVar, cast

from cachetools import LRUCache

from sonorant.engines.catalogue import Model
from sonorant.engines.interface import Refine
from sonorant.errors import NoImprovement, StorageError
from sonorant.models.registry import Registry
from sonorant.scheduling.caller import BACKGROUND, Caller, Priority
from sonorant.scheduling.memory import MemoryPool
from sonorant.scheduling.queue import JobQueue
from sonorant.voices.cache import SharedCache
from sonorant.voices.folder import Recording, digest_as_stored
from sonorant.voices.outcome import Outcome
from sonorant.voices.references import REFINEMENT_BYTES, ReferenceReader, Upload
from sonorant.voices.refinement.cache import RefinementCache
from sonorant.voices.store import StoredVoice, VoiceStore

logger = logging.getLogger(__name__)

Clone = StoredVoice | Upload
"""A voice that is made from recordings."""
CloneT = TypeVar("CloneT", bound=Clone)

_OUTCOMES_IN_MEMORY = 64


def has_outcome(model: Model, voice: Clone) -> bool:
    return model.name in voice.styles or model.name in voice.not_refined


class Refiner:
    """Any thread may use it."""

    def __init__(
        self, models: Registry, queue: JobQueue, store: VoiceStore, reader: ReferenceReader
    ) -> None:
        self.cache = RefinementCache(reader.settings)
        self._models = models
        self._queue = queue
        self._store = store
        self._reader = reader
        self._running = SharedCache[Outcome](capacity=0)
        self._turns = MemoryPool(capacity=0)
        """With no capacity, a pool serves one claim at a time, in order."""
        self._lock = Lock()
        self._in_memory = LRUCache[Hashable, Outcome](_OUTCOMES_IN_MEMORY)
        """Those of uploads, and of voices whose folder cannot be written."""

    def with_outcome(self, model: Model, voice: CloneT) -> CloneT:
        """The voice, with any outcome that only this process knows."""
        with self._lock:
            outcome = self._in_memory.get((model.name, voice.stamp))
        if outcome is None or model.name in voice.styles:
            return voice
        if outcome.style:
            return replace(voice, styles={model.name: outcome.style})
        return replace(voice, not_refined={model.name: outcome.reason or ""})

    def refine(self, model: Model, voice: CloneT, caller: Caller) -> CloneT:
        """Wait for the outcome, and keep it: a stored voice's in its folder, and nowhere else."""
        if isinstance(voice, Upload):
            return self._remembered(model, voice, self._of_upload(model, voice, caller))
        digest = self._store.digest(voice)
        # To ask again for a voice that has an outcome is to ask for another try.
        cached = None if has_outcome(model, voice) else self.cache.get(model, digest)
        outcome = cached or self._fit(model, self._store.recordings(voice), digest, caller)
        try:
            self._store.save_outcome(voice, model.name, outcome)
        except StorageError as error:
            if voice.wants_refinement and caller.background():
                raise
            logger.warning("A refinement was not kept with its voice: %s", error)
            return self._remembered(model, voice, outcome)
        return cast(CloneT, self._store.follow(voice) or self._store.get(voice.id))

    def _remembered(self, model: Model, voice: CloneT, outcome: Outcome) -> CloneT:
        with self._lock:
            self._in_memory[model.name, voice.stamp] = outcome
        return self.with_outcome(model, voice)

    def _of_upload(self, model: Model, upload: Upload, caller: Caller) -> Outcome:
        # Bad audio is refused here, and not after a long wait.
        with self._reader.read(model, upload.recordings, caller) as takes:
            digest = digest_as_stored(takes.recordings)
        if (outcome := self.cache.get(model, digest)) is None:
            outcome = self._fit(model, takes.recordings, digest, caller)
            if not caller.background():  # Nobody's voice goes to the disk unless they asked.
                self.cache.put(model, digest, outcome)
        return outcome

    def _fit(
        self, model: Model, recordings: Sequence[Recording], digest: str, caller: Caller
    ) -> Outcome:
        def run(callers: Caller) -> Outcome:
            # Even when a request waits for it, a minute's work must not hold up speech.
            callers = replace(callers, background=BACKGROUND.background)
            listening = replace(callers, progress=BACKGROUND.progress)  # Whisper's is not ours.
            with (
                self._turns.claim(1, Priority.BACKGROUND, callers),
                self._reader.read(model, recordings, listening, REFINEMENT_BYTES) as takes,
            ):
                pieces = self._reader.pieces(model, takes, listening)
                engine = self._models.engine(model, callers)
                try:
                    style = self._queue.run(engine, Refine(pieces), Priority.BACKGROUND, callers)
                except NoImprovement as error:
                    return Outcome(reason=str(error))
                return Outcome(style)

        return self._running.get((model.name, digest), run, caller)[0]
