"""A turn is a stretch of a text in one voice and at one rate. These keep its speed and its time."""

from dataclasses import dataclass

from sonorant.engines.interface import Notice, WordMark
from sonorant.synthesis.request import MAX_SPEED, MIN_SPEED


@dataclass(frozen=True)
class Pace:
    """A request's speed. The engine does what it can of it, and a time stretch does the rest."""

    speed: float
    engine_range: tuple[float, float]

    def at(self, rate: float) -> tuple[float, float]:
        """The engine's speed and the stretch's tempo, for a turn at that rate."""
        speed = min(max(self.speed * rate, MIN_SPEED), MAX_SPEED)
        slowest, fastest = self.engine_range
        engine_speed = min(max(speed, slowest), fastest)
        return engine_speed, speed / engine_speed


@dataclass(frozen=True)
class NewTurn(Notice):
    """Tells an utterance's reader how to treat the audio that follows, and who is to speak it."""

    voice: str | None
    tempo: float


class Timeline:
    """Turns times in a job's audio into times in the output, whose tempo changes between turns."""

    def __init__(self, tempo: float) -> None:
        self.job_seconds = 0.0
        """How much audio the present job has made."""
        self._tempo = tempo
        self._origin = 0.0

    def place(self, mark: WordMark) -> WordMark:
        return WordMark(mark.word, self._in_output(mark.start), self._in_output(mark.end))

    def change_tempo(self, tempo: float) -> None:
        self._origin = self._in_output(self.job_seconds) - self.job_seconds / tempo
        self._tempo = tempo

    def begin_job(self) -> None:
        self._origin, self.job_seconds = self._in_output(self.job_seconds), 0.0

    def _in_output(self, seconds: float) -> float:
        return self._origin + seconds / self._tempo
