"""What an engine is: it starts jobs from plain-data specs and steps them into plain-data events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from sonorant.audio.clip import Clip, Samples
from sonorant.text.segment import Segment, Word

VoiceData = Mapping[str, NDArray[np.float32]]
"""A voice in a form that only the engine that made it understands."""

Precision = Literal["auto", "fp32", "bf16", "int16", "int8"]


@dataclass(frozen=True)
class LoadOptions:
    source: Path | str
    """A checkpoint folder, or a hub repository."""
    revision: str | None = None
    device: str = "auto"
    precision: Precision = "auto"
    compile: bool = True


@dataclass(frozen=True)
class Reference:
    clip: Clip
    transcript: tuple[Segment, ...]
    """Empty when no words are known."""


@dataclass(frozen=True)
class Speak:
    """Speak the segments that the job is fed."""

    voice: VoiceData
    seed: int | None = None
    speed: float = 1.0


@dataclass(frozen=True)
class Prepare:
    """Make the `VoiceData` that `Speak` takes, from references, from a style, or from both."""

    references: tuple[Reference, ...] = ()
    style: VoiceData | None = None


@dataclass(frozen=True)
class Refine:
    """Fit a style to references, slowly. The style is small enough to store as JSON."""

    references: tuple[Reference, ...]


@dataclass(frozen=True)
class Transcribe:
    """Make a `Transcript`."""

    clip: Clip
    language: str | None = None


Spec = Speak | Prepare | Refine | Transcribe


@dataclass(frozen=True)
class Phrase:
    text: str
    start: float
    end: float


@dataclass(frozen=True)
class Transcript:
    text: str
    language: str | None
    phrases: tuple[Phrase, ...]


@dataclass(frozen=True, eq=False)
class Audio:
    samples: Samples


@dataclass(frozen=True)
class WordMark:
    """When a word is heard, in seconds from the start of the job's audio. It precedes the audio."""

    word: Word
    start: float
    end: float


@dataclass(frozen=True)
class NeedsText:
    """The job must be fed before it is stepped again."""


@dataclass(frozen=True)
class Progress:
    fraction: float


@dataclass(frozen=True)
class Result:
    value: VoiceData | Transcript


@dataclass(frozen=True)
class Done:
    reason: Literal["stop", "length"] = "stop"


Event = Audio | WordMark | NeedsText | Progress | Result | Done


class Job(Protocol):
    """One piece of work and all of its state."""

    def feed(self, segment: Segment | None) -> None:
        """Answer `NeedsText` with the next segment, or with None at the end of the text."""

    def close(self) -> None:
        """Free the job's state, whether or not it is done."""


JobT = TypeVar("JobT", bound=Job)


class Engine(Protocol[JobT]):
    """A loaded model. Only the worker thread calls it."""

    max_batch: int
    """How many jobs one `step` takes."""

    def start(self, spec: Spec) -> JobT:
        """Set a job up without computing anything."""

    def step(self, jobs: Sequence[JobT]) -> list[list[Event]]:
        """Do a short piece of work, about 150 ms at most, and return each job's new events."""


@dataclass(frozen=True)
class NamedVoice:
    name: str
    description: str


class SpeechEngine(Engine[JobT], Protocol[JobT]):
    """An engine that speaks. What this adds to `Engine` is safe to use from any thread."""

    sample_rate: int
    voices: Sequence[NamedVoice]
    """The built-in voices, the default first."""

    def find_style(self, name: str) -> VoiceData | None:
        """The style of a built-in or stock voice, for `Prepare`. This may download it."""
