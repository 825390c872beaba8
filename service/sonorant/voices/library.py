"""The voices that have names, and their refinement, for the routes and the command line."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from queue import SimpleQueue
from threading import Event, Lock, Thread
from typing import Literal

from sonorant.audio.clip import Clip
from sonorant.engines.catalogue import Model
from sonorant.engines.interface import NamedVoice
from sonorant.errors import (
    NoImprovement,
    SonorantError,
    TooLarge,
    Unavailable,
    UnknownVoice,
)
from sonorant.scheduling.caller import BACKGROUND, FOREGROUND, Caller
from sonorant.scheduling.queue import JobQueue
from sonorant.voices.fitting import StyleFitter
from sonorant.voices.folder import portable
from sonorant.voices.ids import new_id, quoted
from sonorant.voices.references import ReferenceReader
from sonorant.voices.resolver import VoiceResolver
from sonorant.voices.store import Details, Recording, StoredVoice, VoiceStore

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 60
_UNEXPECTED = "an internal error; the server's log has the cause"


@dataclass(frozen=True)
class Refinement:
    """How far one voice's refinement has come."""

    state: Literal["none", "queued", "running", "done", "failed"]
    progress: float = 0.0
    error: str | None = None


class VoiceChanged(Unavailable):
    """The voice was changed, renamed or deleted while it was being refined."""


class Refiner:
    """Refines stored voices. A request to refine is saved with the voice, so a restart resumes it.

    `serve` runs on a background thread of its own; any thread may call the rest.
    """

    def __init__(self, model_name: str, store: VoiceStore) -> None:
        self._model_name = model_name
        self._store = store
        self._wanted = Event()
        self._closed = False
        self._begun: dict[tuple[str, str], Refinement] = {}
        """The refinements that are running or have failed, by voice id and fingerprint."""

    def status(self, voice: StoredVoice) -> Refinement:
        if voice.wants_refinement:
            return self._begun.get(_key(voice), Refinement("queued"))
        if self._model_name in voice.not_refined:
            return Refinement("failed", error=voice.not_refined[self._model_name])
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

    def serve(self, fitter: StyleFitter, on_refined: Callable[[str], None]) -> None:
        """Refine the voices that ask for it, one at a time, until closed."""
        while not self._closed:
            try:
                if voice := self._next():
                    self._attempt(fitter, voice, on_refined)
                    continue
            except Exception as error:
                _log_failure("No voice can be refined", error)
                self._wanted.wait(_RETRY_SECONDS)
            else:
                self._wanted.wait()
            self._wanted.clear()

    def refine(
        self, fitter: StyleFitter, voice: StoredVoice, on_progress: Callable[[float], None]
    ) -> None:
        """Raises `NoImprovement` once that outcome is saved."""
        changed = Event()

        def report(fraction: float) -> None:
            if not self._unchanged(voice):
                changed.set()
            on_progress(fraction)

        caller = Caller(changed.is_set, BACKGROUND.background, report)
        # To ask again after being told no is to ask for another try, and not for the cached no.
        afresh = self._model_name in voice.not_refined
        try:
            outcome = fitter.fit(self._store.recordings(voice), caller, afresh=afresh)
        except Unavailable:
            if not changed.is_set():
                raise
        if changed.is_set() or not self._store.save_outcome(voice, self._model_name, outcome):
            raise VoiceChanged(f"voice {quoted(voice.id)} changed while it was being refined")
        if outcome.reason is not None:
            raise NoImprovement(outcome.reason)

    def _next(self) -> StoredVoice | None:
        voices = self._store.list()
        return next((voice for voice in voices if self.status(voice).state == "queued"), None)

    def _attempt(
        self, fitter: StyleFitter, voice: StoredVoice, on_refined: Callable[[str], None]
    ) -> None:
        def note(fraction: float) -> None:
            self._begun[_key(voice)] = Refinement("running", fraction)

        note(0.0)
        try:
            self.refine(fitter, voice, note)
            on_refined(voice.id)
        except (VoiceChanged, UnknownVoice):
            pass  # If it is still wanted, under any id, the next look at the store finds it.
        except NoImprovement as error:
            logger.info("Voice %s was not refined: %s", quoted(voice.id), error)
        except Exception as error:
            if not self._closed:
                _log_failure(f"Refining voice {quoted(voice.id)} failed", error)
            cause = str(error) if isinstance(error, SonorantError) else _UNEXPECTED
            self._begun[_key(voice)] = Refinement("failed", error=cause)
            return
        del self._begun[_key(voice)]

    def _unchanged(self, voice: StoredVoice) -> bool:
        try:
            return self._store.get(voice.id).files == voice.files
        except UnknownVoice:
            return False


def _key(voice: StoredVoice) -> tuple[str, str]:
    return voice.id, voice.fingerprint


class VoiceLibrary:
    """The store, together with the model's work on what is stored. Safe to use from any thread.

    It works before the model has loaded, but for `built_in`, `refine_now` and adding a recording
    with no transcript. Those call `ready`, which raises until then.
    """

    def __init__(
        self,
        model: Model,
        queue: JobQueue,
        store: VoiceStore,
        reader: ReferenceReader,
        ready: Callable[[], VoiceResolver],
        max_voices: int,
    ) -> None:
        self._model = model
        self._queue = queue
        self._store = store
        self._reader = reader
        self._ready = ready
        self._max_voices = max_voices
        self._adding = Lock()
        self._closed = False
        self._refiner = Refiner(model.name, store)
        self._to_prepare: SimpleQueue[str | None] = SimpleQueue()
        if reader.settings.refine_voices:
            self._require_refinement()

    def built_in(self) -> Sequence[NamedVoice]:
        """The default first."""
        return self._ready().engine.voices

    def stock(self) -> Sequence[NamedVoice]:
        """The model's own voice files, which may have to be downloaded at their first use."""
        return self._ready().names.stock()

    def stored(self) -> list[StoredVoice]:
        return self._store.list()

    def get(self, voice_id: str) -> StoredVoice:
        return self._store.get(voice_id)

    def add(
        self,
        voice_id: str,
        recordings: Sequence[Recording],
        details: Details | None = None,
        *,
        refine: bool = False,
        caller: Caller = FOREGROUND,
    ) -> StoredVoice:
        """Check the audio, fill in empty transcripts, and store the voice."""
        new_id(voice_id)
        self._reader.check_sizes(recordings)
        self._check_room()
        if refine:
            self._require_refinement()
        with self._queue.admit(), self._reader.clips(recordings, caller) as clips:
            checked = [
                Recording(
                    portable(given.audio, clip),
                    given.text.strip() or self._transcribe(clip, caller),
                )
                for given, clip in zip(recordings, clips, strict=True)
            ]
        with self._adding:
            self._check_room()
            voice = self._store.add(voice_id, checked, details or Details())
        self._to_prepare.put(voice.id)
        if refine or self._reader.settings.refine_voices:
            voice = self.refine(voice.id)
        warnings = self._warn_if_shadowing(voice.id) + self._reader.warnings(recordings)
        return replace(voice, warnings=warnings)

    def rename(self, old: str, new: str) -> Sequence[str]:
        """Returns any warnings for whoever asked."""
        self._store.rename(old, new)
        self._to_prepare.put(new)
        self._refiner.wake()
        return self._warn_if_shadowing(new)

    def delete(self, voice_id: str) -> None:
        self._store.delete(voice_id)

    def update(self, voice_id: str, details: Details) -> StoredVoice:
        return self._store.update(voice_id, details)

    def refine(self, voice_id: str) -> StoredVoice:
        """Ask for refinement and return at once. The instant voice serves until it is done."""
        self._require_refinement()
        return self._refiner.request(voice_id)

    def refine_now(self, voice_id: str, on_progress: Callable[[float], None]) -> None:
        self._require_refinement()
        self._refiner.refine(self._ready().fitter, self.get(voice_id), on_progress)
        self._to_prepare.put(voice_id)

    def refinement(self, voice: StoredVoice) -> Refinement:
        return self._refiner.status(voice)

    def start_background_work(self, resolver: VoiceResolver) -> None:
        Thread(target=self._prepare_ahead, args=[resolver], daemon=True).start()
        if "refinement" in self._model.capabilities:
            arguments = resolver.fitter, self._to_prepare.put
            Thread(target=self._refiner.serve, args=arguments, daemon=True).start()

    def close(self) -> None:
        self._closed = True
        self._to_prepare.put(None)
        self._refiner.close()

    def _check_room(self) -> None:
        # Listing the folder is quick, and reading every voice in it is not.
        entries = sum(1 for _ in self._store.folder.glob("[!.]*"))
        if entries >= self._max_voices and len(self.stored()) >= self._max_voices:
            raise TooLarge(f"the limit of {self._max_voices} stored voices has been reached")

    def _transcribe(self, clip: Clip, caller: Caller) -> str:
        self._ready()
        return self._reader.transcribe(clip, caller)

    def _require_refinement(self) -> None:
        self._model.require("refinement", "refine voices")

    def _warn_if_shadowing(self, voice_id: str) -> tuple[str, ...]:
        """Log and return a warning if the id is that of one of the model's own voices."""
        # Until the model has loaded its voices are unknown, and `_all_names` warns then.
        try:
            resolver = self._ready()
        except Unavailable:
            return ()
        for kind, voices in (
            ("built-in", resolver.engine.voices),
            ("stock", resolver.names.stock()),
        ):
            if any(voice.name == voice_id for voice in voices):
                warning = (
                    f"the stored voice {quoted(voice_id)} now replaces the {kind} voice of that "
                    "name for every client"
                )
                logger.warning("%s", warning)
                return (warning,)
        return ()

    def _prepare_ahead(self, resolver: VoiceResolver) -> None:
        """Fill the cache with the voices that there are, then prepare each that changes."""
        for name in self._all_names(resolver):
            if resolver.cache.full or self._closed:
                break
            self._prepare(resolver, name)
        for name in iter(self._to_prepare.get, None):
            self._prepare(resolver, name)

    def _all_names(self, resolver: VoiceResolver) -> list[str]:
        built_in = [voice.name for voice in resolver.engine.voices]
        try:
            stored = [voice.id for voice in self.stored()]
        except Exception as error:
            _log_failure("No stored voice was prepared", error)
            return built_in
        for name in stored:
            self._warn_if_shadowing(name)
        return built_in + stored

    def _prepare(self, resolver: VoiceResolver, name: str) -> None:
        try:
            resolver.prepare_ahead(name)
        except (Unavailable, UnknownVoice):
            pass  # The server is stopping, or the voice was deleted or renamed while it waited.
        except Exception as error:
            _log_failure(f"Voice {quoted(name)} was not prepared", error)


def _log_failure(what: str, error: Exception) -> None:
    """For the background threads, which go on after any exception."""
    if isinstance(error, SonorantError):
        logger.warning("%s: %s", what, error)
    else:
        logger.error("%s", what, exc_info=error)
