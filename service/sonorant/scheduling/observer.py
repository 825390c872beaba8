"""What the queue measures about its jobs, for the metrics."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Load:
    depth: int
    """How many of the queue's places are taken."""
    listeners: int
    """Streams that have been admitted."""
    waiting: int
    """Streams that wait for room."""
    capacity: float
    """The seconds of speech that the worker can make in a second."""


class Observer:
    """Hooks that do nothing. An override may be called from any thread, and must not block."""

    def queue_opened(self, load: Callable[[], Load]) -> None:
        """The model is ready, and `load` may be called at any time."""

    def waited(self, seconds: float) -> None:
        """A job has had to wait this long for its first step."""

    def first_audio(self, seconds: float) -> None:
        """Speech has made its first audio, this long after it was asked for or had text."""

    def underrun(self) -> None:
        """A client playing in real time would have run out of audio, as the model was late."""

    def spoke(self, audio_seconds: float, work_seconds: float) -> None:
        """Speech that made some audio is over, and kept the worker busy for this long."""

    def voice_wanted(self, *, cached: bool) -> None:
        """A request has looked for its voice among the prepared ones."""

    def voice_substituted(self) -> None:
        """The fallback voice has taken the place of an unknown one."""


class Stopwatch:
    """Turns the moments of one job's life into an observer's figures, under the queue's lock."""

    def __init__(
        self, observer: Observer, now: float, asked_at: float | None = None, *, heard: bool = True
    ) -> None:
        self._observer = observer
        self._heard = heard
        self._asked_at = now if asked_at is None else asked_at
        self._queued_at: float | None = now
        self._picked_at = now
        self._batch_size = 1
        self._dry_at: float | None = None
        self._audio_seconds = 0.0
        self._work_seconds = 0.0

    def picked(self, now: float, batch_size: int) -> None:
        if self._queued_at is not None:
            self._observer.waited(now - self._queued_at)
        self._queued_at, self._picked_at, self._batch_size = None, now, batch_size

    def stepped(self, now: float, audio_seconds: float) -> None:
        self._work_seconds += (now - self._picked_at) / self._batch_size
        if not audio_seconds:
            return
        if not self._audio_seconds:
            self._observer.first_audio(now - self._asked_at)
        elif self._heard and self._dry_at is not None and now > self._dry_at:
            self._observer.underrun()
        self._audio_seconds += audio_seconds
        self._dry_at = max(self._dry_at or now, now) + audio_seconds

    def resumed(self, now: float) -> None:
        """Time spent waiting for text or for a slow reader is not held against the model."""
        self._asked_at = now
        if self._queued_at is not None:
            self._queued_at = now
        if self._dry_at is not None and self._dry_at < now:
            self._dry_at = None

    def ended(self) -> None:
        if self._audio_seconds:
            self._observer.spoke(self._audio_seconds, self._work_seconds)
