"""The request thread's side of speech: from the engine's samples to the bytes asked for."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from sonorant.audio.clip import Samples
from sonorant.audio.encode import Encoder
from sonorant.audio.shaping import Shaper
from sonorant.engines.interface import Audio, Done, Progress, Usage, WordMark
from sonorant.errors import TooLarge
from sonorant.scheduling.queue import Handle
from sonorant.synthesis.cast import Cast
from sonorant.synthesis.protocol import SpeechStream
from sonorant.synthesis.request import SpeechRequest
from sonorant.synthesis.turns import NewTurn
from sonorant.synthesis.utterance import Utterance
from sonorant.text.source import measure

logger = logging.getLogger(__name__)

_LETTERS_A_SECOND = 20
"""Faster than any voice speaks, so that a text refused by this estimate would not have fitted."""


class Speech(SpeechStream):
    """Stretches, resamples and encodes an utterance as it is read, so the worker need not."""

    def __init__(
        self,
        request: SpeechRequest,
        utterance: Utterance,
        handle: Handle,
        shaper: Shaper,
        encoder: Encoder,
        max_seconds: float,
        not_refined: str | None,
        cast: Cast,
    ) -> None:
        self.format = request.format
        self.sample_rate = encoder.sample_rate
        self.frames = 0
        self.marks = []
        self.progress = 0.0
        self.usage = Usage()
        self.not_refined = not_refined
        self._cast = cast
        self._text = utterance.text
        self._handle = handle
        self._shaper = shaper
        self._encoder = encoder
        self._max_seconds = max_seconds

    def chunks(self) -> Iterator[bytes]:
        with self._handle, self._logging_strays():
            for _, event in self._handle.events():
                match event:
                    case Audio(samples) if chunk := self._encode(self._shaper.push(samples)):
                        yield chunk
                    case WordMark():
                        self.marks.append(event)
                    case NewTurn(voice=voice, tempo=tempo):
                        if chunk := self._encode(self._shaper.restart(tempo)):
                            yield chunk
                        self._cast.prepare(voice)
                        self._wake()
                    case Progress(fraction):
                        self.progress = fraction
                    case Done(usage=usage):
                        self.usage = usage
        tail = self._encode(self._shaper.finish()) + self._encoder.finish()
        self.progress = 1.0
        if tail:
            yield tail

    def feed(self, text: str) -> None:
        self._text.feed(text)
        self._wake()

    def flush(self) -> None:
        self._text.flush()
        self._wake()

    def end(self) -> None:
        self._text.end()
        self._wake()

    def close(self) -> None:
        self._handle.close()

    @contextmanager
    def _logging_strays(self) -> Iterator[None]:
        try:
            yield
        finally:
            if count := self._text.strays:
                message = "Stray words, transliterated or skipped: %d"
                logger.info(message, count, extra={"fields": {"stray_words": count}})

    def _wake(self) -> None:
        if self._cast.choose_native():
            self._handle.text_arrived()

    def _encode(self, samples: Samples) -> bytes:
        self.frames += len(samples)
        check_seconds(self.seconds, self._max_seconds)
        return self._encoder.push(samples)


def least_seconds(text: str, speed: float) -> float:
    """A lower bound on how long the text takes to say, for refusing a long one at once."""
    letters, pauses, highest_rate = measure(text)
    speed *= highest_rate
    # A higher speed may shorten the pauses too, but a lower one need not lengthen them.
    return letters / _LETTERS_A_SECOND / speed + pauses / max(1.0, speed)


def check_seconds(seconds: float, limit: float) -> None:
    """A limit of 0 is none."""
    if 0 < limit < seconds:
        raise TooLarge(
            f"the speech is longer than the limit of {limit:g} s: "
            "send less text, or ask for a higher speed or shorter pauses"
        )
