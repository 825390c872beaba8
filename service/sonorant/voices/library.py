"""The voices that have names, for the routes that list and change them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from threading import Lock

from sonorant.engines.catalogue import Model
from sonorant.engines.interface import NamedVoice
from sonorant.errors import StorageError, TooLarge, UnknownVoice, VoiceExists
from sonorant.models.choice import able
from sonorant.scheduling.caller import FOREGROUND, Caller, Priority
from sonorant.scheduling.queue import JobQueue
from sonorant.voices.backlog import Backlog
from sonorant.voices.folder import portable
from sonorant.voices.ids import new_id, quoted
from sonorant.voices.references import warnings_about
from sonorant.voices.refinement.refiner import Refinement
from sonorant.voices.resolver import VoiceResolver
from sonorant.voices.store import Details, Recording, StoredVoice


class VoiceLibrary:
    """It loads a model only to transcribe or to refine. Any thread may use it."""

    def __init__(self, models: Sequence[Model], queue: JobQueue, resolver: VoiceResolver) -> None:
        self._models = models
        self._queue = queue
        self._resolver = resolver
        self._store, self._reader, self._refiner = resolver.store, resolver.reader, resolver.refiner
        self._settings = resolver.reader.settings
        self._adding = Lock()
        self._ahead = Backlog()
        """Voices to prepare for the default model, before a request has to wait for that."""
        if self._settings.refine_voices:
            able(models, ["refinement"])

    def built_in(self) -> Sequence[NamedVoice]:
        """The default first."""
        return self._models[0].voices

    def stock(self) -> Sequence[NamedVoice]:
        """The models' own voice files, which may have to be downloaded at their first use."""
        return [voice for model in self._models for voice in model.stock_voices()]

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
        shadow: bool = False,
        caller: Caller = FOREGROUND,
    ) -> StoredVoice:
        """Check the audio, fill in empty transcripts, and store the voice.

        With `shadow`, it may take the name of a built-in or stock voice.
        """
        self._check_name(new_id(voice_id), shadow)
        self._reader.check_sizes(recordings)
        self._check_room()
        with suppress(UnknownVoice, StorageError):  # The store checks too, but after the work.
            raise VoiceExists(f"voice {quoted(self.get(voice_id).id)} already exists")
        if refine:
            able(self._models, ["refinement"])
        model = max(self._models, key=lambda model: model.needs_transcripts)
        with (
            self._queue.admit(Priority.BRIEF, caller),
            self._reader.clips(recordings, caller) as clips,
        ):
            warnings = warnings_about(clips)
            transcribed = self._reader.with_transcripts(model, recordings, clips, caller)
            checked = [
                Recording(portable(each.audio, clip), each.text)
                for each, clip in zip(transcribed, clips, strict=True)
            ]
        with self._adding:
            self._check_room()
            voice = self._store.add(voice_id, checked, details or Details())
        self._prepare_ahead(voice.id)
        if refine or self._settings.refine_voices:
            voice = self.refine(voice.id)
        return replace(voice, warnings=warnings)

    def rename(self, old: str, new: str, *, shadow: bool = False) -> None:
        self._check_name(new_id(new), shadow)
        self._store.rename(old, new)
        self._prepare_ahead(new)

    def delete(self, voice_id: str) -> Sequence[str]:
        """Returns any warnings for whoever asked."""
        with suppress(StorageError):  # A voice that cannot be read can still be deleted.
            self._refiner.cache.forget(self._store.digest(self.get(voice_id)))
        if others := self._store.delete(voice_id):
            example = quoted(others[0].name)
            return [f"its folder is kept, for files that are not part of it, such as {example}"]
        return []

    def update(self, voice_id: str, details: Details) -> StoredVoice:
        return self._store.update(voice_id, details)

    def refine(self, voice_id: str) -> StoredVoice:
        """Return at once. The request is saved with the voice, so a restart resumes it."""
        model = able(self._models, ["refinement"])[0]
        voice = self._store.request_refinement(voice_id)
        self._refiner.refine_later(model, voice)
        return voice

    def refinement(self, voice: StoredVoice) -> Refinement:
        return self._refiner.state(self._refining_model() or self._models[0], voice)

    def start(self, *, background_work: bool) -> None:
        """Background work, which is for servers, prepares voices and resumes refinements."""
        self._refiner.backlog.start()
        if background_work:
            self._ahead.add("Reading the stored voices", self._catch_up)
            self._ahead.start()

    def close(self) -> None:
        self._ahead.close()
        self._refiner.backlog.close()

    def _catch_up(self) -> None:
        for built_in in self.built_in():
            self._prepare_ahead(built_in.name, evict=False)
        for voice in self.stored():
            self._prepare_ahead(voice.id, evict=False)
            if voice.wants_refinement and (model := self._refining_model()):
                self._refiner.refine_later(model, voice)

    def _prepare_ahead(self, name: str, *, evict: bool = True) -> None:
        work = partial(self._resolver.prepare_ahead, self._models[0], name, evict=evict)
        self._ahead.add(f"Preparing voice {quoted(name)}", work)

    def _refining_model(self) -> Model | None:
        return next((model for model in self._models if "refinement" in model.capabilities), None)

    def _check_name(self, name: str, shadow: bool) -> None:
        for kind, voices in (("built-in", self.built_in()), ("stock", self.stock())):
            if not shadow and any(voice.name == name for voice in voices):
                raise VoiceExists(
                    f"{quoted(name)} is a {kind} voice: choose another id, or ask with `replace` "
                    "to take its place for every client"
                )

    def _check_room(self) -> None:
        # Listing the folder is quick, and reading every voice in it is not.
        limit = self._settings.max_voices
        if len(self._store.ids()) >= limit and len(self.stored()) >= limit:
            raise TooLarge(f"the limit of {limit} stored voices has been reached")
