"""`Speech` across a call: the replica makes and encodes it, and the front reads a mirror."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any, Self, cast

from sonorant.audio.encode import AudioFormat, complete
from sonorant.engines.interface import Usage, WordMark
from sonorant.server.cluster.call import Call
from sonorant.server.cluster.replica import Context
from sonorant.synthesis.speech import Speech

_MIRRORED = ("media_type", "sample_rate", "seconds", "progress", "usage")


def relay(speech: Speech, context: Context) -> Generator[tuple[bytes, list[WordMark], Any]]:
    """On the replica: each chunk with its new marks, between an opening and a closing state."""
    sent = 0

    def item(chunk: bytes) -> tuple[bytes, list[WordMark], Any]:
        nonlocal sent
        marks, sent = speech.marks[sent:], len(speech.marks)
        return chunk, marks, {name: getattr(speech, name) for name in _MIRRORED}

    with speech:
        context.speech = speech
        yield item(b"")
        yield from map(item, speech.chunks())
        yield item(b"")


class RemoteSpeech:
    """Like `Speech`, it is made once the voice is prepared."""

    media_type: str
    sample_rate: int
    seconds: float
    progress: float
    usage: Usage

    def __init__(self, call: Call, format: AudioFormat) -> None:
        self._call = call
        self._format = format
        self._items = call.items()
        self.marks: list[WordMark] = []
        vars(self).update(next(self._items)[2])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def events(self) -> Iterator[bytes | WordMark]:
        with closing(self):
            for chunk, marks, state in self._items:
                vars(self).update(state)
                self.marks += marks
                yield from marks
                if chunk:
                    yield chunk

    def chunks(self) -> Iterator[bytes]:
        return (event for event in self.events() if isinstance(event, bytes))

    def whole(self) -> bytes:
        streamed = b"".join(self.chunks())
        return complete(self._format, streamed, round(self.seconds * self.sample_rate))

    def feed(self, text: str) -> None:
        self._steer(lambda speech: speech.feed(text))

    def flush(self) -> None:
        self._steer(Speech.flush)

    def end(self) -> None:
        self._steer(Speech.end)

    def close(self) -> None:
        self._call.close()

    def _steer(self, action: Callable[[Speech], None]) -> None:
        self._call.steer(lambda context: action(cast(Speech, context.speech)))
