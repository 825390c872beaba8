"""The `SpeechService` whose models are in replicas."""

import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial

import ray

from sonorant.audio.clip import Clip, Samples
from sonorant.audio.encode import AudioFormat
from sonorant.engines.interface import Chat, Codes, NamedVoice, Part
from sonorant.errors import Unavailable
from sonorant.scheduling.caller import FOREGROUND, Caller
from sonorant.server.cluster.application import Application, Call, Scaling
from sonorant.server.cluster.replica import Invocation, SpeechUpdate
from sonorant.settings import Settings
from sonorant.synthesis.dry_run import PronouncedSegment
from sonorant.synthesis.protocol import (
    Ending,
    SpeechService,
    SpeechStream,
    Transcription,
    VoiceService,
)
from sonorant.synthesis.request import SpeechRequest
from sonorant.synthesis.synthesizer import Synthesizer
from sonorant.voices.ids import canonical
from sonorant.voices.library import Refinement
from sonorant.voices.references import content_key
from sonorant.voices.store import Details, Recording, StoredVoice


def connect(
    settings: Settings,
    scaling: Scaling,
    build: Callable[[Settings], SpeechService] = Synthesizer.from_settings,
) -> SpeechService:
    """Join the running Ray cluster. Call it before `serve`, whose signal handlers replace Ray's."""
    # Replicas have their own working folder, and no use for the keys.
    lexicon = settings.lexicon and settings.lexicon.absolute()
    changes = {
        "api_key": (),
        "keys": None,
        "voices": settings.voices.absolute(),
        "lexicon": lexicon,
    }
    settings = settings.model_copy(update=changes)
    local = build(settings)
    try:
        ray.init("auto", logging_level=logging.ERROR)
    except ConnectionError:
        raise Unavailable(
            "no Ray cluster was found: run `ray start` on this machine, or check RAY_ADDRESS"
        ) from None
    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    return RemoteService(Application(partial(build, settings), settings, scaling), local)


class RemoteService:
    """`local` is never started: it knows the model and reads the shared voices folder."""

    def __init__(self, replicas: Application, local: SpeechService) -> None:
        self._replicas = replicas
        self.model, self.memory = local.model, local.memory
        self.voices = RemoteVoices(replicas, local.voices)
        self.start, self.wait_until_ready = replicas.start, replicas.wait_until_ready
        self.health, self.close = replicas.health, replicas.close

    def speak(
        self, request: SpeechRequest, text: str, *, caller: Caller = FOREGROUND
    ) -> SpeechStream:
        invocation = Invocation.of(SpeechService.speak, request, text, caller=caller)
        return self._speech(invocation, request, caller)

    def open(self, request: SpeechRequest, *, caller: Caller = FOREGROUND) -> SpeechStream:
        invocation = Invocation.of(SpeechService.open, request, caller=caller)
        return self._speech(invocation, request, caller)

    def read(
        self, request: SpeechRequest, text: str, *, caller: Caller = FOREGROUND
    ) -> list[PronouncedSegment]:
        key = self._voice_key(request)
        return self._replicas.ask(key, SpeechService.read, request, text, caller=caller)

    def transcribe(
        self,
        audio: bytes | Clip,
        language: str | None = None,
        prompt: str | None = None,
        *,
        word_times: bool = False,
        translate: bool = False,
        caller: Caller = FOREGROUND,
    ) -> Transcription:
        return self._replicas.ask(
            b"",
            SpeechService.transcribe,
            audio,
            language,
            prompt,
            word_times=word_times,
            translate=translate,
            caller=caller,
        )

    def encode(self, files: Sequence[bytes], *, caller: Caller = FOREGROUND) -> list[Codes]:
        return self._replicas.ask(b"", SpeechService.encode, files, caller=caller)

    def decode(self, clips: Sequence[Codes], *, caller: Caller = FOREGROUND) -> list[list[Samples]]:
        return self._replicas.ask(b"", SpeechService.decode, clips, caller=caller)

    def chat(
        self, chat: Chat, samples: int, early_stop_threshold: float, *, caller: Caller = FOREGROUND
    ) -> Generator[tuple[int, Part | Ending]]:
        invocation = Invocation.of(
            SpeechService.chat, chat, samples, early_stop_threshold, caller=caller
        )
        yield from self._replicas.call(b"", invocation, caller).items()

    def _speech(
        self, invocation: Invocation, request: SpeechRequest, caller: Caller
    ) -> SpeechStream:
        call = self._replicas.call(self._voice_key(request), invocation, caller)
        return RemoteSpeech(call, request.format)

    def _voice_key(self, request: SpeechRequest) -> bytes:
        """Empty for the voices that every replica has, so that load alone decides."""
        if not request.voice_id:
            return content_key(request.references) if request.references else b""
        built_in = any(voice.name == request.voice_id for voice in self.voices.built_in())
        return b"" if built_in else _key(request.voice_id)


class RemoteVoices:
    """Whatever needs a model, or leads to work on one, goes to the replica that has the voice."""

    def __init__(self, replicas: Application, local: VoiceService) -> None:
        self._ask = replicas.ask
        self._local = local
        self._built_in: Sequence[NamedVoice] | None = None
        self.stored, self.get = local.stored, local.get
        self.update, self.delete = local.update, local.delete

    def built_in(self) -> Sequence[NamedVoice]:
        if self._built_in is None:
            self._built_in = self._ask(b"", VoiceService.built_in)
        return self._built_in

    def stock(self) -> Sequence[NamedVoice]:
        return self._ask(b"", VoiceService.stock)

    def add(
        self,
        voice_id: str,
        recordings: Sequence[Recording],
        details: Details | None = None,
        *,
        refine: bool = False,
        caller: Caller = FOREGROUND,
    ) -> StoredVoice:
        key, add = _key(voice_id), VoiceService.add
        return self._ask(key, add, voice_id, recordings, details, refine=refine, caller=caller)

    def rename(self, old: str, new: str) -> Sequence[str]:
        return self._ask(_key(new), VoiceService.rename, old, new)

    def refine(self, voice_id: str) -> StoredVoice:
        return self._ask(_key(voice_id), VoiceService.refine, voice_id)

    def refinement(self, voice: StoredVoice) -> Refinement:
        if not voice.wants_refinement:
            return self._local.refinement(voice)
        return self._ask(_key(voice.id), VoiceService.refinement, voice)


class RemoteSpeech(SpeechStream):
    """A mirror of the stream that a replica makes and encodes."""

    def __init__(self, call: Call, format: AudioFormat) -> None:
        self._call = call
        self._updates = call.items()
        self.format = format
        self.marks = []
        self._apply(next(self._updates))

    def chunks(self) -> Iterator[bytes]:
        with closing(self):
            yield from filter(None, map(self._apply, self._updates))

    def feed(self, text: str) -> None:
        self._call.invoke(Invocation.of(SpeechStream.feed, text))

    def flush(self) -> None:
        self._call.invoke(Invocation.of(SpeechStream.flush))

    def end(self) -> None:
        self._call.invoke(Invocation.of(SpeechStream.end))

    def close(self) -> None:
        self._call.close()

    def _apply(self, update: SpeechUpdate) -> bytes:
        self.marks += update.new_marks
        self.sample_rate, self.frames = update.sample_rate, update.frames
        self.progress, self.usage = update.progress, update.usage
        self.not_refined, self.warnings = update.not_refined, update.warnings
        return update.chunk


def _key(voice_id: str) -> bytes:
    return canonical(voice_id).encode(errors="surrogatepass")
