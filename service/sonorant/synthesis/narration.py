"""The worker's side of a speech job: feeding it text, and stopping it if it runs away."""

from sonorant.engines.interface import Audio, Done, Event, Job, NeedsText, Progress, Skipped
from sonorant.errors import EngineFailure
from sonorant.synthesis.script import Script
from sonorant.text.segment import Segment

# Twice what the slowest real text takes: Chinese, and letters spelt out.
SECONDS_PER_CHARACTER = 0.6
SPARE_SECONDS = 10.0
MAX_CARRIED_SECONDS = 120.0
"""So that a chapter does not save up hours for a runaway on its last page."""
MAX_MUTE_STEPS = 1000
CUT_SHORT = "the model stopped before the end of the text"


class Narration:
    def __init__(self, script: Script, sample_rate: int, speed: float) -> None:
        self.script = script
        self._sample_rate = sample_rate
        self._speed = speed
        self._needs_text = False
        self._fed_to_the_end = False
        self._seconds_allowed = SPARE_SECONDS
        self._mute_steps = 0

    def supply(self, job: Job) -> bool:
        """Feed the job if it asked for text. False when it has to wait for more."""
        if not self._needs_text:
            return True
        segment = self.script.take()
        if segment == "wait":
            return False
        if isinstance(segment, Segment):
            self._allow_for(segment)
            job.feed(segment)
        else:
            self._fed_to_the_end = True
            job.feed(None)
        self._needs_text = False
        return True

    def seconds_in(self, events: list[Event]) -> float:
        samples = sum(len(event.samples) for event in events if isinstance(event, Audio))
        return samples / self._sample_rate

    def review(self, events: list[Event]) -> list[Event]:
        """One step's events as the listener gets them."""
        if not isinstance(events, Skipped):
            self._charge(self.seconds_in(events))
        return [self._translate(event) for event in events]

    def _translate(self, event: Event) -> Event:
        if isinstance(event, NeedsText):
            self._needs_text = True
            return Progress(self.script.fraction_taken)
        if isinstance(event, Done) and event.reason == "length":
            raise EngineFailure(f"{CUT_SHORT}: a segment used up max_new_tokens or the window")
        if isinstance(event, Done) and not self._fed_to_the_end:
            raise EngineFailure(CUT_SHORT)
        return event

    def _allow_for(self, segment: Segment) -> None:
        characters = sum(len(word.phonemes or word.spoken) for word in segment.words)
        seconds = characters * SECONDS_PER_CHARACTER / self._speed + (segment.pause or 0.0)
        self._seconds_allowed = min(self._seconds_allowed, MAX_CARRIED_SECONDS) + seconds
        self._mute_steps = 0

    def _charge(self, seconds: float) -> None:
        self._seconds_allowed -= seconds
        self._mute_steps = 0 if seconds else self._mute_steps + 1
        if self._seconds_allowed < 0:
            raise EngineFailure("the model ran away: it made far more audio than the text needs")
        if self._mute_steps > MAX_MUTE_STEPS:
            raise EngineFailure("the model ran away: it keeps working and makes no audio")
