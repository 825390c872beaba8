"""What every cloning engine has in common."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sonorant.audio.clip import Clip
from sonorant.engines.interface import Event, Prepare, Reference, Speak, Spec, VoiceData
from sonorant.engines.stepping import GeneratorEngine, GeneratorJob, Steps
from sonorant.errors import InvalidInput, Unsupported

MIN_SECONDS, MAX_SECONDS = 0.5, 30
"""Of references in all, for the models that join them into one clip."""


class CloningEngine(GeneratorEngine):
    """A speech engine that clones even its built-in voices, from their shipped recordings."""

    @abstractmethod
    def speak(self, spec: Speak) -> Steps[None]: ...

    @abstractmethod
    def prepare(self, references: Sequence[Reference]) -> Steps[None]: ...

    @abstractmethod
    def limit_caches(self, max_bytes: int) -> None:
        """Keep the prompt caches to their share of the memory budget. This empties them."""

    def find_style(self, name: str) -> VoiceData | None:
        return None

    def run(self, spec: Spec) -> Steps[None]:
        match spec:
            case Speak():
                return self.speak(spec)
            case Prepare():
                return self.prepare(spec.references)
        raise Unsupported(f"this model has no {type(spec).__name__.lower()} job")

    @torch.inference_mode()
    def step(self, jobs: Sequence[GeneratorJob[Any]]) -> list[list[Event]]:
        return super().step(jobs)


def check_min_length(references: Sequence[Reference]) -> None:
    """A request with no references is not refused."""
    if references and sum(reference.clip.seconds for reference in references) < MIN_SECONDS:
        raise InvalidInput(f"the reference audio is shorter than {MIN_SECONDS} s")


def join_references(references: Sequence[Reference], sample_rate: int) -> Tensor:
    """The first `MAX_SECONDS` of their samples. The rest is not even resampled."""
    parts, room = [], float(MAX_SECONDS)
    for clip in (reference.clip for reference in references):
        if room > 0:
            start = Clip(clip.samples[: int(room * clip.sample_rate)], clip.sample_rate)
            parts.append(start.resampled(sample_rate).samples)
        room -= clip.seconds
    # Resampling can round the total up.
    return torch.from_numpy(np.concatenate(parts)[: MAX_SECONDS * sample_rate])
