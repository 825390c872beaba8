"""The voices that have names, for the routes that list and change them."""

import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from threading import Lock

import numpy as np
import soundfile

from sonorant.engines.catalogue import Model
from sonorant.engines.interface import NamedVoice
from sonorant.errors import StorageError, TooLarge, UnknownVoice, VoiceExists
from sonorant.models.choice import able
from sonorant.scheduling.caller import FOREGROUND, Caller, Priority
from sonorant.scheduling.queue import JobQueue
from sonorant.voices.backlog import Backlog
from sonorant.voices.folder import portable
from sonorant.voices.ids import new_id, quoted
from sonorant.voices.references import REFINEMENT_BYTES
from sonorant.voices.refinement.background import Refinement
from sonorant.voices.resolver import VoiceResolver
from sonorant.voices.store import Details, Recording, StoredVoice

_PLAYBACK_RATE = 24_000


class VoiceLibrary:
    """It loads a model only to transcribe or to refine. Any thread may use it."""

    def __init__(self, models: Sequence[Model], queue: JobQueue, resolver: VoiceResolver) -> None:
        self._models = models
        self._queue = queue
        self._resolver = resolver
        self._store, self._reader, self._refiner = resolver.store, resolver.reader, resolver.refiner
        self._background = resolver.background
        self._settings = resolver.reader.settings
        self._adding = Lock()
        self._ahead = Backlog()
        """Voices to prepare for the default model, before a request has to wait for that."""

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

    def as_wav(self, voice_id: str, *, caller: Caller = FOREGROUND) -> bytes:
        """All of a voice's recordings, one after another."""
        with self._queue.admit(Priority.BRIEF, caller):
            files = self._reader.scan(self._store.recordings(self.get(voice_id)), caller)
            size = 2 * sum(file.decoded_bytes(_PLAYBACK_RATE) for file in files)
            with self._reader.memory.work.claim(size, Priority.BRIEF, caller):
                samples = np.concatenate([file.decode(_PLAYBACK_RATE).samples for file in files])
                soundfile.write(wav := io.BytesIO(), samples, _PLAYBACK_RATE, format="WAV")
        return wav.getvalue()

    def add(
        self,
        voice_id: str,
        recordings: Sequence[Recording],
        details: Details | None = None,
        *,
        refine: bool | None = None,
        shadow: bool = False,
        caller: Caller = FOREGROUND,
    ) -> StoredVoice:
        """Check the audio, fill in empty transcripts, and store the voice.

        With `shadow`, it may take the name of a built-in or stock voice.
        """
        self._check_name(new_id(voice_id), shadow)
        self._check_room()
        with suppress(UnknownVoice, StorageError):  # The store checks too, but after the work.
            raise VoiceExists(
                f"voice {quoted(self.get(voice_id).id)} already exists: choose another id, "
                "or ask with `append` to add a recording to it"
            )
        checked, transcripts, warnings = self._read([], recordings, refine, caller)
        with self._adding:
            self._check_room()
            voice = self._store.add(voice_id, checked, details or Details(), **self._wishes(refine))
        self._follow_up(voice)
        return replace(voice, transcripts=transcripts, warnings=warnings)

    def append(
        self,
        voice_id: str,
        recordings: Sequence[Recording],
        *,
        refine: bool | None = None,
        caller: Caller = FOREGROUND,
    ) -> StoredVoice:
        """Give a voice more recordings. One that was refined is refined again."""
        before = self.get(voice_id)
        stored = self._store.recordings(before)
        checked, transcripts, warnings = self._read(stored, recordings, refine, caller)
        if refine is None and before.styles and self._refining_model():
            refine = True
        wishes = {} if refine is None and before.refine_unasked is False else self._wishes(refine)
        voice = self._store.append(voice_id, checked, **wishes)
        self._follow_up(voice)
        return replace(voice, transcripts=transcripts, warnings=warnings)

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
        self._background.request(model, voice)
        return voice

    def refinement(self, voice: StoredVoice) -> Refinement:
        model = self._refining_model() or self._models[0]
        return self._background.state(model, self._refiner.with_outcome(model, voice))

    def start(self, *, background_work: bool) -> None:
        """Background work, which is for servers, prepares voices and refines them unasked."""
        unasked = background_work and self._settings.refine_voices
        has_memory = self._reader.memory.work.capacity >= REFINEMENT_BYTES
        self._background.start(takes_offers=unasked and has_memory)
        if background_work:
            self._ahead.add("Reading the stored voices", self._catch_up)
            self._ahead.start()

    def close(self) -> None:
        self._ahead.close()
        self._background.close()

    def _read(
        self,
        stored: Sequence[Recording],
        new: Sequence[Recording],
        refine: bool | None,
        caller: Caller,
    ) -> tuple[list[Recording], list[str], Sequence[str]]:
        """The new recordings as they are to be stored, the words used with each, and warnings."""
        if refine:
            able(self._models, ["refinement"])
        self._reader.check_sizes([*stored, *new])
        model = max(self._models, key=lambda model: model.needs_transcripts)
        with self._queue.admit(Priority.BRIEF, caller):
            if stored:
                self._reader.scan([*new, *stored], caller)
            with self._reader.read(model, new, caller) as takes:
                checked = [Recording(portable(each.audio), each.text) for each in takes.recordings]
        return checked, takes.transcripts, takes.warnings

    def _wishes(self, refine: bool | None) -> dict[str, bool]:
        """What is saved with new recordings, so that a restart does not forget it."""
        if refine is None:
            return {"refine_unasked": True} if self._settings.refine_voices else {}
        return {"wants_refinement": refine, "refine_unasked": refine}

    def _follow_up(self, voice: StoredVoice, *, evict: bool = True) -> None:
        """No model but the default is loaded for a refinement that nobody asked for."""
        self._prepare_ahead(voice.id, evict=evict)
        if voice.wants_refinement and (model := self._refining_model()):
            self._background.request(model, voice)
        elif voice.refine_unasked and "refinement" in self._models[0].capabilities:
            self._background.offer(self._models[0], voice)

    def _catch_up(self) -> None:
        for built_in in self.built_in():
            self._prepare_ahead(built_in.name, evict=False)
        for voice in self.stored():
            self._follow_up(voice, evict=False)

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
