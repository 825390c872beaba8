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
    """The seconds of speech that the default model can make in a second."""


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
        """Speech that made some audio is over, and kept a worker busy for this long."""

    def voice_wanted(self, *, cached: bool) -> None:
        """A request has looked for its voice among the prepared ones."""

    def voice_substituted(self) -> None:
        """The fallback voice has taken the place of an unknown one."""
