"""Which voice a request means, prepared for the engine and cached."""

import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sonorant.audio.clip import Clip
from sonorant.engines.interface import Mixer, Prepare, Reference, SpeechEngine, VoiceData
from sonorant.engines.reference_voices import find_reference
from sonorant.errors import StorageError, Unavailable, UnknownVoice, Unsupported
from sonorant.scheduling.caller import BACKGROUND, FOREGROUND, Caller
from sonorant.scheduling.queue import JobQueue
from sonorant.scheduling.task import Task
from sonorant.voices.cache import SharedCache
from sonorant.voices.fitting import StyleFitter
from sonorant.voices.ids import quoted
from sonorant.voices.names import Mix, Single, VoiceNames
from sonorant.voices.references import ReferenceReader, content_key
from sonorant.voices.store import Recording, StoredVoice, VoiceStore

logger = logging.getLogger(__name__)

T = TypeVar("T")

CACHED_VOICES = 128
NO_RECORDINGS = "a built-in voice has no recordings to refine it with"
NOT_FOR_MIXES = "a mix is not refined: refine the voices in it"
_NO_STAND_INS: Mapping[str, str] = MappingProxyType({})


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
        self.names = VoiceNames(engine, store)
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
        self,
        voice_id: str | None,
        references: Sequence[Recording],
        caller: Caller,
        stand_ins: Mapping[str, str] = _NO_STAND_INS,
    ) -> VoiceData:
        """The named voice, or else that of the references, or else the default."""
        if voice_id:
            return self._or_fallback(partial(self._found, caller=caller), voice_id, stand_ins)
        uploads = [reference for reference in references if reference.audio]
        if not uploads:
            return self._default
        self._reader.check_sizes(uploads)
        return self._cached(content_key(uploads), partial(self._prepare, uploads, None), caller)

    def resolve_refined(
        self,
        voice_id: str | None,
        references: Sequence[Recording],
        caller: Caller,
        stand_ins: Mapping[str, str] = _NO_STAND_INS,
    ) -> Refined:
        """As `resolve`, but this waits for refinement, and tells `caller` of its progress."""
        self._reader.model.require("refinement", "refine voices")
        if voice_id:
            return self._or_fallback(
                partial(self._refine_found, caller=caller), voice_id, stand_ins
            )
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
        return self._cached(_key(name), partial(self._prepare_built_in, name), caller)

    def undecided(self, caller: Caller) -> VoiceData:
        """No voice at all, for a model that makes one up from a request's instructions."""
        return self._cached((), partial(self._run, Prepare()), caller)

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
            self._found(self.names.find(name, _NO_STAND_INS), BACKGROUND)

    def _or_fallback(
        self, use: Callable[[Single | Mix], T], name: str, stand_ins: Mapping[str, str]
    ) -> T:
        """`use` is covered too, because a stock voice may turn out not to be downloadable."""
        try:
            return use(self.names.find(name, stand_ins))
        except UnknownVoice as unknown:
            if not self._fallback:
                raise
            fallback = quoted(self._fallback)
            try:
                voice = use(self.names.find(self._fallback, _NO_STAND_INS))
            except UnknownVoice:
                raise UnknownVoice(f"{unknown}, nor its fallback {fallback}") from None
            logger.warning("The fallback voice %s speaks in place of %s", fallback, quoted(name))
            self._queue.observer.voice_substituted()
            return voice

    def _found(self, voice: Single | Mix, caller: Caller) -> VoiceData:
        if isinstance(voice, str):
            return self.built_in(voice, caller)
        if isinstance(voice, StoredVoice):
            return self._cached(_key(voice), partial(self._prepare_stored, voice), caller)
        key = tuple(map(_key, voice.parts)), voice.shares
        return self._cached(key, partial(self._prepare_mix, voice), caller)

    def _refine_found(self, voice: Single | Mix, caller: Caller) -> Refined:
        if not isinstance(voice, StoredVoice):
            reason = NOT_FOR_MIXES if isinstance(voice, Mix) else NO_RECORDINGS
            return Refined(self._found(voice, caller), reason)
        if self._model_name in voice.styles:
            return Refined(self._found(voice, caller))
        if self._model_name in voice.not_refined:
            return Refined(self._found(voice, caller), voice.not_refined[self._model_name])
        recordings = self._store.recordings(voice)
        outcome = self.fitter.fit(recordings, caller)
        try:
            if self._store.save_outcome(voice, self._model_name, outcome):
                return self._refine_found(self._store.get(voice.id), caller)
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
        return self._run(Prepare((self._built_in_reference(name),)), caller)

    def _built_in_reference(self, name: str) -> Reference:
        listed = any(voice.name == name for voice in self.engine.voices)
        if listed and (reference := find_reference(name, self._reader.model.installed_languages)):
            return reference
        raise UnknownVoice(f"there is no voice {quoted(name)}")

    def _prepare_mix(self, mix: Mix, caller: Caller) -> VoiceData:
        if not isinstance(self.engine, Mixer):
            return self._prepare_pooled(mix, caller)
        voices = [self._found(part, caller) for part in mix.parts]
        return self._run(Prepare(style=self.engine.mix(voices, mix.shares)), caller)

    def _prepare_pooled(self, mix: Mix, caller: Caller) -> VoiceData:
        """A model that only clones gets the recordings of all the parts as those of one voice."""
        if len(set(mix.shares)) > 1:
            raise Unsupported(
                f"{self._model_name} mixes voices by using their recordings together, so it cannot "
                "weight them as kokoro can: name them as in wren+heron"
            )
        clips = [self._built_in_reference(part) for part in mix.parts if isinstance(part, str)]
        stored = [part for part in mix.parts if isinstance(part, StoredVoice)]
        recordings = [each for voice in stored for each in self._store.recordings(voice)]
        with self._reader.references(recordings, caller) as references:
            pooled = (*clips, *references)
            if "dialogue" in self._reader.model.capabilities:  # Each would be another speaker.
                pooled = (_joined(pooled, self.engine.sample_rate),)
            return self._run(Prepare(pooled), caller)

    def _prepare(
        self, recordings: Sequence[Recording], style: VoiceData | None, caller: Caller
    ) -> VoiceData:
        with self._reader.references(recordings, caller) as references:
            return self._run(Prepare(references, style), caller)

    def _run(self, spec: Prepare, caller: Caller) -> VoiceData:
        voice: VoiceData = self._queue.submit([Task(self.engine, spec)], caller).result()
        return voice


def _key(voice: Single) -> Hashable:
    return (voice,) if isinstance(voice, str) else (voice.id, voice.fingerprint)


def _joined(references: Sequence[Reference], sample_rate: int) -> Reference:
    """One after another. A transcript must cover its clip, so one missing leaves them all out."""
    samples = np.concatenate([each.clip.resampled(sample_rate).samples for each in references])
    known = all(each.transcript for each in references)
    segments = (segment for each in references for segment in each.transcript)
    return Reference(Clip(samples, sample_rate), tuple(segments) if known else ())
