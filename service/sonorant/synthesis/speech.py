"""One request's speech: text goes in, and encoded audio comes out on the caller's thread."""

from collections.abc import Callable, Iterator
from typing import Self

from sonorant.audio.clip import Samples
from sonorant.audio.encode import MEDIA_TYPES, complete, open_encoder
from sonorant.audio.shaping import Shaper
from sonorant.engines.interface import Audio, Done, Progress, Usage, WordMark
from sonorant.synthesis.length import check_seconds
from sonorant.synthesis.queue import JobQueue
from sonorant.synthesis.request import SpeechRequest
from sonorant.synthesis.script import Script
from sonorant.synthesis.task import Task


class Output:
    """From the engine's samples to the bytes that were asked for."""

    def __init__(
        self, request: SpeechRequest, engine_rate: int, tempo: float, max_seconds: float = 0
    ) -> None:
        self.format = request.format
        self.tempo = tempo
        self.frames = 0
        self._max_seconds = max_seconds
        self._encoder = open_encoder(request.format, request.sample_rate, request.bitrate)
        self.sample_rate = self._encoder.sample_rate
        self._shaper = Shaper(
            engine_rate, self.sample_rate, tempo=tempo, volume_db=request.volume_db
        )

    def push(self, samples: Samples) -> bytes:
        return self._encode(self._shaper.push(samples))

    def finish(self) -> bytes:
        return self._encode(self._shaper.finish()) + self._encoder.finish()

    def _encode(self, shaped: Samples) -> bytes:
        self.frames += len(shaped)
        check_seconds(self.frames / self.sample_rate, self._max_seconds)
        return self._encoder.push(shaped)


class Speech:
    """Read it once, from one thread. Any thread may `feed`, `flush`, `end` and `close`.

    Reading raises if the speech fails or is closed, so that a cut never passes for the end.
    """

    def __init__(
        self,
        queue: JobQueue,
        task: Task,
        script: Script,
        output: Output,
        abandoned: Callable[[], bool],
    ) -> None:
        self._queue = queue
        self._task = task
        self._script = script
        self._output = output
        self._abandoned = abandoned
        self.media_type = MEDIA_TYPES[output.format]
        self.sample_rate = output.sample_rate
        self.marks: list[WordMark] = []
        """The words read so far, timed in the output."""
        self.progress = 0.0
        """The share of the text whose audio has been read."""
        self.usage = Usage()
        """Known once all has been read, if the model counts tokens."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def seconds(self) -> float:
        """The length of the audio read so far."""
        return self._output.frames / self.sample_rate

    def events(self) -> Iterator[bytes | WordMark]:
        """The chunks, and each word's mark ahead of the chunk in which it is heard."""
        try:
            for event in self._queue.events(self._task, self._abandoned):
                if isinstance(event, WordMark):
                    yield self._note(event)
                elif isinstance(event, Progress):
                    self.progress = event.fraction
                elif isinstance(event, Done):
                    self.usage = event.usage
                elif isinstance(event, Audio) and (chunk := self._output.push(event.samples)):
                    yield chunk
        finally:
            self.close()
        tail = self._output.finish()
        self.progress = 1.0
        if tail:
            yield tail

    def chunks(self) -> Iterator[bytes]:
        """The encoded stream, in pieces that are never empty."""
        return (event for event in self.events() if isinstance(event, bytes))

    def whole(self) -> bytes:
        """The stream joined, with true sizes in its header."""
        streamed = b"".join(self.chunks())
        return complete(self._output.format, streamed, self._output.frames)

    def feed(self, text: str) -> None:
        self._script.feed(text)
        self._queue.text_arrived(self._task)

    def flush(self) -> None:
        """Speak all that has been fed, without waiting for the end of its clause."""
        self._script.flush()
        self._queue.text_arrived(self._task)

    def end(self) -> None:
        self._script.end()
        self._queue.text_arrived(self._task)

    def close(self) -> None:
        self._queue.cancel(self._task)

    def _note(self, mark: WordMark) -> WordMark:
        tempo = self._output.tempo
        self.marks.append(WordMark(mark.word, mark.start / tempo, mark.end / tempo))
        return self.marks[-1]
