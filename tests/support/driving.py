"""Stepping an engine's jobs by hand, as the worker does, without a queue."""

import re

import numpy as np

from sonorant.engines.catalogue import find_model
from sonorant.engines.interface import Audio, Done, NeedsText, Prepare, Result
from sonorant.engines.reference_voices import reference_voices
from sonorant.text.segment import Segment, Word

MOST_STEPS = 1000


def load(folder, precision="fp32", quantize="none", compile=True):
    return find_model(str(folder)).load("cpu", precision, compile, quantize)


def segment(text, pause=None):
    """English words that are spoken as they are written, with their own white space."""
    words = re.finditer(r"(\S+)\s+", f"{text} ")
    return Segment(tuple(Word(word[0], word[1], word.start()) for word in words), "en", pause)


def audio_in(events):
    blocks = [event.samples for event in events if isinstance(event, Audio)]
    return np.concatenate([np.empty(0, np.float32), *blocks])


class Driven:
    """One job, and the events that it has given so far."""

    def __init__(self, engine, spec, *script):
        """The script lists the texts or segments to feed."""
        self.engine, self.job = engine, engine.start(spec)
        self.events, self.steps = [], 0
        self._unfed = iter(script)

    @property
    def done(self):
        return bool(self.events) and isinstance(self.events[-1], Done)

    @property
    def blocks(self):
        return [event.samples for event in self.events if isinstance(event, Audio)]

    @property
    def samples(self):
        return audio_in(self.events)

    def take(self, events):
        self.events += events
        self.steps += 1
        assert self.steps < MOST_STEPS, "the job does not end"
        if NeedsText() in events:
            fed = next(self._unfed, None)
            self.job.feed(segment(fed) if isinstance(fed, str) else fed)
        if self.done:
            self.job.close()

    def step(self):
        self.take(*self.engine.step([self.job]))

    def finish(self):
        while not self.done:
            self.step()
        return self


def run(engine, spec, *script):
    """All of a job's events."""
    return Driven(engine, spec, *script).finish().events


def run_together(engine, specs, scripts):
    """All of each job's events, when they are stepped as one batch."""
    jobs = [Driven(engine, spec, *script) for spec, script in zip(specs, scripts, strict=True)]
    while running := [driven for driven in jobs if not driven.done]:
        for driven, events in zip(running, engine.step([d.job for d in running]), strict=True):
            driven.take(events)
    return [driven.events for driven in jobs]


def prepared(engine, *references):
    """The voice of the references, or the default voice if there are none."""
    style = None if references else engine.find_style(reference_voices()[0].name)
    events = run(engine, Prepare(references, style))
    return next(event.value for event in events if isinstance(event, Result))
