"""The worker's side of speech: feeding a job its text, and stopping it if it runs away."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from sonorant.engines.interface import (
    Audio,
    Done,
    Event,
    Job,
    NeedsText,
    Skipped,
    Speak,
    SpeechEngine,
    Usage,
    VoiceData,
    WordMark,
)
from sonorant.errors import EngineFailure, InvalidInput
from sonorant.scheduling.caller import Priority
from sonorant.scheduling.task import SHORT_SPEECH, Task
from sonorant.synthesis.text_buffer import TextBuffer
from sonorant.synthesis.turns import NewTurn, Pace, Timeline
from sonorant.text.segment import Segment

SECONDS_PER_CHARACTER = 0.6
"""Twice what the slowest real text takes: Chinese, and letters spelt out."""
SPARE_SECONDS = 10.0
MAX_CARRIED_SECONDS = 120.0
"""Of unused allowance, so that a chapter does not save up hours for a runaway on its last page."""
MAX_SILENT_STEPS = 1000
SIZE_A_SECOND = 12.0
"""Slower than the voices speak (in `spoken_size`), so that an estimate of length is generous."""
_CUT_SHORT = "the model stopped before the end of the text"


def is_short(size: float) -> bool:
    """Whether text of that `spoken_size` is a brief reply."""
    return size / SIZE_A_SECOND <= SHORT_SPEECH


class Utterance(Task):
    """The task of one speech request. It answers the job's `NeedsText` from a `TextBuffer`.

    A job has one voice and one speed. When a turn needs others, the job is told that its text has
    ended, and a new one takes its place, so a dialogue asks nothing of the engine.

    A language model may fail to stop, so each segment that is fed earns an allowance of audio,
    and a job that passes it, or steps on in silence, fails as a runaway.
    """

    spec: Speak

    def __init__(
        self,
        engine: SpeechEngine[Any],
        spec: Speak,
        priority: Priority,
        text: TextBuffer,
        pace: Pace,
        job_bytes: int = 0,
    ) -> None:
        super().__init__(engine, spec, priority, seeded=spec.seed is not None)
        self.job_bytes = job_bytes
        self.tempo = pace.at(1.0)[1]
        self.voices: dict[str | None, VoiceData] = {None: spec.voice}
        """By the name in a segment. The reader adds them, and a turn waits for its own."""
        self._text = text
        self._starved_at = 0
        """The version of the text that last had no segment to give."""
        self._sample_rate = engine.sample_rate
        self._pace = pace
        self._timeline = Timeline(self.tempo)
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
        self._pauses = 0.0
        """Seconds of silence that the text has asked for, and that the audio has not yet had."""

    # The queue asks these two under its lock, so they take none of their own.

    @property
    def is_short(self) -> bool:
        return is_short(self._text.size_left / self._pace.speed)

    @property
    def has_input(self) -> bool:
        if self._job_is_done:
            return self._voice in self.voices
        return self._text.version != self._starved_at

    def open_in(self, voice: str | None, voices: Mapping[str, VoiceData]) -> None:
        """Give it the voices of its tags, and choose the first job's."""
        self.voices.update(voices.items())
        self._voice, self.spec = voice, replace(self.spec, voice=self.voices[voice])

    def before_step(self, job: Job) -> bool:
        if self._job_is_done:
            self._start_next_job(job)
            return True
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

    def after_step(self, events: list[Event]) -> tuple[list[Event], float, float]:
        samples = sum(len(event.samples) for event in events if isinstance(event, Audio))
        seconds = samples / self._sample_rate
        silence = min(seconds, self._pauses)
        self._pauses -= silence
        self._timeline.job_seconds += seconds
        if not isinstance(events, Skipped):
            self._check_runaway(seconds)
        announcement, self._announcement = self._announcement, []
        passed_on = [*announcement, *filter(None, map(self._for_the_caller, events))]
        return passed_on, seconds, seconds - silence

    def _take(self) -> Segment | Literal["wait", "end"]:
        version, segment = self._text.version, self._text.take()
        if isinstance(segment, Segment):
            self._extend_allowance(segment, self._pace.at(segment.rate)[0])
            self._pauses += segment.pause or 0.0
        elif segment == "wait":
            self._starved_at = version
        return segment

    def _change_turn(self, segment: Segment) -> bool:
        """Take on the segment's voice and rate. True if that needs a new job."""
        is_pause = not (segment.words or segment.directions)
        if is_pause or (segment.voice, segment.rate) == (self._voice, self._rate):
            return False
        speed, self.tempo = self._pace.at(segment.rate)
        needs_job = segment.voice != self._voice or speed != self.spec.speed
        self._voice, self._rate = segment.voice, segment.rate
        self._timeline.change_tempo(self.tempo)
        self._announcement = [NewTurn(segment.voice, self.tempo)]
        return needs_job

    def _start_next_job(self, finished: Job) -> None:
        voice, speed = self.voices[self._voice], self._pace.at(self._rate)[0]
        self.spec = replace(self.spec, voice=voice, speed=speed)
        self.job = self.engine.start(self.spec)
        finished.close()
        self._timeline.begin_job()
        self._job_is_done = self._fed_to_the_end = False

    def _for_the_caller(self, event: Event) -> Event | None:
        match event:
            case NeedsText():
                self._needs_text = True
                return None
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
