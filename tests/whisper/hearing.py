"""Running the engine as the queue does."""

import re

import numpy as np
import torch

from sonorant.audio.clip import Clip
from sonorant.engines.interface import Done, Result, Transcribe
from tests.whisper.espeak_speech import RATE


def events_of(model, *clips, rate=RATE, **options):
    """Step a job for each clip in turn."""
    jobs = [model.start(Transcribe(Clip(c.astype(np.float32), rate), **options)) for c in clips]
    events = {job: [] for job in jobs}
    while unfinished := [job for job in jobs if Done() not in events[job]]:
        for job in unfinished:
            events[job] += model.step([job])[0]
            assert torch.is_grad_enabled()
    return list(events.values())


def result_in(events):
    [result] = [event for event in events if isinstance(event, Result)]
    return result.value


def transcribe(model, samples, language=None, **options):
    return result_in(events_of(model, samples, language=language, **options)[0])


def words(text):
    return re.findall(r"\w+", text.lower())
