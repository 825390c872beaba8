"""The request thread's side of speech: choosing its voices, and turning its samples into bytes."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from threading import Event

from sonorant.audio.clip import Samples
from sonorant.audio.encode import open_encoder
from sonorant.audio.shaping import Shaper
from sonorant.engines.catalogue import Model
from sonorant.engines.interface import Audio, Done, Speak, VoiceData, WordMark
from sonorant.errors import TooLarge
from sonorant.models.registry import Registry
from sonorant.scheduling.caller import BACKGROUND, Caller, Priority
from sonorant.scheduling.queue import Handle, JobQueue
from sonorant.synthesis.casting import Casting
from sonorant.synthesis.request import SEEDS, SpeechRequest
from sonorant.synthesis.stream import SpeechStream
from sonorant.synthesis.text_buffer import TextBuffer
from sonorant.synthesis.turns import NewTurn, Pace
from sonorant.synthesis.utterance import Utterance, is_short
from sonorant.text.source import measure

logger = logging.getLogger(__name__)

_LETTERS_A_SECOND = 20
"""Faster than any voice speaks, so that a text refused by this estimate would not have fitted."""


class Speech(SpeechStream):
    """Stretches, resamples and encodes an utterance as it is read, so the workers need not."""

    _utterance: Utterance
    _shaper: Shaper

    def __init__(
        self,
        request: SpeechRequest,
        text: TextBuffer,
        caller: Caller,
        models: Registry,
        queue: JobQueue,
        casting: Casting,
        max_seconds: float,
    ) -> None:
        # The encoder comes first, so that a bad format is refused before a voice is prepared.
        self._encoder = open_encoder(request.format, request.sample_rate, request.bitrate)
        super().__init__(request.format, self._encoder.sample_rate)
        self._request = request
        self._text = text
        self._is_live = not text.ended
        self._closed = closed = Event()  # A lambda on `self` would keep its audio in a cycle.
        self._caller = replace(caller, gone=lambda: closed.is_set() or caller.gone())
        self._models = models
        self._queue = queue
        self._casting = casting
        self._handle: Handle | None = None
        # The warm-up and the watchdog's probe must pass whatever the operator's limit is.
        self._max_seconds = 0 if caller is BACKGROUND else max_seconds

    def start(self) -> None:
        if self._handle:
            return
        request, text, caller = self._request, self._text, self._caller
        if len(text.models) > 1 or not request.has_voice:
            caller.wait(text.wait_for_opening)
        model = text.models[0]
        self.warn(*ignored_fields(request, model))
        brief = is_short(text.size_left / request.speed)
        if_whole = Priority.BRIEF if brief else Priority.BULK
        priority = Priority.STREAM if request.streamed else if_whole
        # A short stream takes a brief place in the queue, and a wait for refinement a slow one.
        place = Priority.BACKGROUND if request.refine else Priority.BRIEF if brief else priority
        with self._queue.admit(place, caller) as slot:
            language = None if request.has_voice else text.opening_language(whole=not self._is_live)
            own = self._casting.own(model, request.references, language or "", caller)
            self.refinement = own.refinement
            # A whole text's voices are all prepared now, so that none can fail or stall it.
            first = next(text.peek(), None) if text.voices else None
            voices = {request.voice_id: own.data} if request.voice_id else {}
            voices |= {name: self._tagged_voice(name) for name in text.voices if name not in voices}
            engine = self._models.engine(model, caller)
            seed = None if request.seed is None else request.seed % SEEDS
            pace = Pace(request.speed, model.speed_range)
            speed, tempo = pace.at(1.0)
            spec = Speak(
                own.data, seed, speed, request.sampling, request.instructions, self._is_live
            )
            self._utterance = Utterance(engine, spec, priority, text, pace, model.job_bytes)
            self._utterance.open_in(first.voice if first else None, voices)
            rates, level = (engine.sample_rate, self.sample_rate), not model.levels_voices
            self._shaper = Shaper(*rates, tempo=tempo, volume_db=request.volume_db, level=level)
            self._handle = self._queue.submit([self._utterance], caller, slot)
        self._wake()  # for text that came as the task was submitted
        self.warn(*own.warnings, *text.warnings)
        # A live utterance may stay open for a whole conversation, and now needs only its voice.
        self._request = replace(request, references=())

    def chunks(self) -> Iterator[bytes]:
        self.start()
        assert self._handle
        try:
            for _, event in self._handle.events():
                self.warn(*self._text.warnings if self._is_live else ())
                match event:
                    case Audio(samples) if chunk := self._encode(self._shaper.push(samples)):
                        yield chunk
                    case WordMark():
                        self.marks.append(event)
                    case NewTurn(voice=name, tempo=tempo):
                        if chunk := self._encode(self._shaper.restart(tempo)):
                            yield chunk
                        if name and name not in self._utterance.voices:
                            self._utterance.voices[name] = self._tagged_voice(name)
                            self._wake()
                    case Done(usage=usage):
                        self.usage = usage
        finally:
            self.close()
            if count := self._text.strays:
                message = "Stray words, transliterated or skipped: %d"
                logger.info(message, count, extra={"fields": {"stray_words": count}})
        if tail := self._encode(self._shaper.finish()) + self._encoder.finish():
            yield tail

    def feed(self, text: str) -> None:
        self._text.feed(text)
        self._wake()

    def flush(self, *, final: bool = False) -> None:
        self._text.flush(final=final)
        self._wake()

    def close(self) -> None:
        self._closed.set()
        if self._handle:
            self._handle.close()

    def _tagged_voice(self, name: str) -> VoiceData:
        voice = self._casting.tagged(self._text.models[0], name, self._caller)
        self.warn(*voice.warnings)
        return voice.data

    def _wake(self) -> None:
        if self._handle:
            self._handle.wake()

    def _encode(self, samples: Samples) -> bytes:
        self.frames += len(samples)
        check_seconds(self.seconds, self._max_seconds)
        return self._encoder.push(samples)


def ignored_fields(request: SpeechRequest, model: Model) -> Iterator[str]:
    if request.instructions.strip() and "instructions" not in model.capabilities:
        yield f"{model.name} does not follow instructions"
    if request.pitch and "pitch" not in model.follows:
        yield f"{model.name} cannot change its pitch"
    if request.voice_id and request.references:
        yield "the references are not used, since a voice is named"


def least_seconds(text: str, speed: float) -> float:
    """A lower bound on how long the text takes to say, for refusing a long one at once."""
    letters, pauses, highest_rate = measure(text)
    speed *= highest_rate
    # A higher speed may shorten the pauses too, but a lower one need not lengthen them.
    return letters / _LETTERS_A_SECOND / speed + pauses / max(1.0, speed)


def check_seconds(seconds: float, limit: float) -> None:
    """A limit of 0 is none."""
    if 0 < limit < seconds:
        raise TooLarge(
            f"the speech is longer than the limit of {limit:g} s: "
            "send less text, or ask for a higher speed or shorter pauses"
        )
