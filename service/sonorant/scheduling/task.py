"""One engine job, with everything that the queue knows about it."""

from collections import deque
from threading import Condition
from typing import Any

from sonorant.engines.interface import Audio, Engine, Event, Job, Part, Prepare, Spec, Transcribe
from sonorant.errors import SonorantError
from sonorant.scheduling.caller import Caller
from sonorant.scheduling.observer import Observer, Stopwatch

MAX_UNREAD_BLOCKS = 16
"""Backpressure: a job with this many blocks of audio, or parts of a reply, unread is skipped."""

SHORT_SPEECH, SHORT_CLIP = 10.0, 30.0
"""Up to these seconds, a whole reply or a transcription is taken for part of a conversation."""


class Task:
    """A job to run. Speech subclasses it, to feed the job its text and check what comes back.

    Only the worker touches `job` and calls the two hooks. The queue's lock guards the rest.
    """

    audible = False
    """Whether the job makes speech."""

    def __init__(self, engine: Engine[Any], spec: Spec, *, seeded: bool = False) -> None:
        self.engine = engine
        self.spec = spec
        self.job: Job | None = None
        self.max_batch = engine.max_batch
        # The rest of a batch changes the arithmetic, and a seed promises the same bytes.
        self.batch_group: object = id(self) if seeded else (id(engine), type(spec))
        """Jobs of one group can share a step."""
        self.streamed = True
        """Whether its speech is sent as it is made."""
        self.waiting_for_text = False
        self.text_arrived = False
        """Whether text has come since the worker last picked this task."""
        self.ended = False
        self.error: SonorantError | None = None
        self._unread: deque[Event] = deque()
        self._unread_blocks = 0

    @property
    def seconds_left(self) -> float:
        """A generous estimate of the speech that it has still to make."""
        return 0.0

    def before_step(self, job: Job) -> bool:
        """Get the job ready for a step. False if it has to wait for text."""
        return True

    def after_step(self, events: list[Event]) -> tuple[list[Event], float]:
        """The events to pass to the caller, and the seconds of playback that they hold."""
        return events, 0.0

    def enqueued(
        self, caller: Caller, now: float, asked_at: float, observer: Observer, changed: Condition
    ) -> None:
        self._caller = caller
        self.heard = self.audible and self.streamed and not caller.background()
        """Whether a listener plays its audio as it comes."""
        self.stopwatch = Stopwatch(observer, now, asked_at, heard=self.heard)
        self.changed = changed
        """Notified when the task has something to read."""
        self._is_brief = not self.heard and self._check_if_brief()
        self.asked_at = asked_at
        """Its place in line, which a request takes before its voice is prepared."""
        self.dry_at = now
        """When a client that plays its audio as it arrives will have none left."""
        self.stepped_at = now
        self.admitted = self.begun = self.has_audio = False
        self.work_since_block = 0.0

    def resumed(self, now: float) -> None:
        """Time spent waiting for text or for a slow reader earns no priority.

        A stream that has begun keeps its place in line, ahead of all who came later.
        """
        self.dry_at = max(self.dry_at, now)
        self.stepped_at = now
        if not self.has_audio:
            self.asked_at = now
        self.stopwatch.resumed(now)

    def seconds_waiting(self, now: float) -> float:
        """For how long it has found no room to start. Work in bulk is expected to wait."""
        waiting = not self.has_audio if self.in_line else self.awaited and not self.begun
        return now - self.stepped_at if waiting else 0.0

    @property
    def in_line(self) -> bool:
        return self.heard and self.runnable and not self.admitted

    @property
    def awaited(self) -> bool:
        """Whether it is brief work that holds up a conversation, such as preparing a voice."""
        return self._is_brief and not self.background

    @property
    def is_speaking(self) -> bool:
        """Whether it holds the state of a speech job, which an idle live stream hardly does."""
        return self.audible and (self.begun or self.admitted) and not self.waiting_for_text

    @property
    def runnable(self) -> bool:
        return not self.waiting_for_text and self._unread_blocks < MAX_UNREAD_BLOCKS

    @property
    def background(self) -> bool:
        return self._caller.background()

    @property
    def readable(self) -> bool:
        return bool(self._unread) or self.ended

    def put(self, events: list[Event]) -> None:
        self._unread.extend(events)
        self._unread_blocks += sum(isinstance(event, Audio | Part) for event in events)

    def pop_block(self) -> list[Event]:
        """The unread events up to and including the first block of audio or part of a reply."""
        events: list[Event] = []
        while self._unread:
            events.append(self._unread.popleft())
            if isinstance(events[-1], Audio | Part):
                self._unread_blocks -= 1
                break
        return events

    def discard_unread(self) -> None:
        self._unread.clear()
        self._unread_blocks = 0

    def _check_if_brief(self) -> bool:
        if isinstance(self.spec, Transcribe):
            return self.spec.clip.seconds <= SHORT_CLIP
        return self.seconds_left <= SHORT_SPEECH if self.audible else isinstance(self.spec, Prepare)
