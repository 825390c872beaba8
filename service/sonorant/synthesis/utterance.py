"""The worker's side of speech: feeding a job its text, and stopping it if it runs away."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from threading import Lock
from typing import Any, Literal

from sonorant.engines.catalogue import MODELS, Model
from sonorant.engines.interface import (
    Audio,
    Done,
    Event,
    Job,
    NeedsText,
    Progress,
    Skipped,
    Speak,
    SpeechEngine,
    Usage,
    VoiceData,
    WordMark,
)
from sonorant.errors import EngineFailure, InvalidInput, TooLarge
from sonorant.scheduling.task import Task
from sonorant.synthesis.turns import NewTurn, Pace, Timeline
from sonorant.text.characters import has_speech, spoken_size
from sonorant.text.lexicon import Lexicon
from sonorant.text.segment import Segment
from sonorant.text.segmenter import SHORT_SILENCE, Segmenter

SECONDS_PER_CHARACTER = 0.6
"""Twice what the slowest real text takes: Chinese, and letters spelt out."""
SPARE_SECONDS = 10.0
MAX_CARRIED_SECONDS = 120.0
"""Of unused allowance, so that a chapter does not save up hours for a runaway on its last page."""
MAX_SILENT_STEPS = 1000
SIZE_A_SECOND = 12.0
"""Slower than the voices speak (in `spoken_size`), so that an estimate of length is generous."""
OPEN_SECONDS = 30.0
"""The speech that a live stream is expected to be sent, beyond the text that it has."""
MAX_VOICES = 64
"""In the tags of one text. Each stays in memory until the text has been spoken."""
_CUT_SHORT = "the model stopped before the end of the text"


def check_length(characters: int, limit: int) -> None:
    if 0 < limit < characters:
        raise TooLarge(f"the text is too long: {characters} characters, and the limit is {limit}")


def segmenter_for(
    model: Model, language: str | None, *, normalize: bool, lexicon: Lexicon | None
) -> Segmenter:
    """A segmenter for one text, whose errors name the models that have a missing language."""
    languages = model.installed_languages
    others = {other.name: other.languages for other in MODELS if other.name != model.name}
    extras = {
        f"{model.name} (with pip install '.[{tag}]')": (tag,)
        for tag in model.languages
        if tag not in languages
    }
    return Segmenter(
        model.segment_sizes,
        languages,
        language=language,
        normalize=normalize,
        lexicon=lexicon,
        other_models=extras | others,
    )


class TextBuffer:
    """Text that request threads write, and that the worker takes a segment at a time.

    Limits are in characters, and 0 is no limit.
    """

    def __init__(self, segmenter: Segmenter, max_length: int = 0, max_pending: int = 0) -> None:
        self._segmenter = segmenter
        self._max_length = max_length
        self._max_pending = max_pending
        self._lock = Lock()
        self._length = 0
        self._size = 0
        self._taken = 0
        self._peeked: deque[Segment] = deque()
        self._ended = False
        self._has_letters = False
        self._is_exhausted = False
        self.strays = 0
        """How many words of the segments taken so far were transliterated or skipped."""

    @property
    def ended(self) -> bool:
        return self._ended

    @property
    def voices(self) -> list[str]:
        """The names in the `[voice:NAME]` tags so far."""
        with self._lock:
            return list(self._segmenter.voices)

    @property
    def fraction_taken(self) -> float:
        return min(1.0, self._taken / max(1, self._length))

    @property
    def size_left(self) -> float:
        """The `spoken_size` of the text that has not been taken, roughly."""
        return self._size * (1 - self.fraction_taken)

    def feed(self, text: str) -> None:
        with self._lock:
            self._check_room_for(len(text))
            self._segmenter.feed(text)
            self._length += len(text)
            self._size += spoken_size(text)
            self._has_letters = self._has_letters or has_speech(text)
            if len(self._segmenter.voices) > MAX_VOICES:
                raise TooLarge(f"a text may name at most {MAX_VOICES} voices")

    def flush(self) -> None:
        with self._lock:
            self._segmenter.flush()

    def end(self) -> None:
        with self._lock:
            self._segmenter.flush()
            self._ended = True

    def has_segment(self) -> bool:
        """Whether there are words or a pause to hear. After `end`, only a blank text has none."""
        for segment in self.peek():
            if segment.words or segment.pause:
                return True
            if self._ended and not self._has_letters:
                # Segmenting a long text of nothing but punctuation would take seconds.
                self._peeked[-1] = replace(segment, pause=SHORT_SILENCE)
                self._is_exhausted = True
                return True
        return False

    def peek(self) -> Iterator[Segment]:
        """The segments that can be cut now, which `take` still gives. Take none meanwhile."""
        for index in count():
            with self._lock:
                if index >= len(self._peeked):
                    if (segment := self._cut()) is None:
                        return
                    self._peeked.append(segment)
                segment = self._peeked[index]
            yield segment

    def take(self) -> Segment | Literal["wait", "end"]:
        """Segments are cut only when asked for, so live text that has piled up is cut well."""
        with self._lock:
            segment = self._peeked.popleft() if self._peeked else self._cut()
            if segment is None:
                return "end" if self._ended else "wait"
            if segment.words:
                last = segment.words[-1]
                self._taken = last.start + len(last.written)
            self.strays += len(segment.strays)
            return segment

    def segments(self) -> Iterator[Segment]:
        """Take each segment that is ready: after `end`, all that are left."""
        while isinstance(segment := self.take(), Segment):
            yield segment

    def _cut(self) -> Segment | None:
        return None if self._is_exhausted else self._segmenter.next_segment()

    def _check_room_for(self, characters: int) -> None:
        if self._ended:
            raise InvalidInput("text was sent after the end of the text")
        check_length(self._length + characters, self._max_length)
        if 0 < self._max_pending < self._segmenter.pending + characters:
            raise TooLarge(f"more than {self._max_pending} characters are waiting to be spoken")


class Utterance(Task):
    """The task of one speech request. It answers the job's `NeedsText` from a `TextBuffer`.

    A job has one voice and one speed. When a turn needs others, the job is told that its text has
    ended, and a new one takes its place, so a dialogue asks nothing of the engine.

    A language model may fail to stop, so each segment that is fed earns an allowance of audio,
    and a job that passes it, or steps on in silence, fails as a runaway.
    """

    audible = True
    spec: Speak

    def __init__(
        self, engine: SpeechEngine[Any], spec: Speak, text: TextBuffer, pace: Pace | None = None
    ) -> None:
        super().__init__(engine, spec, seeded=spec.seed is not None)
        self.text = text
        self.voices: dict[str | None, VoiceData] = {None: spec.voice}
        """By the name in a segment. Request threads add them, and a turn waits for its own."""
        self.waiting_for_text = spec.live
        self._sample_rate = engine.sample_rate
        self._pace = pace or Pace(spec.speed, (spec.speed, spec.speed))
        self._timeline = Timeline(tempo=self._pace.at(1.0)[1])
        self._voice: str | None = None
        self._rate = 1.0
        self._announcement: list[Event] = []
        self._held: Segment | None = None
        """The first segment of the next job."""
        self._usage = Usage()
        self._needs_text = False
        self._fed_to_the_end = False
        self._job_is_done = False
        self._seconds_allowed = SPARE_SECONDS
        self._silent_steps = 0
        self._segment_seconds = 0.0

    @property
    def seconds_left(self) -> float:
        """An estimate of the speech still to make. It takes no lock, as the queue holds its own."""
        untaken = self.text.size_left / SIZE_A_SECOND / self.spec.speed
        return self._segment_seconds + untaken + (0.0 if self.text.ended else OPEN_SECONDS)

    def open_in(self, voice: str | None) -> None:
        """Choose the first job's voice, from `voices`, before that job starts."""
        self._voice, self.spec = voice, replace(self.spec, voice=self.voices[voice])

    def before_step(self, job: Job) -> bool:
        if self._job_is_done:
            return self._start_next_job(job)
        if not self._needs_text:
            return True
        segment, self._held = self._held or self._take(), None
        if segment == "wait":
            return False
        if isinstance(segment, Segment) and self._change_turn(segment):
            self._held, segment = segment, "end"
        if isinstance(segment, Segment):
            job.feed(segment)
        else:
            self._fed_to_the_end = True
            job.feed(None)
        self._needs_text = False
        return True

    def after_step(self, events: list[Event]) -> tuple[list[Event], float]:
        samples = sum(len(event.samples) for event in events if isinstance(event, Audio))
        seconds = samples / self._sample_rate
        self._segment_seconds = max(0.0, self._segment_seconds - seconds)
        self._timeline.job_seconds += seconds
        if not isinstance(events, Skipped):
            self._check_runaway(seconds)
        announcement, self._announcement = self._announcement, []
        return [*announcement, *filter(None, map(self._for_the_caller, events))], seconds

    def _take(self) -> Segment | Literal["wait", "end"]:
        segment = self.text.take()
        if isinstance(segment, Segment):
            speed, _ = self._pace.at(segment.rate)
            self._extend_allowance(segment, speed)
            spoken = spoken_size(segment.text) / SIZE_A_SECOND / speed
            self._segment_seconds = spoken + (segment.pause or 0.0)
        return segment

    def _change_turn(self, segment: Segment) -> bool:
        """Take on the segment's voice and rate. True if that needs a new job."""
        is_pause = not (segment.words or segment.directions)
        if is_pause or (segment.voice, segment.rate) == (self._voice, self._rate):
            return False
        speed, tempo = self._pace.at(segment.rate)
        needs_job = segment.voice != self._voice or speed != self.spec.speed
        self._voice, self._rate = segment.voice, segment.rate
        self._timeline.change_tempo(tempo)
        self._announcement = [NewTurn(segment.voice, tempo)]
        return needs_job

    def _start_next_job(self, finished: Job) -> bool:
        if (voice := self.voices.get(self._voice)) is None:
            return False
        self.spec = replace(self.spec, voice=voice, speed=self._pace.at(self._rate)[0])
        self.job = self.engine.start(self.spec)
        finished.close()
        self._timeline.begin_job()
        self._job_is_done = self._fed_to_the_end = False
        return True

    def _for_the_caller(self, event: Event) -> Event | None:
        match event:
            case NeedsText():
                self._needs_text = True
                # Unless a segment is held, all that was taken has now been spoken.
                return None if self._held else Progress(self.text.fraction_taken)
            case WordMark():
                return self._timeline.place(event)
            case Done(reason, usage):
                self._check_ending(reason)
                self._usage += usage
                self._job_is_done = True
                return None if self._held else Done(reason, self._usage)
        return event

    def _check_ending(self, reason: str) -> None:
        if reason == "length" and (limit := self.spec.sampling.max_new_tokens):
            raise InvalidInput(
                f"{_CUT_SHORT}: a segment used up max_new_tokens ({limit}) or the model's own "
                "limit. Raise max_new_tokens, or leave it out"
            )
        if reason == "length":
            raise EngineFailure(f"{_CUT_SHORT}: a segment reached the model's limit on length")
        if not self._fed_to_the_end:
            raise EngineFailure(_CUT_SHORT)

    def _extend_allowance(self, segment: Segment, speed: float) -> None:
        characters = sum(len(word.phonemes or word.spoken) for word in segment.words)
        characters += sum(len(direction.name) for direction in segment.directions)
        seconds = characters * SECONDS_PER_CHARACTER / speed + (segment.pause or 0.0)
        self._seconds_allowed = min(self._seconds_allowed, MAX_CARRIED_SECONDS) + seconds
        self._silent_steps = 0

    def _check_runaway(self, seconds: float) -> None:
        self._seconds_allowed -= seconds
        self._silent_steps = 0 if seconds else self._silent_steps + 1
        if self._seconds_allowed < 0:
            raise EngineFailure("the model ran away: it made far more audio than the text needs")
        if self._silent_steps > MAX_SILENT_STEPS:
            raise EngineFailure("the model ran away: it keeps working and makes no audio")
