"""Jobs written as generators: each `yield` ends a step."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sonorant.engines.interface import Done, Event, Spec
from sonorant.text.segment import Segment

T = TypeVar("T")
StateT = TypeVar("StateT")


@dataclass(frozen=True)
class Advance(Generic[StateT]):
    """Yielded to a `BatchingEngine`: hand over the events, and decode one token for `state`."""

    state: StateT
    events: Sequence[Event] = ()


Steps = Generator[list[Event] | Advance[Any], Segment | None, T]
"""Work that can pause, and returns a `T`. A job's whole body is a `Steps[None]`.

Each `yield` ends a step with its events. One that has `NeedsText` evaluates to the segment fed.
The next step may run on another thread, so no thread-local state (a torch mode) may span a `yield`.
"""


def run_to_end(steps: Steps[T]) -> T:
    """Without pausing, for work that has no events and needs no text."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: T = end.value
            return result


class GeneratorJob(Generic[StateT]):
    """The job of every engine here: a paused `Steps`. One thread at a time may touch it."""

    def __init__(self, steps: Steps[None]) -> None:
        self._steps = steps
        self._fed: Segment | None = None
        self.waiting: StateT | None = None
        """The state of the `Advance` that it is paused at, until the model has decoded for it."""
        self.advanced = False
        """The model has decoded for it, and it has not been resumed since."""

    def feed(self, segment: Segment | None) -> None:
        self._fed = segment

    def advance(self) -> list[Event]:
        """Run up to the next `yield`."""
        fed, self._fed, self.advanced = self._fed, None, False
        try:
            outcome = self._steps.send(fed)
        except StopIteration:
            return [Done()]
        if isinstance(outcome, Advance):
            self.waiting = outcome.state
            return list(outcome.events)
        return outcome

    def close(self) -> None:
        self.waiting = None
        self._steps.close()


class GeneratorEngine(ABC):
    """An engine that steps one job at a time."""

    max_batch = 1
    side_by_side = False

    @abstractmethod
    def run(self, spec: Spec) -> Steps[None]:
        """The body of a job."""

    def start(self, spec: Spec) -> GeneratorJob[Any]:
        return GeneratorJob(self.run(spec))

    def step(self, jobs: Sequence[GeneratorJob[Any]]) -> list[list[Event]]:
        return [job.advance() for job in jobs]
