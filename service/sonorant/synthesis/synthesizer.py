"""The one way in to speech, for every API family and the command line."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from threading import Thread
from typing import Any, Literal

from sonorant.audio.clip import Clip
from sonorant.audio.decode import decode
from sonorant.engines.catalogue import Model
from sonorant.engines.interface import Engine, Speak, SpeechEngine, Transcript
from sonorant.errors import InvalidInput, SonorantError, TooLarge, Unavailable
from sonorant.synthesis.chat import Chats
from sonorant.synthesis.coding import Codec
from sonorant.synthesis.length import check_seconds, least_seconds
from sonorant.synthesis.library import VoiceLibrary
from sonorant.synthesis.narration import Narration
from sonorant.synthesis.options import Options
from sonorant.synthesis.queue import STOPPING, JobQueue, never
from sonorant.synthesis.recogniser import Recogniser
from sonorant.synthesis.references import ReferenceReader
from sonorant.synthesis.request import SEEDS, SpeechRequest
from sonorant.synthesis.resolver import VoiceResolver
from sonorant.synthesis.script import Script
from sonorant.synthesis.speech import Output, Speech
from sonorant.synthesis.worker import Worker, load_or_explain
from sonorant.text.segmenter import Segmenter
from sonorant.voices.store import VoiceStore

Health = Literal["warming_up", "ok", "failed", "stuck", "stopping"]

WARM_UP_TEXT = "The server is warming up. In about 2 seconds, it will be ready to speak."
SECONDS_TO_STOP = 5.0


@dataclass(frozen=True)
class Transcription:
    transcript: Transcript
    seconds: float


class Synthesizer:
    """Safe to use from any thread. `abandoned` is asked about every 50 ms, and cancels the call."""

    def __init__(
        self,
        model: Model,
        load_engine: Callable[[], SpeechEngine[Any]],
        load_recogniser: Callable[[], Engine[Any]],
        options: Options,
    ) -> None:
        self.model = model
        self.options = options
        self._queue = JobQueue(options.queue_size, options.max_live_streams)
        self._worker = Worker(self._queue, load_engine)
        self._recogniser = Recogniser(self._queue, load_recogniser)
        self._store = VoiceStore(options.voices)
        self._reader = ReferenceReader(model, self._recogniser, options)
        self._warm: Future[VoiceResolver] = Future()
        self._closed = False
        self.voices = VoiceLibrary(
            model, self._queue, self._store, self._reader, self._ready, options.max_voices
        )
        self.codec = Codec(model, self._queue, self._engine)
        self.chats = Chats(model, self._queue, self._engine, options.max_text_length)

    def start(self, *, background_work: bool = True) -> None:
        """Begin loading. Background work, for servers, prepares voices and resumes refinement."""
        self._worker.thread.start()
        Thread(target=self._start_up, args=[background_work], daemon=True).start()

    def wait_until_ready(self) -> None:
        """Raises what went wrong if the model does not load or speak."""
        self._warm.result()

    def health(self) -> Health:
        if self._closed:
            return "stopping"
        if not self._warm.done():
            return "warming_up"
        if self._warm.exception() or not self._worker.thread.is_alive():
            return "failed"
        return "stuck" if self._worker.seconds_in_turn > self.options.stuck_seconds else "ok"

    @property
    def queue_depth(self) -> int:
        return self._queue.depth

    def close(self) -> None:
        """Fail whatever is still running, and wait a little for the step in hand."""
        self._closed = True
        self.voices.close()
        self._queue.close()
        if self._worker.engine.done():
            self._worker.thread.join(SECONDS_TO_STOP)

    def speak(
        self, request: SpeechRequest, text: str, *, abandoned: Callable[[], bool] = never
    ) -> Speech:
        """Queue a whole text. This returns once the voice is prepared."""
        resolver = self._ready()
        script = Script(self._segmenter(request), max_length=self.options.max_text_length)
        script.feed(text)
        script.end()
        if not script.has_segment():
            raise InvalidInput("the text has nothing to say")
        check_seconds(least_seconds(text, request.speed), self.options.max_output_seconds)
        return self._queue_up(resolver, request, script, abandoned)

    def open(self, request: SpeechRequest, *, abandoned: Callable[[], bool] = never) -> Speech:
        """Begin speech whose text comes later, through `feed`, `flush` and `end`."""
        resolver = self._ready()
        script = Script(
            self._segmenter(request),
            max_length=self.options.max_text_length,
            max_pending=self.options.max_pending_text,
        )
        return self._queue_up(resolver, request, script, abandoned)

    def transcribe(
        self,
        audio: bytes | Clip,
        language: str | None = None,
        *,
        abandoned: Callable[[], bool] = never,
    ) -> Transcription:
        self._ready()
        limit = self.options.max_transcription_seconds
        with self._queue.admit():
            clip = audio if isinstance(audio, Clip) else decode(audio, max_seconds=limit)
            if clip.seconds > limit:
                raise TooLarge(f"the audio is longer than the limit of {limit:g} s")
            transcript = self._recogniser.transcribe(clip, language, abandoned=abandoned)
        return Transcription(transcript, clip.seconds)

    def _ready(self) -> VoiceResolver:
        match self.health():
            case "warming_up":
                raise Unavailable("the model is warming up")
            case "failed":
                raise Unavailable(str(self._warm.exception() or "the worker has died"))
            case "stuck":
                raise Unavailable("the model has been on one step for too long")
            case "stopping":
                raise Unavailable(STOPPING)
        return self._warm.result()

    def _engine(self) -> SpeechEngine[Any]:
        return self._ready().engine

    def _segmenter(self, request: SpeechRequest) -> Segmenter:
        return Segmenter(
            self.model.segment_sizes,
            self.model.languages,
            language=request.language,
            normalize=request.normalize,
            lexicon=self.options.lexicon,
        )

    def _queue_up(
        self,
        resolver: VoiceResolver,
        request: SpeechRequest,
        script: Script,
        abandoned: Callable[[], bool],
    ) -> Speech:
        # The warm-up must pass whatever the operator's limit is.
        max_seconds = self.options.max_output_seconds if self._warm.done() else 0
        engine = resolver.engine
        slowest, fastest = self.model.speed_range
        speed = min(max(request.speed, slowest), fastest)
        seed = None if request.seed is None else request.seed % SEEDS
        live = not script.ended
        with self._queue.admit(live=live) as slot:
            output = Output(request, engine.sample_rate, request.speed / speed, max_seconds)
            voice = resolver.resolve(request, abandoned)
            spec = Speak(voice, seed, speed, request.sampling, request.instructions, live)
            narration = Narration(script, engine.sample_rate, speed)
            task = self._queue.submit_speech(engine, spec, narration, slot)
        return Speech(self._queue, task, script, output, abandoned)

    def _start_up(self, background_work: bool) -> None:
        try:
            resolver = load_or_explain(self._warm_up, "the model")
        except SonorantError as error:
            self._queue.close()
            self._warm.set_exception(error)
            return
        self._queue.observer = self.options.observer  # the warm-up is nobody's request
        self.options.observer.queue_opened(lambda: self.queue_depth)
        self._warm.set_result(resolver)
        if background_work:
            self.voices.start_background_work(resolver)

    def _warm_up(self) -> VoiceResolver:
        """Speak through the whole pipeline, so that the first request finds nothing cold."""
        engine = self._worker.engine.result()
        resolver = VoiceResolver(
            engine, self.model.name, self._queue, self._store, self._reader, self.options
        )
        request = SpeechRequest()
        script = Script(self._segmenter(request), max_length=0)
        script.feed(WARM_UP_TEXT)
        script.end()
        self._queue_up(resolver, request, script, never).whole()
        return resolver
