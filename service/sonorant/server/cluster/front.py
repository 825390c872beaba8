"""What the routes ask of a `Synthesizer`, answered by replicas.

Each function that takes `there` runs on a replica, and takes with it the values that it names.
"""

import logging
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any, cast

import ray

from sonorant.audio.clip import Clip, Samples
from sonorant.engines.interface import Chat, Codes, NamedVoice, Part
from sonorant.errors import Unavailable
from sonorant.server.cluster.application import Application, Scaling
from sonorant.server.cluster.replica import Context
from sonorant.server.cluster.speech import RemoteSpeech, relay
from sonorant.server.launch import build_synthesizer
from sonorant.settings import Settings
from sonorant.synthesis.chat import Ending
from sonorant.synthesis.library import VoiceLibrary
from sonorant.synthesis.queue import never
from sonorant.synthesis.references import content_key
from sonorant.synthesis.refiner import Refinement
from sonorant.synthesis.request import SpeechRequest
from sonorant.synthesis.speech import Speech
from sonorant.synthesis.synthesizer import Synthesizer, Transcription
from sonorant.voices.ids import canonical
from sonorant.voices.store import StoredVoice

Abandoned = Callable[[], bool]


def connect(
    settings: Settings,
    scaling: Scaling,
    build: Callable[[Settings], Synthesizer] = build_synthesizer,
) -> Synthesizer:
    """Join the running Ray cluster. Call it before `serve`, whose signal handlers replace Ray's."""
    settings = _for_replicas(settings)
    local = build(settings)
    try:
        ray.init("auto", logging_level=logging.ERROR)
    except ConnectionError:
        raise Unavailable(
            "no Ray cluster was found: run `ray start` on this machine, or check RAY_ADDRESS"
        ) from None
    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    replicas = Application(partial(build, settings), settings, scaling)
    return cast(Synthesizer, RemoteSynthesizer(replicas, local))


def _for_replicas(settings: Settings) -> Settings:
    """They have their own working folder, and no use for the keys."""
    lexicon = settings.lexicon and settings.lexicon.absolute()
    changes = {"api_key": (), "voices": settings.voices.absolute(), "lexicon": lexicon}
    return settings.model_copy(update=changes)


def _named(voice_id: str) -> bytes:
    return canonical(voice_id).encode(errors="surrogatepass")


class RemoteSynthesizer:
    """`local` is never started: it knows the model and reads the shared voices folder."""

    def __init__(self, replicas: Application, local: Synthesizer) -> None:
        self._replicas = replicas
        self.model = local.model
        self.options = local.options
        self.voices = RemoteVoices(replicas, local.voices)
        self.codec = RemoteCodec(replicas)
        self.chats = RemoteChats(replicas)
        self.start = replicas.start
        self.wait_until_ready = replicas.wait_until_ready
        self.health = replicas.health
        self.close = replicas.close

    def speak(
        self, request: SpeechRequest, text: str, *, abandoned: Abandoned = never
    ) -> RemoteSpeech:
        def begin(there: Context) -> Speech:
            return there.synthesizer.speak(request, text, abandoned=there.abandoned)

        return self._speech(begin, request, abandoned)

    def open(self, request: SpeechRequest, *, abandoned: Abandoned = never) -> RemoteSpeech:
        def begin(there: Context) -> Speech:
            return there.synthesizer.open(request, abandoned=there.abandoned)

        return self._speech(begin, request, abandoned)

    def transcribe(
        self, audio: bytes | Clip, language: str | None = None, *, abandoned: Abandoned = never
    ) -> Transcription:
        return self._replicas.ask(
            lambda there: there.synthesizer.transcribe(audio, language, abandoned=there.abandoned),
            abandoned,
        )

    def _speech(
        self, begin: Callable[[Context], Speech], request: SpeechRequest, abandoned: Abandoned
    ) -> RemoteSpeech:
        voice = self._voice_of(request)
        call = self._replicas.call(lambda there: relay(begin(there), there), abandoned, voice)
        return RemoteSpeech(call, request.format)

    def _voice_of(self, request: SpeechRequest) -> bytes:
        """Empty for the voices that every replica has, so that load alone decides."""
        if not request.voice_id:
            return content_key(request.references) if request.references else b""
        built_in = any(voice.name == request.voice_id for voice in self.voices.built_in())
        return b"" if built_in else _named(request.voice_id)


class RemoteVoices:
    """What needs a model, or leads to work on one, goes where the voice will be spoken."""

    def __init__(self, replicas: Application, local: VoiceLibrary) -> None:
        self._replicas = replicas
        self._local = local
        self._built_in: Sequence[NamedVoice] | None = None
        self.stored, self.get = local.stored, local.get
        self.update, self.delete = local.update, local.delete

    def built_in(self) -> Sequence[NamedVoice]:
        if self._built_in is None:
            self._built_in = self._replicas.ask(lambda there: there.synthesizer.voices.built_in())
        return self._built_in

    def add(
        self, voice_id: str, *args: Any, abandoned: Abandoned = never, **kwargs: Any
    ) -> StoredVoice:
        def add(there: Context) -> StoredVoice:
            library = there.synthesizer.voices
            return library.add(voice_id, *args, abandoned=there.abandoned, **kwargs)

        return self._replicas.ask(add, abandoned, _named(voice_id))

    def rename(self, old: str, new: str) -> None:
        self._replicas.ask(
            lambda there: there.synthesizer.voices.rename(old, new), voice=_named(new)
        )

    def refine(self, voice_id: str) -> StoredVoice:
        return self._replicas.ask(
            lambda there: there.synthesizer.voices.refine(voice_id), voice=_named(voice_id)
        )

    def refinement(self, voice: StoredVoice) -> Refinement:
        if not voice.wants_refinement:
            return self._local.refinement(voice)
        return self._replicas.ask(
            lambda there: there.synthesizer.voices.refinement(voice), voice=_named(voice.id)
        )


class RemoteCodec:
    def __init__(self, replicas: Application) -> None:
        self._replicas = replicas

    def encode(self, files: Sequence[bytes], abandoned: Abandoned = never) -> list[Codes]:
        return self._replicas.ask(
            lambda there: there.synthesizer.codec.encode(files, there.abandoned), abandoned
        )

    def decode(self, clips: Sequence[Codes], abandoned: Abandoned = never) -> list[list[Samples]]:
        return self._replicas.ask(
            lambda there: there.synthesizer.codec.decode(clips, there.abandoned), abandoned
        )


class RemoteChats:
    def __init__(self, replicas: Application) -> None:
        self._replicas = replicas

    def reply(
        self, chat: Chat, *, abandoned: Abandoned = never, **options: Any
    ) -> Generator[tuple[int, Part | Ending]]:
        def reply(there: Context) -> Generator[tuple[int, Part | Ending]]:
            return there.synthesizer.chats.reply(chat, abandoned=there.abandoned, **options)

        yield from self._replicas.call(reply, abandoned).items()
