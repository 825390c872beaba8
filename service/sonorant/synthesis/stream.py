"""Speech as the routes see it, whether it is made in this process or on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self

from sonorant.audio.encode import MEDIA_TYPES, AudioFormat, complete
from sonorant.engines.interface import Usage, WordMark


class SpeechStream(ABC):
    """One request's encoded audio. One thread starts and reads it; any may feed it or close it.

    Reading raises if the speech fails or is closed, so that a cut never passes for the end.
    """

    def __init__(self, format: AudioFormat, sample_rate: int) -> None:
        self.format = format
        self.sample_rate = sample_rate
        self.frames = 0
        """How many samples have been read so far."""
        self.marks: list[WordMark] = []
        """The words read so far, timed in the output. Each comes no later than its audio."""
        self.usage = Usage()
        """Known once all has been read, if the model counts tokens."""
        self.refinement: str | None = None
        """Which voice speaks, for `X-Refinement`. None if there is nothing to tell."""
        self.warnings: list[str] = []
        """What the speech leaves out or changes. Those of a whole text are known from the start."""

    @abstractmethod
    def start(self) -> None:
        """Wait for the model and the voice. Live text may first have to show its language."""

    @abstractmethod
    def chunks(self) -> Iterator[bytes]:
        """The encoded stream, in pieces that are never empty. This starts it if need be."""

    @abstractmethod
    def feed(self, text: str) -> None: ...

    @abstractmethod
    def flush(self, *, final: bool = False) -> None:
        """Speak all that has been fed, without waiting for the end of its clause."""

    @abstractmethod
    def close(self) -> None: ...

    def end(self) -> None:
        """No more text will come."""
        self.flush(final=True)

    def warn(self, *warnings: str) -> None:
        self.warnings += [each for each in warnings if each not in self.warnings]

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
