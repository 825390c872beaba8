"""An engine's job, with what the queue knows about it."""

from collections import deque
from collections.abc import Callable
from threading import Condition
from typing import Any

from sonorant.engines.interface import Audio, Chat, Engine, Event, Job, Part, Speak, Spec
from sonorant.errors import SonorantError
from sonorant.synthesis.narration import Narration
from sonorant.synthesis.observer import Stopwatch
from sonorant.synthesis.scheduler import Deadline

MAX_UNREAD_BLOCKS = 16


class Task:
    """Only the worker touches `job` and `narration`; the queue's lock guards the rest."""

    def __init__(
        self,
        engine: Engine[Any],
        spec: Spec,
        narration: Narration | None,
        background: Callable[[], bool],
        now: float,
        changed: Condition,
        stopwatch: Stopwatch,
    ) -> None:
        self.engine = engine
        self.spec = spec
        self.narration = narration
        self.job: Job | None = None
        self.deadline = Deadline(now, audible=narration is not None)
        self.stopwatch = stopwatch
        self.max_batch = engine.max_batch
        # What else is in a batch changes the arithmetic, and a seed promises the same bytes.
        seeded = isinstance(spec, Speak | Chat) and spec.seed is not None
        self.batch_group: object = id(self) if seeded else (id(engine), type(spec))
        self.changed = changed
        self.waiting_for_text = narration is not None and not narration.script.ended
        self.text_arrived = False
        """Whether text has come since the worker last picked this task."""
        self.ended = False
        self.error: SonorantError | None = None
        self._background = background
        self._unread: deque[Event] = deque()
        self._unread_blocks = 0

    @property
    def runnable(self) -> bool:
        return not self.waiting_for_text and self._unread_blocks < MAX_UNREAD_BLOCKS

    @property
    def background(self) -> bool:
        return self._background()

    def has_news(self) -> bool:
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
