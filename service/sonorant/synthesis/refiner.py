"""Refining stored voices. The list of what is left to do is in the store, so it outlives us."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from threading import Event
from typing import Any, Literal, cast

from sonorant.engines.interface import Engine, Refine, VoiceData
from sonorant.errors import SonorantError, StorageError, Unavailable, UnknownVoice
from sonorant.synthesis.queue import JobQueue, always, never
from sonorant.synthesis.references import ReferenceReader
from sonorant.voices.ids import quoted
from sonorant.voices.store import StoredVoice, VoiceStore

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Refinement:
    state: Literal["none", "queued", "running", "done", "failed"]
    progress: float = 0.0
    error: str | None = None


class VoiceChanged(Unavailable):
    """The voice was changed, renamed or deleted while it was being refined."""


class Refiner:
    def __init__(
        self, model_name: str, queue: JobQueue, store: VoiceStore, reader: ReferenceReader
    ) -> None:
        self._model_name = model_name
        self._queue = queue
        self._store = store
        self._reader = reader
        self._wanted = Event()
        self._closed = False
        self._begun: dict[tuple[str, str], Refinement] = {}
        """Those that are running or have failed."""

    def status(self, voice: StoredVoice) -> Refinement:
        if voice.wants_refinement:
            return self._begun.get(_key(voice), Refinement("queued"))
        return Refinement("done", 1.0) if self._model_name in voice.styles else Refinement("none")

    def request(self, voice_id: str) -> StoredVoice:
        voice = self._store.request_refinement(voice_id)
        if self.status(voice).state == "failed":
            self._begun.pop(_key(voice), None)
        self.wake()
        return voice

    def wake(self) -> None:
        self._wanted.set()

    def close(self) -> None:
        self._closed = True
        self.wake()

    def serve(self, engine: Engine[Any], on_refined: Callable[[str], None]) -> None:
        """Refine the voices that ask for it, one at a time, until closed."""
        while not self._closed:
            if voice := self._next():
                self._attempt(engine, voice, on_refined)
            else:
                self._wanted.wait()
                self._wanted.clear()

    def refine(
        self, engine: Engine[Any], voice: StoredVoice, on_progress: Callable[[float], None]
    ) -> None:
        changed = VoiceChanged(f"voice {quoted(voice.id)} changed while it was being refined")

        def report(fraction: float) -> None:
            if not self._unchanged(voice):
                raise changed
            on_progress(fraction)

        spec = Refine(self._reader.read(self._store.recordings(voice), never, always))
        result = self._queue.run(
            engine, spec, abandoned=never, background=always, on_progress=report
        )
        if not self._store.save_style(voice, self._model_name, cast(VoiceData, result.value)):
            raise changed

    def _next(self) -> StoredVoice | None:
        try:
            voices = self._store.list()
        except StorageError as error:
            logger.warning("No voice can be refined: %s", error)
            return None
        return next((voice for voice in voices if self.status(voice).state == "queued"), None)

    def _attempt(
        self, engine: Engine[Any], voice: StoredVoice, on_refined: Callable[[str], None]
    ) -> None:
        def note(fraction: float) -> None:
            self._begun[_key(voice)] = Refinement("running", fraction)

        note(0.0)
        try:
            self.refine(engine, voice, note)
            on_refined(voice.id)
        except (VoiceChanged, UnknownVoice):
            pass  # If it is still wanted, under any id, the next look at the store finds it.
        except SonorantError as error:
            if not self._closed:
                logger.warning("Refining voice %s failed: %s", quoted(voice.id), error)
            self._begun[_key(voice)] = Refinement("failed", error=str(error))
            return
        del self._begun[_key(voice)]

    def _unchanged(self, voice: StoredVoice) -> bool:
        try:
            return self._store.get(voice.id).fingerprint == voice.fingerprint
        except UnknownVoice:
            return False


def _key(voice: StoredVoice) -> tuple[str, str]:
    return voice.id, voice.fingerprint
