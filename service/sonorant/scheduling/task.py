"""One engine job, with everything that the queue knows about it."""

from collections import deque
from enum import Enum, auto
from threading import Condition
from typing import Any

from sonorant.engines.interface import Audio, Engine, Event, Job, Part, Spec
from sonorant.errors import SonorantError
from sonorant.scheduling.caller import FOREGROUND, Priority
from sonorant.scheduling.memory import Claim

MAX_UNREAD_BLOCKS = 16
"""Backpressure: a job with this many blocks of audio, or parts of a reply, unread is paused."""

SHORT_SPEECH, SHORT_CLIP = 10.0, 30.0
"""Up to these seconds, speech or a transcription is taken for part of a conversation."""


def clip_priority(seconds: float) -> Priority:
    return Priority.BRIEF if seconds <= SHORT_CLIP else Priority.BULK


class State(Enum):
    WAITING = auto()
    """It could run, but the cores or the memory have no room for it."""
    READY = auto()
    """It has room, and is stepped when its turn comes."""
    PAUSED = auto()
    """It needs more text, or its client has not read what it made."""
    DONE = auto()


class Task:
    """A job to run. Speech subclasses it, to feed the job its text and check what comes back.

    Only its worker touches `job` and calls the hooks. The queue's lock guards the rest.
    """

    job_bytes = 0
    """The memory that the job holds while it has input."""
    tempo = 1.0
    """How many seconds of the engine's audio its listener plays in one."""
    changed: Condition
    """Notified when the task has something to read."""

    def __init__(
        self, engine: Engine[Any], spec: Spec, priority: Priority, *, seeded: bool = False
    ) -> None:
        self.engine = engine
        self.spec = spec
        self.job: Job | None = None
        # The rest of a batch changes the arithmetic, and a seed promises the same bytes.
        self.batch_group: object = id(self) if seeded else (id(engine), type(spec))
        """Jobs of one group can share a step."""
        self.caller = FOREGROUND
        self._priority = priority
        self.state = State.WAITING
        self.error: SonorantError | None = None
        self.claim: Claim | None = None

        self.round = 0
        """Each caller has one task in a round, and earlier rounds go first."""
        self.asked_at = 0.0
        self.waiting_since: float | None = None
        """When it came, or got text after a silence, if it has had no step since."""
        self.started_at: float | None = None
        self.dry_at: float | None = None
        """When a client that plays its audio as it arrives will have none left."""
        self.served_at = 0.0
        """When it last made a block of audio, or had a step if it makes none."""
        self.work = self.work_since_block = self.audio_seconds = 0.0

        self.unread: deque[Event] = deque()

    @property
    def priority(self) -> Priority:
        return self.caller.priority(self._priority)

    @property
    def is_short(self) -> bool:
        """Whether it is speech with little text left."""
        return False

    @property
    def has_input(self) -> bool:
        return True

    def before_step(self, job: Job) -> bool:
        """Get the job ready for a step. False if it has run out of input."""
        return True

    def after_step(self, events: list[Event]) -> tuple[list[Event], float, float]:
        """The events for the caller, their seconds of audio, and how many of those are speech."""
        return events, 0.0, 0.0

    def follow_input(self, now: float) -> None:
        """Pause or resume, as its text and its reader allow. A pause earns no priority."""
        if self.state is State.DONE:
            return
        unread_blocks = sum(isinstance(event, Audio | Part) for event in self.unread)
        if not self.has_input or unread_blocks >= MAX_UNREAD_BLOCKS:
            self.state = State.PAUSED
        elif self.state is State.PAUSED:
            self.state = State.WAITING
            if not self.audio_seconds:
                self.asked_at = now
            if self.dry_at is None or self.dry_at < now:
                self.dry_at = None
                # Speech that was only held up by its reader is under way, and cannot be refused.
                self.waiting_since = None if self.unread else now

    def release_memory(self) -> None:
        if self.claim:
            self.claim.close()
            self.claim = None

    @property
    def readable(self) -> bool:
        return bool(self.unread) or self.state is State.DONE

    def pop_block(self) -> list[Event]:
        """The unread events up to and including the first block of audio or part of a reply."""
        events: list[Event] = []
        while self.unread:
            events.append(self.unread.popleft())
            if isinstance(events[-1], Audio | Part):
                break
        return events
