"""Engines whose jobs are generators that can share a pass through the model."""

import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch

from sonorant.engines.decoder.backend import MAX_BATCH
from sonorant.engines.interface import Done, Event, Skipped, Spec
from sonorant.text.segment import Segment

StateT = TypeVar("StateT")

STEP_SECONDS = 0.1
"""After this long, the remaining jobs' own work waits for the next step."""


@dataclass(frozen=True)
class Advance(Generic[StateT]):
    """Hand over some events, and resume when the model has taken this state one token further."""

    state: StateT
    events: Sequence[Event] = ()


Steps = Generator[list[Event] | Advance[StateT], Segment | None, None]
"""A job's body. Each `yield` ends its step, and the one with `NeedsText` gets the segment fed."""


class BatchedJob(Generic[StateT]):
    def __init__(self, steps: Steps[StateT]) -> None:
        self._steps = steps
        self._fed: Segment | None = None
        self.waiting: StateT | None = None
        self.advanced = False
        """The model has done its part, and the job has not yet seen the outcome."""

    def feed(self, segment: Segment | None) -> None:
        self._fed = segment

    def resume(self) -> list[Event]:
        fed, self._fed, self.advanced = self._fed, None, False
        try:
            outcome = self._steps.send(fed)
        except StopIteration:
            return [Done()]
        if isinstance(outcome, Advance):
            self.waiting = outcome.state
            return list(outcome.events)
        return list(outcome)

    def close(self) -> None:
        self.waiting = None
        self._steps.close()


class BatchingEngine(ABC, Generic[StateT]):
    max_batch = MAX_BATCH

    @abstractmethod
    def run(self, spec: Spec) -> Steps[StateT]:
        """The body of a job. Refuse bad input before returning it: a failed step fails a batch."""

    @abstractmethod
    def advance(self, states: Sequence[StateT]) -> None:
        """Take every state one token further, in one pass."""

    def start(self, spec: Spec) -> BatchedJob[StateT]:
        return BatchedJob(self.run(spec))

    @torch.inference_mode()
    def step(self, jobs: Sequence[BatchedJob[StateT]]) -> list[list[Event]]:
        # Jobs that were left over catch up first, or the batch would fall apart.
        if not any(job.advanced for job in jobs):
            self._advance_waiting(jobs)
        # Counted from here, or on a slow machine a new job would never get to read its prompt.
        deadline = time.monotonic() + STEP_SECONDS
        events: dict[BatchedJob[StateT], list[Event]] = {}
        for job in sorted(jobs, key=lambda job: not job.advanced):
            on_time = not events or time.monotonic() < deadline
            if job.waiting is None and on_time:
                events[job] = job.resume()
        return [events.get(job, Skipped()) for job in jobs]

    def _advance_waiting(self, jobs: Sequence[BatchedJob[StateT]]) -> None:
        if states := [job.waiting for job in jobs if job.waiting is not None]:
            self.advance(states)
        for job in jobs:
            job.advanced, job.waiting = job.waiting is not None, None
