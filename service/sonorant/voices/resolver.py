"""Which voice a request means, prepared for a model and cached."""

import logging
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from threading import Lock

import numpy as np
from cachetools import LRUCache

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
from sonorant.voices.references import ReferenceReader, Upload, content_key
from sonorant.voices.refinement.background import BackgroundRefiner
from sonorant.voices.refinement.refiner import Clone, CloneT, Refiner, has_outcome
from sonorant.voices.store import Recording, StoredVoice, VoiceStore
from sonorant_client.schema import INSTANT, REFINED

logger = logging.getLogger(__name__)

CACHED_VOICES = 128
NO_RECORDINGS = "a built-in voice has no recordings to refine it with"
NOT_FOR_MIXES = "a mix is not refined: refine the voices in it"
_REMEMBERED_SESSIONS = 16_384

Source = Single | Mix | Upload


@dataclass(frozen=True)
class Choice:
    """How a request chooses between a voice's instant form and its refined one."""

    refine: bool | None = None
    """True waits for the refined voice, False keeps the instant one, and None takes the best."""
    seeded: bool = False
    """Its audio has to be repeatable, so it neither starts nor gets an unasked refinement."""
    session: str = ""


@dataclass(frozen=True)
class Voice:
    data: VoiceData
    warnings: tuple[str, ...] = ()
    refinement: str | None = None
    """Which form of a clone it is, or why it is not refined if that was asked for."""


class VoiceResolver:
    """Runs on request threads. A prepared voice outlives the eviction of its model."""

    def __init__(
        self, models: Registry, queue: JobQueue, store: VoiceStore, reader: ReferenceReader
    ) -> None:
        self.store = store
        self.reader = reader
        self.refiner = Refiner(models, queue, store, reader)
        self.background = BackgroundRefiner(self._refine_ahead, queue, store)
        self._models = models
        self._queue = queue
        capacity = reader.memory.voice_cache_bytes
        self._cache = SharedCache[Voice](capacity, partial(_size_in_cache, capacity))
        self._lock = Lock()
        self._began_instant = LRUCache[Hashable, bool](_REMEMBERED_SESSIONS)
        """By session and voice."""

    def by_name(self, names: VoiceNames, name: str, caller: Caller, choice: Choice) -> Voice:
        """Preparing is covered by the fallback too, as a stock voice may not be downloadable."""
        try:
            return self.resolve(names.model, names.find(name), caller, choice)
        except UnknownVoice as unknown:
            source, warning = self.fall_back(names, unknown)
        fallback = self.reader.settings.fallback_voice
        logger.warning("The fallback voice %r speaks in place of %s", fallback, quoted(name))
        self._queue.observer.voice_substituted()
        return replace(self.resolve(names.model, source, caller, choice), warnings=(warning,))

    def by_references(
        self, model: Model, recordings: tuple[Recording, ...], caller: Caller, choice: Choice
    ) -> Voice:
        """With no recordings, the model makes a voice up."""
        self.reader.check_sizes(recordings)
        return self.resolve(model, Upload(recordings, content_key(recordings)), caller, choice)

    def fall_back(self, names: VoiceNames, unknown: UnknownVoice) -> tuple[Single | Mix, str]:
        """The fallback voice, and the warning that goes with it."""
        if not (fallback := self.reader.settings.fallback_voice):
            raise unknown
        try:
            return names.find(fallback), f"{unknown}, so {quoted(fallback)} speaks"
        except UnknownVoice:
            raise UnknownVoice(f"{unknown}, nor its fallback {quoted(fallback)}") from None

    def resolve(self, model: Model, source: Source, caller: Caller, choice: Choice) -> Voice:
        refinement = None
        if isinstance(source, Mix):
            refinement = NOT_FOR_MIXES if choice.refine else None
            choice = replace(choice, refine=None) if choice.refine else choice
            parts = tuple(
                part if isinstance(part, str) else self._chosen(model, part, caller, choice)
                for part in source.parts
            )
            source = replace(source, parts=parts)
        elif isinstance(source, str):
            refinement = NO_RECORDINGS if choice.refine else None
        elif "refinement" in model.capabilities:
            source = self._chosen(model, source, caller, choice)
            reason = source.not_refined.get(model.name, INSTANT) if choice.refine else INSTANT
            refinement = REFINED if model.name in source.styles else reason
        return replace(self._cached(model, source, caller), refinement=refinement)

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
            self._cached(model, source, BACKGROUND)

    def _chosen(self, model: Model, voice: CloneT, caller: Caller, choice: Choice) -> CloneT:
        """The voice with its refined style or without. This may start its refinement."""
        if "refinement" not in model.capabilities:
            return voice
        best, is_stored = self.refiner.with_outcome(model, voice), isinstance(voice, StoredVoice)
        if choice.refine:
            best = best if has_outcome(model, best) else self.refiner.refine(model, voice, caller)
        elif choice.refine is False or (choice.seeded and not is_stored):
            return replace(voice, styles={})
        elif not choice.seeded and (is_stored or _key(model, voice) in self._cache):
            self.background.offer(model, best)  # References are offered when they come again.
        if choice.session:  # A voice does not change within one.
            key = choice.session, voice.id if isinstance(voice, StoredVoice) else voice.stamp
            is_instant = model.name not in best.styles
            with self._lock:
                if choice.refine:
                    self._began_instant[key] = is_instant
                if self._began_instant.setdefault(key, is_instant):
                    return replace(best, styles={})
        return best

    def _refine_ahead(self, model: Model, voice: Clone, caller: Caller) -> None:
        refined = self.refiner.refine(model, voice, caller)
        if self.background.takes_offers:  # If not, the process may be about to end.
            self._cached(model, refined, BACKGROUND)

    def _cached(self, model: Model, source: Source, caller: Caller) -> Voice:
        prepare = partial(self._prepare, model, source)
        voice, hit = self._cache.get(_key(model, source), prepare, caller)
        if not caller.background():
            self._queue.observer.voice_wanted(cached=hit)
        return voice

    def _prepare(self, model: Model, source: Source, caller: Caller) -> Voice:
        if isinstance(source, Upload):
            return self._cloned(model, source.recordings, source.styles.get(model.name), caller)
        if isinstance(source, StoredVoice):
            style = self.store.style(source, model.name)
            return self._cloned(model, self.store.recordings(source), style, caller)
        engine = self._models.engine(model, caller)
        if isinstance(source, str):
            if (style := engine.find_style(source)) is not None:
                return self._run(model, Prepare(style=style), caller)
            reference = read_reference(source, model.installed_languages)
            return self._run(model, Prepare((reference,)), caller)
        if not isinstance(engine, Mixer):
            return self._pooled(model, source, engine.sample_rate, caller)
        voices = [self._cached(model, part, caller).data for part in source.parts]
        return self._run(model, Prepare(style=engine.mix(voices, source.shares)), caller)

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
        with self.reader.read(model, recordings, caller) as takes:
            pooled = (*clips, *self.reader.references(model, takes))
            if "dialogue" in model.capabilities:  # Each would be another speaker.
                pooled = (_joined(pooled, sample_rate),)
            return self._run(model, Prepare(pooled), caller)

    def _cloned(
        self, model: Model, recordings: Sequence[Recording], style: VoiceData | None, caller: Caller
    ) -> Voice:
        with self.reader.read(model, recordings, caller) as takes:
            spec = Prepare(self.reader.references(model, takes), style)
            return replace(self._run(model, spec, caller), warnings=takes.warnings)

    def _run(self, model: Model, spec: Prepare, caller: Caller) -> Voice:
        engine = self._models.engine(model, caller)
        return Voice(self._queue.run(engine, spec, Priority.BRIEF, caller))


def _key(model: Model, source: Source) -> Hashable:
    if isinstance(source, str):
        return model.name, source
    if isinstance(source, Mix):
        return tuple(_key(model, part) for part in source.parts), source.shares
    is_refined = model.name in source.styles
    version = source.fingerprint if is_refined and isinstance(source, StoredVoice) else is_refined
    return model.name, source.stamp, version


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
