"""Which voice a request means, prepared for the engine and cached."""

import logging
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from sonorant.engines.interface import NamedVoice, Prepare, SpeechEngine, StockVoices, VoiceData
from sonorant.engines.reference_voices import find_reference
from sonorant.errors import StorageError, Unavailable, UnknownVoice
from sonorant.scheduling.caller import BACKGROUND, FOREGROUND, Caller
from sonorant.scheduling.queue import JobQueue
from sonorant.scheduling.task import Task
from sonorant.voices.cache import SharedCache
from sonorant.voices.fitting import StyleFitter
from sonorant.voices.ids import quoted
from sonorant.voices.references import ReferenceReader, content_key
from sonorant.voices.store import Recording, StoredVoice, VoiceStore

logger = logging.getLogger(__name__)

T = TypeVar("T")

CACHED_VOICES = 128
NO_RECORDINGS = "a built-in voice has no recordings to refine it with"


class Refined(NamedTuple):
    voice: VoiceData
    reason: str | None = None
    """Why the voice is not a refined one after all."""


class VoiceResolver:
    """Runs on request threads. Making one prepares the default voice, which is never evicted."""

    def __init__(
        self,
        engine: SpeechEngine[Any],
        model_name: str,
        queue: JobQueue,
        store: VoiceStore,
        reader: ReferenceReader,
        fallback: str | None,
    ) -> None:
        self.engine = engine
        self.cache = SharedCache[Any](CACHED_VOICES, reader.memory.voice_cache_bytes)
        self.fitter = StyleFitter(engine, queue, reader)
        self._model_name = model_name
        self._queue = queue
        self._store = store
        self._reader = reader
        self._fallback = fallback
        self._default_name = engine.voices[0].name if engine.voices else None
        if self._default_name:
            self._default = self._prepare_built_in(self._default_name, FOREGROUND)
        else:
            self._default = self._run(Prepare(), FOREGROUND)

    def resolve(
        self, voice_id: str | None, references: Sequence[Recording], caller: Caller
    ) -> VoiceData:
        """The named voice, or else that of the references, or else the default."""
        if voice_id:
            return self._or_fallback(self._named, voice_id, caller)
        uploads = [reference for reference in references if reference.audio]
        if not uploads:
            return self._default
        self._reader.check_sizes(uploads)
        return self._cached(content_key(uploads), partial(self._prepare, uploads, None), caller)

    def resolve_refined(
        self, voice_id: str | None, references: Sequence[Recording], caller: Caller
    ) -> Refined:
        """As `resolve`, but this waits for refinement, and tells `caller` of its progress."""
        self._reader.model.require("refinement", "refine voices")
        if voice_id:
            return self._or_fallback(self._refine_named, voice_id, caller)
        uploads = [reference for reference in references if reference.audio]
        if not uploads:
            return Refined(self._default, NO_RECORDINGS)
        self._reader.check_sizes(uploads)
        key = content_key(uploads), Refined
        return self._cached(key, partial(self._refine_uploads, uploads), caller)

    def built_in(self, name: str, caller: Caller) -> VoiceData:
        """A built-in or stock voice, even if a stored voice has the same name."""
        if name == self._default_name:
            return self._default
        return self._cached((name,), partial(self._prepare_built_in, name), caller)

    def undecided(self, caller: Caller) -> VoiceData:
        """No voice at all, for a model that makes one up from a request's instructions."""
        return self._cached((), partial(self._run, Prepare()), caller)

    def stock(self) -> Sequence[NamedVoice]:
        return self.engine.stock_voices() if isinstance(self.engine, StockVoices) else ()

    def prepare_ahead(self, name: str) -> None:
        """Prepare a voice in the background, unless that would load the recogniser.

        Built-in voices that must be cloned wait for their first use: together they would take
        minutes, and push the stored voices out of the model's prompt caches.
        """
        try:
            files = self._store.get(name).files
            wanted = not self._reader.needs_transcripts or all(each.text.strip() for each in files)
        except UnknownVoice:
            wanted = self.engine.find_style(name) is not None
        if wanted:
            self._named(name, BACKGROUND)

    def _or_fallback(self, find: Callable[[str, Caller], T], name: str, caller: Caller) -> T:
        try:
            return find(name, caller)
        except UnknownVoice as unknown:
            if not self._fallback:
                raise
            with suppress(UnknownVoice):
                return find(self._fallback, caller)
            raise UnknownVoice(f"{unknown}, nor its fallback {quoted(self._fallback)}") from None

    def _named(self, name: str, caller: Caller) -> VoiceData:
        try:
            voice = self._store.get(name)
        except UnknownVoice:
            return self.built_in(name, caller)
        return self._stored(voice, caller)

    def _stored(self, voice: StoredVoice, caller: Caller) -> VoiceData:
        key = voice.id, voice.fingerprint
        return self._cached(key, partial(self._prepare_stored, voice), caller)

    def _refine_named(self, name: str, caller: Caller) -> Refined:
        try:
            voice = self._store.get(name)
        except UnknownVoice:
            return Refined(self.built_in(name, caller), NO_RECORDINGS)
        if self._model_name in voice.styles:
            return Refined(self._stored(voice, caller))
        if self._model_name in voice.not_refined:
            return Refined(self._stored(voice, caller), voice.not_refined[self._model_name])
        recordings = self._store.recordings(voice)
        outcome = self.fitter.fit(recordings, caller)
        try:
            if self._store.save_outcome(voice, self._model_name, outcome):
                return self._refine_named(name, caller)
        except (StorageError, Unavailable) as error:
            logger.warning("A refinement was not kept with its voice: %s", error)
        # The folder is read-only, or the voice has changed: this request still gets what it asked.
        prepare = partial(self._prepare, recordings, outcome.style)
        prepared = self._cached((voice.id, voice.fingerprint, Refined), prepare, caller)
        return Refined(prepared, outcome.reason)

    def _refine_uploads(self, uploads: Sequence[Recording], caller: Caller) -> Refined:
        recordings = self._reader.with_transcripts(uploads, caller)
        outcome = self.fitter.fit(recordings, caller)
        return Refined(self._prepare(recordings, outcome.style, caller), outcome.reason)

    def _cached(self, key: Hashable, prepare: Callable[[Caller], T], caller: Caller) -> T:
        voice: T
        voice, hit = self.cache.get(key, prepare, caller)
        if not caller.background():
            self._queue.observer.voice_wanted(cached=hit)
        return voice

    def _prepare_stored(self, voice: StoredVoice, caller: Caller) -> VoiceData:
        style = self._store.style(voice, self._model_name)
        return self._prepare(self._store.recordings(voice), style, caller)

    def _prepare_built_in(self, name: str, caller: Caller) -> VoiceData:
        if (style := self.engine.find_style(name)) is not None:
            return self._prepare((), style, caller)
        listed = any(voice.name == name for voice in self.engine.voices)
        if listed and (reference := find_reference(name, self._reader.model.installed_languages)):
            return self._run(Prepare((reference,)), caller)
        raise UnknownVoice(f"there is no voice {quoted(name)}")

    def _prepare(
        self, recordings: Sequence[Recording], style: VoiceData | None, caller: Caller
    ) -> VoiceData:
        with self._reader.references(recordings, caller) as references:
            return self._run(Prepare(references, style), caller)

    def _run(self, spec: Prepare, caller: Caller) -> VoiceData:
        voice: VoiceData = self._queue.submit([Task(self.engine, spec)], caller).result()
        return voice
