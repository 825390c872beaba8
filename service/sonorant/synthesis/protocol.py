"""What the routes may ask of the models, whether those are in this process or on a cluster."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal, Protocol, Self

from sonorant.audio.clip import Clip, Samples
from sonorant.audio.encode import MEDIA_TYPES, AudioFormat, complete
from sonorant.engines.catalogue import Model
from sonorant.engines.interface import Chat, Codes, NamedVoice, Part, Transcript, Usage, WordMark
from sonorant.scheduling.caller import FOREGROUND, Caller
from sonorant.scheduling.memory import MemoryBudget
from sonorant.scheduling.queue import STOPPING
from sonorant.synthesis.dry_run import PronouncedSegment
from sonorant.synthesis.request import SpeechRequest
from sonorant.voices.library import Refinement
from sonorant.voices.store import Details, Recording, StoredVoice

Health = Literal["warming_up", "ok", "failed", "stuck", "stopping"]

UNHEALTHY = MappingProxyType(
    {
        "warming_up": "the model is warming up",
        "failed": "the model did not load, fails every job, or its worker has died",
        "stuck": "the model has been on one step for too long",
        "stopping": STOPPING,
    }
)
"""What a client is told in each state but "ok"."""


@dataclass(frozen=True)
class Transcription:
    transcript: Transcript
    seconds: float


@dataclass(frozen=True)
class Ending:
    """The last event of one sample of a chat reply."""

    reason: Literal["stop", "length", "early_stop"]


class SpeechStream(Protocol):
    """One request's encoded audio. One thread reads it, once; any may feed it text or close it.

    Reading raises if the speech fails or is closed, so that a cut never passes for the end.
    """

    format: AudioFormat
    sample_rate: int
    frames: int
    """How many samples have been read so far."""
    marks: list[WordMark]
    """The words read so far, timed in the output. Each comes no later than its audio."""
    progress: float
    """The share of the text whose audio has been read."""
    usage: Usage
    """Known once all has been read, if the model counts tokens."""
    not_refined: str | None
    """Why the voice is not a refined one, if the request asked for that."""
    warnings: Sequence[str] = ()
    """What the caller should know about the references, such as that one holds no speech."""

    def chunks(self) -> Iterator[bytes]:
        """The encoded stream, in pieces that are never empty."""

    def feed(self, text: str) -> None: ...

    def flush(self) -> None:
        """Speak all that has been fed, without waiting for the end of its clause."""

    def end(self) -> None:
        """No more text will come."""

    def close(self) -> None: ...

    @property
    def media_type(self) -> str:
        return MEDIA_TYPES[self.format]

    @property
    def seconds(self) -> float:
        return self.frames / self.sample_rate

    def whole(self) -> bytes:
        """The stream joined, with true sizes in its header."""
        streamed = b"".join(self.chunks())
        return complete(self.format, streamed, self.frames)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class VoiceService(Protocol):
    """The named voices. `VoiceLibrary` documents each method."""

    def built_in(self) -> Sequence[NamedVoice]: ...

    def stock(self) -> Sequence[NamedVoice]: ...

    def stored(self) -> list[StoredVoice]: ...

    def get(self, voice_id: str) -> StoredVoice: ...

    def add(
        self,
        voice_id: str,
        recordings: Sequence[Recording],
        details: Details | None = None,
        *,
        refine: bool = False,
        caller: Caller = FOREGROUND,
    ) -> StoredVoice: ...

    def rename(self, old: str, new: str) -> Sequence[str]: ...

    def delete(self, voice_id: str) -> None: ...

    def update(self, voice_id: str, details: Details) -> StoredVoice: ...

    def refine(self, voice_id: str) -> StoredVoice: ...

    def refinement(self, voice: StoredVoice) -> Refinement: ...


class SpeechService(Protocol):
    """Safe to use from any thread. Work is cancelled when its `caller` has gone."""

    model: Model
    memory: MemoryBudget
    """This process's, which the routes count bodies and whole replies against."""

    @property
    def voices(self) -> VoiceService: ...

    def start(self) -> None:
        """Begin loading, and return at once."""

    def wait_until_ready(self) -> None:
        """Raises what went wrong if the model does not load or speak."""

    def health(self) -> Health:
        """This never waits for inference."""

    def close(self) -> None: ...

    def speak(
        self, request: SpeechRequest, text: str, *, caller: Caller = FOREGROUND
    ) -> SpeechStream:
        """Queue a whole text. This returns once the voice is prepared."""

    def open(self, request: SpeechRequest, *, caller: Caller = FOREGROUND) -> SpeechStream:
        """Begin speech whose text comes later, through `feed`, `flush` and `end`."""

    def read(
        self, request: SpeechRequest, text: str, *, caller: Caller = FOREGROUND
    ) -> list[PronouncedSegment]:
        """What `speak` would say, without making its audio."""

    def transcribe(
        self,
        audio: bytes | Clip,
        language: str | None = None,
        prompt: str | None = None,
        *,
        word_times: bool = False,
        translate: bool = False,
        caller: Caller = FOREGROUND,
    ) -> Transcription:
        """The options are those of the engines' `Transcribe`."""

    def encode(self, files: Sequence[bytes], *, caller: Caller = FOREGROUND) -> list[Codes]:
        """Each audio file as the tokens of the model's codec."""

    def decode(self, clips: Sequence[Codes], *, caller: Caller = FOREGROUND) -> list[list[Samples]]:
        """Each clip's blocks of audio, at the engine's sample rate."""

    def chat(
        self, chat: Chat, samples: int, early_stop_threshold: float, *, caller: Caller = FOREGROUND
    ) -> Generator[tuple[int, Part | Ending]]:
        """Each sample's parts and then its ending, with its index. Closing cancels the rest.

        Once the threshold's share of the samples has stopped, the others are cut short.
        """
