"""All that the routes may ask of the models."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from functools import cache, partial
from threading import Thread
from types import MappingProxyType
from typing import Any, Literal, Self

from sonorant.audio.clip import Clip, Samples
from sonorant.engines.catalogue import Capability, Model
from sonorant.engines.interface import Chat, Codes, Part, Prepare
from sonorant.errors import InvalidInput, Unavailable, UnknownVoice
from sonorant.models import choice
from sonorant.models.loading import load_model
from sonorant.models.registry import Loader, Registry
from sonorant.scheduling.caller import BACKGROUND, FOREGROUND, Caller, Priority
from sonorant.scheduling.memory import MemoryBudget
from sonorant.scheduling.observer import Observer
from sonorant.scheduling.queue import STOPPING, JobQueue
from sonorant.settings import Settings
from sonorant.synthesis import tokens
from sonorant.synthesis.casting import Casting
from sonorant.synthesis.dry_run import DryRun, PronouncedSegment
from sonorant.synthesis.recogniser import PLAIN, Recogniser, Transcription, TranscriptionOptions
from sonorant.synthesis.request import SpeechRequest
from sonorant.synthesis.speech import Speech, check_seconds, ignored_fields, least_seconds
from sonorant.synthesis.stream import SpeechStream
from sonorant.synthesis.text_buffer import TextBuffer, segmenter_for
from sonorant.synthesis.utterance import is_short
from sonorant.synthesis.watchdog import Watchdog, speak_with_any_seed
from sonorant.text.lexicon import Lexicon
from sonorant.text.segmenter import Segmenter
from sonorant.voices.library import VoiceLibrary
from sonorant.voices.references import ReferenceReader
from sonorant.voices.resolver import VoiceResolver
from sonorant.voices.store import VoiceStore
from sonorant.watched import Watched

Health = Literal["warming_up", "ok", "failed", "stuck", "stopping"]

UNHEALTHY = MappingProxyType(
    {
        "warming_up": "the model is warming up",
        "failed": "the model did not load, fails every job, or a worker has died",
        "stuck": "the model has been on one step for too long",
        "stopping": STOPPING,
    }
)
"""What a client is told in each state but "ok"."""

WARM_UP_TEXT = "The server is warming up. In about 2 seconds, it will be ready to speak."
SECONDS_TO_STOP = 5.0
_READING_SPEED = 20
"""A reading is brief if speech at this speed would be."""


class Synthesizer:
    """Owns the queue, the models and the voices. Nothing loads until it is started.

    Any thread may use it. Work is cancelled when its `caller` has gone.
    """

    def __init__(
        self,
        models: Sequence[Model],
        load: Loader,
        settings: Settings,
        observer: Observer | None = None,
    ) -> None:
        self.models = models
        """The speech models that are served, the default first."""
        self.settings = settings
        self.memory = MemoryBudget(settings, models[0])
        self.queue = JobQueue(settings, self.memory.work)
        self._observer = observer or Observer()
        watched = settings.lexicon and Watched(settings.lexicon, Lexicon.load)
        self._lexicon: Callable[[], Lexicon | None] = watched.current if watched else lambda: None
        self._registry = Registry(models, load, self.queue, self.memory)
        self._recogniser = Recogniser(self._registry, self.queue, self.memory.work)
        reader = ReferenceReader(settings, self._segmenter, self._recogniser.hear, self.memory)
        store = VoiceStore(settings.voices)
        self._resolver = VoiceResolver(self._registry, self.queue, store, reader)
        self.voices = VoiceLibrary(models, self.queue, self._resolver)
        self._watchdog = Watchdog(self.queue.probe_requested)
        self._warm: Future[None] = Future()
        self._closed = False

    @classmethod
    def from_settings(cls, settings: Settings, observer: Observer | None = None) -> Self:
        return cls(
            choice.served_models(settings), partial(load_model, settings), settings, observer
        )

    def start(self, *, background_work: bool = True) -> None:
        """Begin loading the default model, and return at once."""
        Thread(target=self._start_up, args=[background_work], daemon=True).start()

    def start_without_loading(self) -> None:
        """For a program that may need no model, or only Whisper."""
        self.voices.start(background_work=False)
        self._warm.set_result(None)

    def wait_until_ready(self) -> None:
        """Raises what went wrong if the default model does not load or speak."""
        self._warm.result()

    def health(self) -> Health:
        """This never waits for inference."""
        if self._closed:
            return "stopping"
        if not self._warm.done():
            return "warming_up"
        if self._warm.exception() or self.queue.workers.has_died or self._watchdog.failing:
            return "failed"
        return "stuck" if self.queue.longest_step > self.settings.stuck_timeout else "ok"

    def close(self) -> None:
        """Fail whatever is still running, and wait a little for the steps in hand."""
        self._closed = True
        self._watchdog.close()
        self.voices.close()
        self.queue.close()
        self.queue.workers.join(SECONDS_TO_STOP)

    def speak(
        self, request: SpeechRequest, text: str, *, caller: Caller = FOREGROUND
    ) -> SpeechStream:
        """Queue a whole text. This returns once the voice is prepared."""
        self._check_health()
        casting = Casting(request, self._resolver)
        speech = self._speech(request, self._whole(request, casting, text), casting, caller)
        speech.start()
        return speech

    def open(self, request: SpeechRequest, *, caller: Caller = FOREGROUND) -> SpeechStream:
        """Speech whose text comes later, through `feed`, `flush` and `end`. This never waits."""
        self._check_health()
        limits = self.settings.max_text_length, self.settings.live_max_pending_text
        casting = Casting(request, self._resolver)
        return self._speech(request, self._buffer(request, casting, *limits), casting, caller)

    def read(
        self, request: SpeechRequest, text: str, *, caller: Caller = FOREGROUND
    ) -> tuple[list[PronouncedSegment], list[str]]:
        """What `speak` would say, and its warnings. No voice is prepared."""
        self._check_health()
        casting = Casting(request, self._resolver)
        buffer = self._whole(request, casting, text)
        model = buffer.models[0]
        warnings = [*ignored_fields(request, model), *buffer.warnings]
        names = casting.names(model)
        for name in filter(None, (request.voice_id, *buffer.voices)):
            try:
                names.find(name)
            except UnknownVoice as unknown:
                warnings.append(self._resolver.fall_back(names, unknown)[1])
        priority = Priority.BRIEF if is_short(buffer.size_left / _READING_SPEED) else Priority.BULK
        with self.queue.admit(priority, caller):
            # A model that reads text has nothing to add, and may be gigabytes.
            has_phonemes = "phonemes" in model.capabilities
            pronouncer = self._registry.engine(model, caller) if has_phonemes else None
            dry_run = DryRun(buffer, pronouncer, cache(partial(casting.language, model)))
            return self.queue.run(dry_run, Prepare(), priority, caller), warnings

    def transcribe(
        self,
        audio: bytes | Clip,
        options: TranscriptionOptions = PLAIN,
        *,
        caller: Caller = FOREGROUND,
    ) -> Transcription:
        self._check_health()
        limit = self.settings.max_transcription_seconds
        return self._recogniser.transcribe(audio, options, limit, caller)

    def encode(self, files: Sequence[bytes], *, caller: Caller = FOREGROUND) -> list[Codes]:
        """Each audio file as the tokens of the model's codec."""
        tokens.check_count(len(files))
        engine = self._engine_with("codec", caller)
        return tokens.encode_files(self.queue, engine, files, caller, self.memory.work)

    def decode(self, clips: Sequence[Codes], *, caller: Caller = FOREGROUND) -> list[list[Samples]]:
        """Each clip's blocks of audio, at the engine's sample rate."""
        tokens.check_count(len(clips))
        tokens.check_frames(clips)
        return tokens.decode_codes(self.queue, self._engine_with("codec", caller), clips, caller)

    def chat(
        self, chat: Chat, samples: int, early_stop_threshold: float, *, caller: Caller = FOREGROUND
    ) -> Generator[tuple[int, Part | tokens.Ending]]:
        """Each sample's parts and then its ending, with its index. Closing cancels the rest.

        Once the threshold's share of the samples has stopped, the others are cut short.
        """
        tokens.check_chat(chat, samples, self.settings.max_text_length)
        engine = self._engine_with("chat", caller)
        return tokens.sample_replies(
            self.queue, engine, chat, samples, early_stop_threshold, caller
        )

    def _check_health(self) -> None:
        if (state := self.health()) != "ok":
            cause = self._warm.exception() if state == "failed" else None
            raise Unavailable(str(cause or UNHEALTHY[state]))

    def _engine_with(self, capability: Capability, caller: Caller) -> Any:
        model = choice.able(self.models, [capability])[0]
        self._check_health()
        return self._registry.engine(model, caller)

    def _speech(
        self, request: SpeechRequest, text: TextBuffer, casting: Casting, caller: Caller
    ) -> Speech:
        limit = self.settings.max_output_seconds
        return Speech(request, text, caller, self._registry, self.queue, casting, limit)

    def _whole(self, request: SpeechRequest, casting: Casting, text: str) -> TextBuffer:
        buffer = self._buffer(request, casting, self.settings.max_text_length)
        buffer.feed(text)
        buffer.flush(final=True)
        if not buffer.has_segment():
            raise InvalidInput("the text has nothing to say")
        check_seconds(least_seconds(text, request.speed), self.settings.max_output_seconds)
        return buffer

    def _buffer(self, request: SpeechRequest, casting: Casting, *limits: int) -> TextBuffer:
        def segmenter(model: Model) -> Segmenter:
            return self._segmenter(
                model,
                request.longest_segment,
                language=request.language,
                normalize=request.normalize,
                language_of=cache(partial(casting.language, model)),
            )

        models = choice.candidates(self.models, request.model, request.needs, request.wants)
        return TextBuffer(casting.those_with_the_voice(models), segmenter, request.pitch, *limits)

    def _segmenter(self, model: Model, longest: int | None = None, **options: Any) -> Segmenter:
        return segmenter_for(model, longest, lexicon=self._lexicon(), **options)

    def _start_up(self, background_work: bool) -> None:
        """Speak through the whole pipeline, so that the first request finds nothing cold."""
        try:
            engine = self._registry.engine(self.models[0], BACKGROUND)
            speak_with_any_seed(self._say_warm_up_text)
        except Exception as error:
            self.queue.close()
            self._warm.set_exception(error)
            return
        self.queue.observer = self._observer
        self._observer.queue_opened(partial(self.queue.load, engine))
        self.voices.start(background_work=background_work)
        self._warm.set_result(None)
        self._watchdog.watch(self._say_warm_up_text)

    def _say_warm_up_text(self, seed: int) -> None:
        request = SpeechRequest(model=self.models[0].name, seed=seed)
        casting = Casting(request, self._resolver)
        text = self._buffer(request, casting)
        text.feed(WARM_UP_TEXT)
        text.flush(final=True)
        self._speech(request, text, casting, BACKGROUND).whole()
