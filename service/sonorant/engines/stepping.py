"""Engines whose jobs are generators: each `yield` ends a step."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence

from sonorant.engines.interface import Done, Event, Spec
from sonorant.text.segment import Segment

Steps = Generator[list[Event], Segment | None, None]
"""A job's body. The `yield` that hands over `NeedsText` evaluates to the segment fed."""


class GeneratorJob:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._fed: Segment | None = None

    def feed(self, segment: Segment | None) -> None:
        self._fed = segment

    def advance(self) -> list[Event]:
        fed, self._fed = self._fed, None
        try:
            return self._steps.send(fed)
        except StopIteration:
            return [Done()]

    def close(self) -> None:
        self._steps.close()


class GeneratorEngine(ABC):
    max_batch = 1

    @abstractmethod
    def run(self, spec: Spec) -> Steps:
        """The body of a job."""

    def start(self, spec: Spec) -> GeneratorJob:
        return GeneratorJob(self.run(spec))

    def step(self, jobs: Sequence[GeneratorJob]) -> list[list[Event]]:
        return [job.advance() for job in jobs]
