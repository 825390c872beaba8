"""Server-sent events, as OpenAI frames them."""

import json
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from kui.wsgi import HttpResponse, StreamResponse, request

from sonorant.api.errors import error_body, explain

Event = Mapping[str, Any]


def event_response(events: Iterator[Event]) -> HttpResponse:
    """The first event is awaited here, while a failure can still become an error reply."""
    lines = _lines(chain([next(events)], events), request["PATH_INFO"])
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamResponse(lines, 200, headers, "text/event-stream")


def _lines(events: Iterator[Event], path: str) -> Iterator[bytes]:
    try:
        yield from map(_line, events)
    except Exception as error:
        yield _line({"type": "error", **error_body(*explain(error), path)})
        # Many readers skip the events that they do not know, so the connection is cut as well.
        raise


def _line(event: Event) -> bytes:
    return f"data: {json.dumps(event)}\n\n".encode()
