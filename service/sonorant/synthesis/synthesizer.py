"""The `SpeechService` that has its models in this process."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from threading import Thread
from typing import Any, Self

from sonorant.audio.clip import Clip, Samples
from sonorant.audio.encode import open_encoder
from sonorant.audio.shaping import Shaper
from sonorant.engines import catalogue
from sonorant.engines.interface import Chat, Codes, Engine, Part, Speak, SpeechEngine
from sonorant.errors import InvalidInput, SonorantError, Unavailable
from sonorant.scheduling.caller import BACKGROUND, FOREGROUND, Caller
from sonorant.scheduling.memory import MemoryBudget
from sonorant.scheduling.observer import Observer
from sonorant.scheduling.queue import JobQueue
from sonorant.scheduling.worker import Worker, load_or_explain
from sonorant.settings import Settings
from sonorant.synthesis.cast import Cast
from sonorant.synthesis.dry_run import PronouncedSegment, dry_run
from sonorant.synthesis.protocol import UNHEALTHY, Ending, Health, SpeechService, Transcription
from sonorant.synthesis.recogniser import Recogniser
from sonorant.synthesis.request import SEEDS, SpeechRequest
from sonorant.synthesis.speech import Speech, check_seconds, least_seconds
from sonorant.synthesis.tokens import (
    check_chat,
    check_count,
    check_frames,
    decode_codes,
    encode_files,
    sample_replies,
)
from sonorant.synthesis.turns import Pace
from sonorant.synthesis.uploads import clip_to_transcribe
from sonorant.synthesis.utterance import TextBuffer, Utterance, segmenter_for
from sonorant.synthesis.watchdog import Watchdog, speak_with_any_seed
from sonorant.text.lexicon import Lexicon
from sonorant.text.segmenter import Segmenter
from sonorant.voices.library import VoiceLibrary
from sonorant.voices.references import ReferenceReader
from sonorant.voices.resolver import Refined, VoiceResolver
from sonorant.voices.store import VoiceStore

WARM_UP_TEXT = "The server is warming up. In about 2 seconds, it will be ready to speak."
SECONDS_TO_STOP = 5.0


class Synthesizer(SpeechService):
    """Owns the queue, its worker and the voices. Nothing loads until it is started."""

    def __init__(
        self,
        model: catalogue.Model,
        load_engine: Callable[[], SpeechEngine[Any]],
        load_recogniser: Callable[[], Engine[Any]],
        settings: Settings,
        observer: Observer | None = None,
    ) -> None:
        self.model = model
        self.settings = settings
        self._observer = observer or Observer()
        self._lexicon = Lexicon.load(settings.lexicon) if settings.lexicon else None
        self.memory = MemoryBudget(settings, model)
        self._queue = JobQueue(
            settings.max_queue, settings.live_max_sockets, settings.max_wait, self.memory.max_jobs
        )
        self._watchdog = Watchdog(self._queue.suspicion)
        self._worker = Worker(self._queue, load_engine)
        self._recogniser = Recogniser(self._queue, load_recogniser)
        self._store = VoiceStore(settings.voices)
        self._reader = ReferenceReader(
            model, settings, self._lexicon, self._recogniser.transcribe, self.memory
        )
        self._library = VoiceLibrary(
            model, self._queue, self._store, self._reader, self._ready, settings.max_voices
        )
        self._warm: Future[VoiceResolver] = Future()
        self._closed = False

    @classmethod
    def from_settings(cls, settings: Settings, observer: Observer | None = None) -> Self:
        model = catalogue.find_model(settings.model)
        model.check_options(settings.precision, settings.quantize)
        options = settings.device, settings.precision, settings.compile, settings.quantize
        load_engine = partial(model.load, *options, settings.threads)
        asr_options = settings.asr_model, settings.device, settings.compile
        load_recogniser = partial(catalogue.load_recogniser, *asr_options)
        return cls(model, load_engine, load_recogniser, settings, observer)

    @property
    def voices(self) -> VoiceLibrary:
        return self._library

    @property
    def queue_depth(self) -> int:
        return self._queue.load().depth

    def start(self, *, background_work: bool = True) -> None:
        """Background work, which is for servers, prepares voices and resumes refinement."""
        self._worker.thread.start()
        Thread(target=self._start_up, args=[background_work], daemon=True).start()

    def wait_until_ready(self) -> None:
        self._warm.result()

    def health(self) -> Health:
        if self._closed:
            return "stopping"
        if not self._warm.done():
            return "warming_up"
        if self._warm.exception() or not self._worker.thread.is_alive() or self._watchdog.failing:
            return "failed"
        return "stuck" if self._worker.seconds_in_step > self.settings.stuck_timeout else "ok"

    def close(self) -> None:
        """Fail whatever is still running, and wait a little for the step in hand."""
        self._closed = True
        self._watchdog.close()
        self._library.close()
        self._queue.close()
        if self._worker.engine.done():
            self._worker.thread.join(SECONDS_TO_STOP)

    def check_text(self, request: SpeechRequest, text: str) -> TextBuffer:
        """Raise what `speak` would raise about a whole text. This needs no model."""
        buffer = TextBuffer(self._segmenter(request), self.settings.max_text_length)
        buffer.feed(text)
        buffer.end()
        if not buffer.has_segment():
            raise InvalidInput("the text has nothing to say")
        check_seconds(least_seconds(text, request.speed), self.settings.max_output_seconds)
        return buffer

    def speak(self, request: SpeechRequest, text: str, *, caller: Caller = FOREGROUND) -> Speech:
        return self._submit(self._ready(), request, self.check_text(request, text), caller)

    def open(self, request: SpeechRequest, *, caller: Caller = FOREGROUND) -> Speech:
        resolver = self._ready()
        limits = self.settings.max_text_length, self.settings.live_max_pending_text
        text = TextBuffer(self._segmenter(request), *limits)
        return self._submit(resolver, request, text, caller)

    def read(
        self, request: SpeechRequest, text: str, *, caller: Caller = FOREGROUND
    ) -> list[PronouncedSegment]:
        resolver = self._ready()
        buffer = self.check_text(request, text)
        with self._queue.admit():
            # Only a named voice can change a reading, by its accent, so no upload is decoded.
            voices = {
                tag: resolver.resolve(tag or request.voice_id, (), caller, request.stand_ins)
                for tag in (None, *buffer.voices)
            }
            return dry_run(self._queue, resolver.engine, voices, buffer, caller)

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
        self._ready()
        limit = self.settings.max_transcription_seconds
        with (
            self._queue.admit(),
            clip_to_transcribe(audio, limit, self.memory, caller) as (clip, seconds),
        ):
            options = language, prompt, word_times, translate
            return Transcription(self._recogniser.transcribe(clip, caller, *options), seconds)

    def encode(self, files: Sequence[bytes], *, caller: Caller = FOREGROUND) -> list[Codes]:
        self.model.require("codec", "turn audio into codes")
        check_count(len(files))
        return encode_files(self._queue, self._ready().engine, files, caller, self.memory)

    def decode(self, clips: Sequence[Codes], *, caller: Caller = FOREGROUND) -> list[list[Samples]]:
        self.model.require("codec", "turn codes into audio")
        check_count(len(clips))
        check_frames(clips)
        return decode_codes(self._queue, self._ready().engine, clips, caller)

    def chat(
        self, chat: Chat, samples: int, early_stop_threshold: float, *, caller: Caller = FOREGROUND
    ) -> Generator[tuple[int, Part | Ending]]:
        self.model.require("chat", "chat")
        check_chat(chat, samples, self.settings.max_text_length)
        engine = self._ready().engine
        return sample_replies(self._queue, engine, chat, samples, early_stop_threshold, caller)

    def _ready(self) -> VoiceResolver:
        """The resolver, which holds the engine. This refuses a request unless health is "ok"."""
        if (state := self.health()) != "ok":
            cause = self._warm.exception() if state == "failed" else None
            raise Unavailable(str(cause or UNHEALTHY[state]))
        return self._warm.result()

    def _segmenter(self, request: SpeechRequest) -> Segmenter:
        model = self.model
        if (longest := request.longest_segment) and "chunk length" in model.capabilities:
            sizes = model.segment_sizes
            sizes = replace(sizes, first=min(sizes.first, longest), longest=longest)
            model = replace(model, segment_sizes=sizes)
        return segmenter_for(
            model, request.language, normalize=request.normalize, lexicon=self._lexicon
        )

    def _submit(
        self, resolver: VoiceResolver, request: SpeechRequest, text: TextBuffer, caller: Caller
    ) -> Speech:
        # The warm-up and the watchdog's probe must pass whatever the operator's limit is.
        max_seconds = 0 if caller is BACKGROUND else self.settings.max_output_seconds
        pace = Pace(request.speed, self.model.speed_range)
        speed, tempo = pace.at(1.0)
        seed = None if request.seed is None else request.seed % SEEDS
        live, level = not text.ended, not self.model.levels_voices
        designed = "voice design" in self.model.capabilities and request.describes_voice
        with self._queue.admit(live=live) as slot:
            # The encoder comes first, so that a bad format is refused before a voice is prepared.
            encoder = open_encoder(request.format, request.sample_rate, request.bitrate)
            rates = resolver.engine.sample_rate, encoder.sample_rate
            shaper = Shaper(*rates, tempo=tempo, volume_db=request.volume_db, level=level)
            voice, not_refined = _voice_for(request, resolver, caller, designed)
            spec = Speak(voice, seed, speed, request.sampling, request.instructions, live)
            utterance = Utterance(resolver.engine, spec, text, pace)
            utterance.streamed = request.streamed
            cast = Cast(
                resolver, request, utterance, caller, has_voice=request.has_voice or designed
            )
            cast.prepare_all()
            handle = self._queue.submit([utterance], caller, slot)
        speech = Speech(request, utterance, handle, shaper, encoder, max_seconds, not_refined, cast)
        if not request.voice_id:
            speech.warnings = self._reader.warnings(request.references)
        return speech

    def _start_up(self, background_work: bool) -> None:
        try:
            resolver = load_or_explain(self._warm_up, "the model")
        except SonorantError as error:
            self._queue.close()
            self._warm.set_exception(error)
            return
        self._queue.observer = self._observer  # only now, so that the warm-up is not counted
        self._observer.queue_opened(self._queue.load)
        self._warm.set_result(resolver)
        if background_work:
            self._library.start_background_work(resolver)
        self._watchdog.watch(partial(self._say_warm_up_text, resolver))

    def _warm_up(self) -> VoiceResolver:
        """Speak through the whole pipeline, so that the first request finds nothing cold."""
        engine, fallback = self._worker.engine.result(), self.settings.fallback_voice
        self.memory.limit_caches_of(engine)
        resolver = VoiceResolver(
            engine, self.model.name, self._queue, self._store, self._reader, fallback
        )
        speak_with_any_seed(partial(self._say_warm_up_text, resolver))
        return resolver

    def _say_warm_up_text(self, resolver: VoiceResolver, seed: int) -> None:
        request = SpeechRequest(seed=seed)
        text = TextBuffer(self._segmenter(request))
        text.feed(WARM_UP_TEXT)
        text.end()
        self._submit(resolver, request, text, BACKGROUND).whole()


def _voice_for(
    request: SpeechRequest, resolver: VoiceResolver, caller: Caller, designed: bool
) -> Refined:
    if designed and not request.refine:
        return Refined(resolver.undecided(caller))
    asked = request.voice_id, request.references, caller, request.stand_ins
    if request.refine:
        return resolver.resolve_refined(*asked)
    return Refined(resolver.resolve(*asked))
