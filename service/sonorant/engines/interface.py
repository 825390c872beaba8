"""What an engine is: it starts jobs from plain-data specs and steps them into plain-data events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from sonorant.audio.clip import Clip, Samples
from sonorant.text.segment import Pronunciation, Segment, Word

VoiceData = Mapping[str, NDArray[np.float32]]
"""A voice in a form that only the engine that made it understands."""

Codes = NDArray[np.int64]
"""A codec's tokens, indexed by codebook, then frame. They count from 0 in every model."""

Precision = Literal["auto", "fp32", "bf16", "fp16", "int16", "int8"]
Quantization = Literal["none", "int8"]
"""How a language model's weights are stored."""


@dataclass(frozen=True)
class LoadOptions:
    source: Path | str
    """A checkpoint folder, or a hub repository."""
    revision: str | None = None
    device: str = "auto"
    precision: Precision = "auto"
    compile: bool = True
    quantize: Quantization = "none"
    model: str = ""
    """The name in the catalogue, for a module that serves several models."""


@dataclass(frozen=True)
class Reference:
    clip: Clip
    transcript: tuple[Segment, ...]
    """Empty when no words are known."""


@dataclass(frozen=True)
class Sampling:
    """None means the model's default. Models that do not sample ignore all of it."""

    temperature: float | None = None
    top_p: float | None = None
    repetition_penalty: float | None = None
    max_new_tokens: int | None = None
    """For one segment, or one chat reply. 0 leaves only the model's own limits."""
    top_k: int | None = None
    """0 is no limit."""
    ras_win_len: int | None = None
    """How many tokens back repetition-aware sampling looks. 0 turns it off."""
    ras_win_max_num_repeat: int | None = None
    """A token that occurs this often there, and at least once, is drawn again."""


@dataclass(frozen=True)
class Speak:
    """Speak the segments that the job is fed."""

    voice: VoiceData
    seed: int | None = None
    speed: float = 1.0
    sampling: Sampling = field(default_factory=Sampling)
    instructions: str = ""
    """How to speak, in words. Models that follow none ignore them."""
    live: bool = False
    """The text is still arriving, so `NeedsText` may wait a long time for its answer."""


@dataclass(frozen=True)
class Prepare:
    """Make the `VoiceData` that `Speak` takes, from references, from a style, or from both."""

    references: tuple[Reference, ...] = ()
    style: VoiceData | None = None


@dataclass(frozen=True)
class Refine:
    """Fit a style to references, slowly. The style is small enough to store with a voice.

    The job raises `NoImprovement` if the references alone give a better voice.
    """

    references: tuple[Reference, ...]


@dataclass(frozen=True)
class Transcribe:
    """Make a `Transcript`."""

    clip: Clip
    language: str | None = None
    """A tag, or several with commas between them, of which the likeliest is taken."""
    prompt: str | None = None
    """Text that comes before the clip: names and terms in it are then spelt its way."""
    word_times: bool = False
    """Also fill in each phrase's `words`."""
    translate: bool = False
    """Write the speech in English, whatever its language."""


@dataclass(frozen=True)
class Encode:
    """Make a clip's `Codes`. The clip has the engine's sample rate."""

    clip: Clip


@dataclass(frozen=True, eq=False)
class Decode:
    """Make the `Audio` of codes."""

    codes: Codes


@dataclass(frozen=True, eq=False)
class Message:
    role: Literal["system", "user", "assistant"]
    parts: tuple[str | Codes, ...]


@dataclass(frozen=True)
class Chat:
    """Make one reply, as `Part` events, and end it with `Done`. Each sample is a job of its own.

    If the last message is the assistant's, the reply continues it.
    """

    messages: tuple[Message, ...]
    sampling: Sampling = field(default_factory=Sampling)
    seed: int | None = None


Spec = Speak | Prepare | Refine | Transcribe | Encode | Decode | Chat


@dataclass(frozen=True)
class Phrase:
    text: str
    start: float
    end: float
    words: tuple["Phrase", ...] = ()
    """Each of its words as a phrase of its own, if their times were asked for."""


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


@dataclass(frozen=True, eq=False)
class Part:
    """The next piece of a chat reply: whole characters of text, or frames of speech."""

    content: str | Codes


@dataclass(frozen=True)
class NeedsText:
    """The job must be fed before it is stepped again."""


@dataclass(frozen=True)
class Progress:
    fraction: float


@dataclass(frozen=True)
class Result:
    value: object
    """What the spec says that its job makes."""


@dataclass(frozen=True)
class Usage:
    """A language model's positions: those of its prompts, each once, and the frames it made."""

    input_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens
        )


@dataclass(frozen=True)
class Done:
    reason: Literal["stop", "length"] = "stop"
    usage: Usage = Usage()


class Notice:
    """An event that a task adds for its own reader. No engine makes one."""


Event = Audio | WordMark | Part | NeedsText | Progress | Result | Done | Notice


class Skipped(list[Event]):
    """The empty events of a job that a step had no time for. They are no sign of a runaway."""


class Job(Protocol):
    """One piece of work and all of its state."""

    def feed(self, segment: Segment | None) -> None:
        """Answer `NeedsText` with the next segment, or with None at the end of the text."""

    def close(self) -> None:
        """Free the job's state, whether or not it is done."""


JobT = TypeVar("JobT", bound=Job)


class Engine(Protocol[JobT]):
    """A loaded model. Only workers call it, and a job may move from one to another."""

    side_by_side: bool
    """Whether several workers may step its jobs at once. If not, one steps them in batches."""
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
    language: str | None = None
    """The tag of the language that it speaks without an accent."""


class SpeechEngine(Engine[JobT], Protocol[JobT]):
    """An engine that speaks. What this adds to `Engine` is safe to use from any thread."""

    sample_rate: int

    def find_style(self, name: str) -> VoiceData | None:
        """The style of a built-in or stock voice, for `Prepare`. This may download it."""


@runtime_checkable
class Mixer(Protocol):
    """A speech engine whose voices can be averaged."""

    def mix(self, voices: Sequence[VoiceData], weights: Sequence[float]) -> VoiceData:
        """A style for `Prepare`, from prepared voices and weights that sum to one. Any thread."""


class Pronouncer(Protocol):
    """A speech engine that reads phonemes, and can show them. Any thread may call it."""

    def pronounce(self, segment: Segment) -> list[Pronunciation]:
        """One for each word of the segment."""
