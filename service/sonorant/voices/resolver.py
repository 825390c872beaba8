"""Which voice a request means, prepared for a model and cached."""

import logging
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sonorant.audio.clip import Clip
from sonorant.engines.catalogue import Model
from sonorant.engines.interface import Mixer, Prepare, Reference, VoiceData
from sonorant.engines.reference_voices import read_reference
from sonorant.errors import UnknownVoice, Unsupported
from sonorant.models.registry import Registry
from sonorant.scheduling.caller import BACKGROUND, Caller, Priority
from sonorant.scheduling.queue import JobQueue
from sonorant.voices.cache import SharedCache
from sonorant.voices.ids import quoted
from sonorant.voices.names import Mix, Single, VoiceNames
from sonorant.voices.references import ReferenceReader, content_key, warnings_about
from sonorant.voices.refinement.refiner import Refiner
from sonorant.voices.store import Recording, StoredVoice, VoiceStore

logger = logging.getLogger(__name__)

CACHED_VOICES = 128
NO_RECORDINGS = "a built-in voice has no recordings to refine it with"
NOT_FOR_MIXES = "a mix is not refined: refine the voices in it"

Source = Single | Mix | tuple[Recording, ...]
"""What a voice is made from. With no recordings, the model makes one up."""


@dataclass(frozen=True)
class Voice:
    data: VoiceData
    warnings: tuple[str, ...] = ()
    not_refined: str | None = None
    """Why it is not a refined voice, if one was asked for."""


class VoiceResolver:
    """Runs on request threads. A prepared voice outlives the eviction of its model."""

    def __init__(
        self, models: Registry, queue: JobQueue, store: VoiceStore, reader: ReferenceReader
    ) -> None:
        self.store = store
        self.reader = reader
        self.refiner = Refiner(models, queue, store, reader)
        self._models = models
        self._queue = queue
        capacity = reader.memory.voice_cache_bytes
        self._cache = SharedCache[Voice](capacity, partial(_size_in_cache, capacity))

    def by_name(
        self, names: VoiceNames, name: str, caller: Caller, *, refine: bool = False
    ) -> Voice:
        """Preparing is covered by the fallback too, as a stock voice may not be downloadable."""
        try:
            return self.resolve(names.model, names.find(name), caller, refine=refine)
        except UnknownVoice as unknown:
            source, warning = self.fall_back(names, unknown)
        fallback = self.reader.settings.fallback_voice
        logger.warning("The fallback voice %r speaks in place of %s", fallback, quoted(name))
        self._queue.observer.voice_substituted()
        return replace(
            self.resolve(names.model, source, caller, refine=refine), warnings=(warning,)
        )

    def fall_back(self, names: VoiceNames, unknown: UnknownVoice) -> tuple[Single | Mix, str]:
        """The fallback voice, and the warning that goes with it."""
        if not (fallback := self.reader.settings.fallback_voice):
            raise unknown
        try:
            return names.find(fallback), f"{unknown}, so {quoted(fallback)} speaks"
        except UnknownVoice:
            raise UnknownVoice(f"{unknown}, nor its fallback {quoted(fallback)}") from None

    def resolve(
        self, model: Model, source: Source, caller: Caller, *, refine: bool = False
    ) -> Voice:
        """With `refine`, this waits for refinement."""
        if isinstance(source, tuple):
            self.reader.check_sizes(source)
        if not refine:
            return self._cached(model, source, self._prepare, caller)
        if isinstance(source, str | Mix):
            reason = NOT_FOR_MIXES if isinstance(source, Mix) else NO_RECORDINGS
        elif isinstance(source, StoredVoice) and model.name in source.styles:
            reason = None
        elif isinstance(source, StoredVoice) and model.name in source.not_refined:
            reason = source.not_refined[model.name]
        else:
            return self._cached(model, source, self._refine, caller)
        return replace(self.resolve(model, source, caller), not_refined=reason)

    def prepare_ahead(self, model: Model, name: str, *, evict: bool) -> None:
        """Prepare a voice in the background, unless that would load the recogniser.

        Built-in voices that must be cloned wait for their first use: together they would take
        minutes, and push the stored voices out of the model's prompt caches.
        """
        source = VoiceNames(model, self.store).find(name)
        if isinstance(source, StoredVoice):
            wanted = not model.needs_transcripts or all(each.text for each in source.files)
        else:
            wanted = self._models.engine(model, BACKGROUND).find_style(name) is not None
        if wanted and (evict or not self._cache.full):
            self.resolve(model, source, BACKGROUND)

    def _cached(
        self, model: Model, source: Source, make: Callable[..., Voice], caller: Caller
    ) -> Voice:
        key = model.name, make.__name__, _key(source)
        voice, hit = self._cache.get(key, partial(make, model, source), caller)
        if not caller.background():
            self._queue.observer.voice_wanted(cached=hit)
        return voice

    def _prepare(self, model: Model, source: Source, caller: Caller) -> Voice:
        if isinstance(source, tuple):
            return self._from_recordings(model, source, None, caller)
        if isinstance(source, StoredVoice):
            style = self.store.style(source, model.name)
            return self._from_recordings(model, self.store.recordings(source), style, caller)
        engine = self._models.engine(model, caller)
        if isinstance(source, str):
            if (style := engine.find_style(source)) is not None:
                return self._run(model, Prepare(style=style), caller)
            reference = read_reference(source, model.installed_languages)
            return self._run(model, Prepare((reference,)), caller)
        if not isinstance(engine, Mixer):
            return self._pooled(model, source, engine.sample_rate, caller)
        voices = [self.resolve(model, part, caller).data for part in source.parts]
        return self._run(model, Prepare(style=engine.mix(voices, source.shares)), caller)

    def _refine(
        self, model: Model, source: StoredVoice | tuple[Recording, ...], caller: Caller
    ) -> Voice:
        recordings = self.store.recordings(source) if isinstance(source, StoredVoice) else source
        outcome = self.refiner.refine(model, source, caller)
        voice = self._from_recordings(model, recordings, outcome.style, caller)
        return replace(voice, not_refined=outcome.reason)

    def _pooled(self, model: Model, mix: Mix, sample_rate: int, caller: Caller) -> Voice:
        """A model that only clones gets the recordings of all the parts as those of one voice."""
        if len(set(mix.shares)) > 1:
            raise Unsupported(
                f"{model.name} mixes voices by using their recordings together, so it cannot "
                "weight them as kokoro can: name them as in wren+heron"
            )
        languages = model.installed_languages
        clips = [read_reference(part, languages) for part in mix.parts if isinstance(part, str)]
        stored = [part for part in mix.parts if isinstance(part, StoredVoice)]
        recordings = [each for voice in stored for each in self.store.recordings(voice)]
        with self.reader.references(model, recordings, caller) as references:
            pooled = (*clips, *references)
            if "dialogue" in model.capabilities:  # Each would be another speaker.
                pooled = (_joined(pooled, sample_rate),)
            return self._run(model, Prepare(pooled), caller)

    def _from_recordings(
        self, model: Model, recordings: Sequence[Recording], style: VoiceData | None, caller: Caller
    ) -> Voice:
        with self.reader.references(model, recordings, caller) as references:
            warnings = warnings_about([each.clip for each in references])
            return replace(self._run(model, Prepare(references, style), caller), warnings=warnings)

    def _run(self, model: Model, spec: Prepare, caller: Caller) -> Voice:
        engine = self._models.engine(model, caller)
        return Voice(self._queue.run(engine, spec, Priority.BRIEF, caller))


def _key(source: Source) -> Hashable:
    if isinstance(source, StoredVoice):
        return source.id, source.fingerprint
    if isinstance(source, Mix):
        return tuple(map(_key, source.parts)), source.shares
    return source if isinstance(source, str) else content_key(source)


def _size_in_cache(capacity: int, voice: Voice) -> int:
    """Its bytes, within bounds such that the cache holds from 1 to `CACHED_VOICES` voices."""
    size = sum(array.nbytes for array in voice.data.values())
    return min(max(size, capacity // CACHED_VOICES), capacity)


def _joined(references: Sequence[Reference], sample_rate: int) -> Reference:
    """One after another. A transcript must cover its clip, so one missing leaves them all out."""
    samples = np.concatenate([each.clip.resampled(sample_rate).samples for each in references])
    known = all(each.transcript for each in references)
    segments = (segment for each in references for segment in each.transcript)
    return Reference(Clip(samples, sample_rate), tuple(segments) if known else ())
