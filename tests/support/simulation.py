"""The real scheduler on a simulated clock. A job is a list of steps: (work, audio) in seconds."""

import heapq
import itertools
from collections import deque

from sonorant.engines.interface import Speak
from sonorant.scheduling.caller import FOREGROUND, Priority
from sonorant.scheduling.memory import MemoryPool
from sonorant.scheduling.policy import Scheduler
from sonorant.scheduling.task import State, Task
from sonorant.synthesis.utterance import SIZE_A_SECOND, is_short

IDLE_POLL = 0.2
"""Slower than the queue's own, which would only make the tests slow."""
SIZE_SPOKEN_A_SECOND = 1.2 * SIZE_A_SECOND
"""The voices are faster than the scheduler's estimate."""


class Engine:
    def __init__(self, side_by_side=True, max_batch=1):
        self.side_by_side, self.max_batch = side_by_side, max_batch


KOKORO = Engine()


class Job(Task):
    """`later` has further turns of a conversation, by the time at which their text comes."""

    def __init__(self, steps, priority=None, *, at=0.0, caller=FOREGROUND, engine=KOKORO, later=()):
        self.steps, self.later = deque(steps), deque(later)
        self.speaks = any(audio for _, audio in self.steps)
        usual = Priority.STREAM if self.speaks else Priority.BULK
        spec = Speak({}) if self.speaks else object()
        super().__init__(engine, spec, usual if priority is None else priority)
        self.at, self.asked_at, self.caller = at, at, caller
        self.left = sum(audio for _, audio in self.steps)
        self.all_work = sum(work for work, _ in self.steps)
        self.blocks, self.times, self.cores = [], [], []

    @property
    def is_short(self):
        return is_short(self.left * SIZE_SPOKEN_A_SECOND)

    @property
    def has_input(self):
        return bool(self.steps)

    @property
    def first_audio(self):
        return self.blocks[0][0] - self.at

    @property
    def finished(self):
        return self.times[-1]

    @property
    def underrun(self):
        """Seconds of silence heard by a player that starts with the first block."""
        playing_until, gaps = self.blocks[0][0], 0.0
        for arrived, seconds in self.blocks:
            gaps += max(0.0, arrived - playing_until)
            playing_until = max(playing_until, arrived) + seconds
        return gaps


class Simulation:
    """`duration(now, work, cores)` is how long a step takes."""

    def __init__(self, scheduler, duration):
        self._scheduler, self._duration = scheduler, duration
        self._order, self._events = itertools.count(), []

    def run(self, jobs):
        for job in {job.engine: job for job in reversed(jobs) if job.speaks}.values():
            self._warm_up(job)
        for job in jobs:
            self._at(job.at, self._scheduler.add, job)
            for time, _ in job.later:
                self._at(time, self._more_text, job)
        now = 0.0
        while self._events or any(job.steps for job in jobs):
            # A request that waits has the queue look again, if nothing else has happened.
            if not self._events or self._events[0][0] > now + IDLE_POLL:
                self._at(now + IDLE_POLL, lambda now: None)
            now, _, happen, arguments = heapq.heappop(self._events)
            happen(*arguments, now)
            for step in self._scheduler.next_steps(now):
                work = max(job.steps[0][0] for job in step.tasks)
                self._at(now + self._duration(now, work, step.cores), self._finish, step)

    def _at(self, time, happen, *arguments):
        heapq.heappush(self._events, (time, next(self._order), happen, arguments))

    def _warm_up(self, job):
        work = 0.0
        for more, audio in list(job.steps)[:9]:
            work += more
            if audio:
                self._scheduler.speed(job.engine).record(1, work, audio)
                work = 0.0

    def _more_text(self, job, now):
        job.steps.extend(steps := job.later.popleft()[1])
        job.left += sum(audio for _, audio in steps)
        job.follow_input(now)

    def _finish(self, step, now):
        del self._scheduler.steps[step.worker]
        for job in step.tasks:
            _, audio = job.steps.popleft()
            job.left -= audio
            self._scheduler.stepped(step, job, now, audio, audio)
            job.times.append(now)
            job.cores.append(step.cores)
            job.blocks += [(now, audio)] if audio else []
            job.follow_input(now)
            if not job.steps:
                job.release_memory()
                job.state = State.PAUSED if job.later else State.DONE


def simulate(*jobs, cores=1, workers=None, memory=0, slowdown=lambda now: 1.0):
    """Run the jobs to their ends. A second core makes a step 40% faster."""
    scheduler = Scheduler(cores, workers or cores, MemoryPool(memory))
    Simulation(scheduler, lambda now, work, cores: work * slowdown(now) / cores**0.5).run(jobs)


def kokoro(sentences, *, rtf=0.13):
    """The default model's steps: short first blocks, and each sentence's prosody before it."""
    prosody, window = [(0.65 * rtf, 0.0)] * 2, (1.9 * rtf, 2.4)
    first = [*prosody, (0.5 * rtf, 0.35), (0.8 * rtf, 1.0), window, window]
    return first + [*prosody, window, window, window] * (sentences - 1)
