"""Server-sent events, for every API family that streams them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from kui.wsgi import HttpResponse, StreamResponse, request

from sonorant.api import context
from sonorant.api.errors import OPENAI_PATHS, error_body, explain

Event = Mapping[str, Any]

EVENT_STREAM = "text/event-stream"
_LARGEST_AUDIO = 32 * 1024  # in base64, still under the 64 KiB a line that some readers allow


def event_response(events: Iterator[Event]) -> HttpResponse:
    """The first event is awaited here, while a failure can still become an error reply."""
    return unbuffered(_lines(chain([next(events)], events)))


def unbuffered(framed: Iterable[bytes]) -> HttpResponse:
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamResponse(framed, 200, headers, EVENT_STREAM)


def event_line(event: Event) -> bytes:
    # In ASCII, no text can hold what a reader takes for the end of a line.
    return f"data: {json.dumps(event)}\n\n".encode()


def audio_slices(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The audio in pieces that each fit an event."""
    for chunk in chunks:
        for start in range(0, len(chunk), _LARGEST_AUDIO):
            yield chunk[start : start + _LARGEST_AUDIO]


def _lines(events: Iterator[Event]) -> Iterator[bytes]:
    try:
        yield from map(event_line, events)
    except Exception as error:
        status, cause = explain(error)
        context.peer().failed(status)
        body = error_body(status, cause, path := request["PATH_INFO"])
        if path.startswith(OPENAI_PATHS):
            yield event_line({"type": "error", **body})
        else:
            yield b"event: error\n" + event_line(body)
        # Many readers skip the events that they do not know, so the connection is cut as well.
        raise
