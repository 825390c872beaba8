"""Reading a streamed chat."""

from collections.abc import Iterator

import ormsgpack

from sonorant_client.errors import ServerError
from sonorant_client.schema import ServeStreamResponse


class ChatReader:
    """Reads msgpack events, each after its length in four bytes, from bytes cut anywhere."""

    def __init__(self) -> None:
        self._unread = bytearray()

    def feed(self, chunk: bytes) -> Iterator[ServeStreamResponse]:
        self._unread += chunk
        while len(self._unread) >= (end := 4 + int.from_bytes(self._unread[:4], "little")):
            packed = self._unread[4:end]
            del self._unread[:end]
            yield _event(packed)


def _event(packed: bytearray) -> ServeStreamResponse:
    """An event that reports a failure raises."""
    try:
        event = ServeStreamResponse.model_validate(ormsgpack.unpackb(packed))
    except ValueError as error:
        raise ServerError(200, "the stream's events are not a Sonorant server's") from error
    if event.finish_reason == "error":
        raise ServerError(500, str((event.stats or {}).get("error", "the reply failed")))
    return event
