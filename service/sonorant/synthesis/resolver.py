"""Which voice a request means, prepared for the engine."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Any, cast

from sonorant.engines.interface import Prepare, SpeechEngine, VoiceData
from sonorant.errors import UnknownVoice
from sonorant.synthesis.options import Options
from sonorant.synthesis.queue import JobQueue, never
from sonorant.synthesis.references import Recordings, ReferenceReader, content_key
from sonorant.synthesis.request import SpeechRequest
from sonorant.voices.cache import Preparation, VoiceCache
from sonorant.voices.ids import quoted
from sonorant.voices.store import StoredVoice, VoiceStore


class VoiceResolver:
    """Making one prepares the default voice, which stays outside the cache."""

    def __init__(
        self,
        engine: SpeechEngine[Any],
        model_name: str,
        queue: JobQueue,
        store: VoiceStore,
        reader: ReferenceReader,
        options: Options,
    ) -> None:
        self.engine = engine
        self.cache = VoiceCache(options.cached_voices)
        self._model_name = model_name
        self._queue = queue
        self._store = store
        self._reader = reader
        self._observer = options.observer
        self._fallback = options.fallback_voice
        self._default_name = engine.voices[0].name if engine.voices else None
        style = engine.find_style(self._default_name) if self._default_name else None
        self._default = self._run(Prepare(style=style), Preparation(never, in_background=False))

    def resolve(self, request: SpeechRequest, abandoned: Callable[[], bool]) -> VoiceData:
        if request.voice_id:
            return self._named_or_fallback(request.voice_id, abandoned)
        uploads = [reference for reference in request.references if reference.audio]
        if not uploads:
            return self._default
        self._reader.check_sizes(uploads)
        return self._cached(content_key(uploads), partial(self._match, uploads, None), abandoned)

    def prepare_ahead(self, name: str) -> None:
        """Prepare a voice while nothing else runs, unless that would load the recogniser."""
        with suppress(UnknownVoice):
            if not all(file.text.strip() for file in self._store.get(name).files):
                return
        self._named(name, never, in_background=True)

    def _named_or_fallback(self, name: str, abandoned: Callable[[], bool]) -> VoiceData:
        try:
            return self._named(name, abandoned)
        except UnknownVoice as unknown:
            if not self._fallback:
                raise
            with suppress(UnknownVoice):
                return self._named(self._fallback, abandoned)
            raise UnknownVoice(f"{unknown}, nor its fallback {quoted(self._fallback)}") from None

    def _named(
        self, name: str, abandoned: Callable[[], bool], *, in_background: bool = False
    ) -> VoiceData:
        key: tuple[str, ...]
        try:
            voice = self._store.get(name)
            key, prepare = (voice.id, voice.fingerprint), partial(self._prepare_stored, voice)
        except UnknownVoice:
            if name == self._default_name:
                return self._default
            key, prepare = (name,), partial(self._prepare_style, name)
        if in_background:
            return self.cache.get(key, prepare, abandoned, in_background=True)
        return self._cached(key, prepare, abandoned)

    def _cached(
        self,
        key: Hashable,
        prepare: Callable[[Preparation], VoiceData],
        abandoned: Callable[[], bool],
    ) -> VoiceData:
        cached = True

        def prepare_now(work: Preparation) -> VoiceData:
            nonlocal cached
            cached = False
            return prepare(work)

        voice = self.cache.get(key, prepare_now, abandoned)
        self._observer.voice_wanted(cached=cached)
        return voice

    def _prepare_stored(self, voice: StoredVoice, work: Preparation) -> VoiceData:
        return self._match(self._store.recordings(voice), voice.styles.get(self._model_name), work)

    def _prepare_style(self, name: str, work: Preparation) -> VoiceData:
        style = self.engine.find_style(name)
        if style is None:
            raise UnknownVoice(f"there is no voice {quoted(name)}")
        return self._run(Prepare(style=style), work)

    def _match(
        self, recordings: Recordings, style: VoiceData | None, work: Preparation
    ) -> VoiceData:
        references = self._reader.read(recordings, work.abandoned, work.background)
        return self._run(Prepare(references, style), work)

    def _run(self, spec: Prepare, work: Preparation) -> VoiceData:
        result = self._queue.run(
            self.engine, spec, abandoned=work.abandoned, background=work.background
        )
        return cast(VoiceData, result.value)
