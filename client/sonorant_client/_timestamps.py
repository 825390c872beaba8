"""Speech with word timestamps, and reading it from server-sent events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sonorant_client._http import api_error
from sonorant_client.errors import ServerError
from sonorant_client.schema import ErrorReply, TimedWord, TimestampEvent


@dataclass(frozen=True)
class TimedSpeech:
    """Audio, whole or a piece of a stream, and the words that were timed with it."""

    audio: bytes = field(repr=False)
    words: list[TimedWord]


def joined(pieces: Sequence[TimedSpeech]) -> TimedSpeech:
    audio = b"".join(piece.audio for piece in pieces)
    return TimedSpeech(audio, [word for piece in pieces for word in piece.words])


class EventReader:
    """Reads the server's events, each a line or two and a blank line, from bytes cut anywhere."""

    def __init__(self) -> None:
        self._unread = b""

    def feed(self, chunk: bytes) -> Iterator[TimedSpeech]:
        *events, self._unread = (self._unread + chunk).split(b"\n\n")
        return map(_piece_of, events)


def _piece_of(event: bytes) -> TimedSpeech:
    """What an event carries. An `error` event raises."""
    head, _, data = event.partition(b"data:")
    try:
        if head.strip() == b"event: error":
            reply = ErrorReply.model_validate_json(data)
            raise api_error(reply.statusCode, reply.message)
        piece = TimestampEvent.model_validate_json(data)
    except ValueError as error:
        raise ServerError(200, "the stream's events are not a Sonorant server's") from error
    return TimedSpeech(piece.audio_base64, piece.alignment.segments)
