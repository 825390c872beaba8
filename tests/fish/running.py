"""Running the engine's jobs without a queue."""

import numpy as np

from sonorant.engines.catalogue import find_model
from sonorant.engines.interface import Audio, Done, NeedsText, Prepare, Result
from sonorant.text.segment import Segment, Word


def load(folder, precision="fp32", quantize="none", compile=True):
    return find_model(str(folder)).load("cpu", precision, compile, quantize)


def segment(text, pause=None):
    return Segment((Word(text, text, 0),) if text else (), "en", pause)


def run_together(engine, specs, scripts):
    """Each job's events, step by step. A script lists the texts or segments to feed."""
    jobs = [engine.start(spec) for spec in specs]
    unfed = {job: iter(script) for job, script in zip(jobs, scripts, strict=True)}
    steps = {job: [] for job in jobs}
    while jobs:
        for job, events in zip(list(jobs), engine.step(jobs), strict=True):
            steps[job].append(events)
            if NeedsText() in events:
                fed = next(unfed[job], None)
                job.feed(segment(fed) if isinstance(fed, str) else fed)
            if any(isinstance(event, Done) for event in events):
                job.close()
                jobs.remove(job)
    return list(steps.values())


def run(engine, spec, *script):
    return [event for step in run_together(engine, [spec], [script])[0] for event in step]


def audio_in(events):
    return np.concatenate([event.samples for event in events if isinstance(event, Audio)])


def prepare(engine, *references):
    return next(e.value for e in run(engine, Prepare(references)) if isinstance(e, Result))
