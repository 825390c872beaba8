"""What several API families send: msgpack, server-sent events, and audio, streamed or whole."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import Any
from urllib.parse import quote

import ormsgpack
from baize.wsgi import SmallResponse
from kui.wsgi import HttpResponse, StreamResponse
from kui.wsgi import request as http_request

from sonorant.api.http import context
from sonorant.api.http.bodies import MSGPACK
from sonorant.api.http.errors import OPENAI_PATHS, error_body, explain
from sonorant.api.http.forms import discard
from sonorant.api.translation import refinement_outcome, timed_word
from sonorant.audio.encode import complete
from sonorant.errors import StorageError, TooLarge
from sonorant.synthesis.request import SpeechRequest
from sonorant.synthesis.speech import least_seconds
from sonorant.synthesis.stream import SpeechStream
from sonorant_client.schema import TimedWord

Event = Mapping[str, Any]

EVENT_STREAM = "text/event-stream"
# Some clients limit a line to 64 KiB, and this much audio stays under that in base64.
_EVENT_AUDIO_BYTES = 32 * 1024
_IN_MEMORY_BYTES = 2**20
_HEADER_BYTES = 2048
_BLOCK_BYTES = 64 * 1024


class MsgpackResponse(SmallResponse[Any]):
    media_type = MSGPACK

    def render(self, content: Any) -> bytes:
        return ormsgpack.packb(content)


def event_response(
    events: Iterator[Event], headers: Mapping[str, str] | None = None
) -> HttpResponse:
    """Stream `events`. It waits for the first, so that a failure before it gets an error status."""
    response = unbuffered_response(_lines(chain([next(events)], events)))
    response.headers.update(headers or {})
    return response


def unbuffered_response(framed: Iterable[bytes]) -> HttpResponse:
    """Stream events that are already encoded, asking proxies not to buffer them."""
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamResponse(framed, 200, headers, EVENT_STREAM)


def event_line(event: Event) -> bytes:
    # `json.dumps` escapes all but ASCII, so no client can split the line at U+2028 or the like.
    return f"data: {json.dumps(event)}\n\n".encode()


def audio_slices(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The audio in pieces that each fit an event."""
    for chunk in chunks:
        for start in range(0, len(chunk), _EVENT_AUDIO_BYTES):
            yield chunk[start : start + _EVENT_AUDIO_BYTES]


def audio_with_words(
    speech: SpeechStream, chunks: Iterator[bytes]
) -> Iterator[tuple[bytes, list[TimedWord]]]:
    """The audio in small pieces, each with the words that were timed since the last."""
    sent = 0
    for audio in audio_slices(chunks):
        marks, sent = speech.marks[sent:], len(speech.marks)
        yield audio, list(map(timed_word, marks))
    yield b"", list(map(timed_word, speech.marks[sent:]))  # for the final duration


def _lines(events: Iterator[Event]) -> Iterator[bytes]:
    try:
        yield from map(event_line, events)
    except Exception as error:
        status, cause = explain(error)
        context.peer().failed(status)
        body = error_body(status, cause, path := http_request["PATH_INFO"])
        if path.startswith(OPENAI_PATHS):
            yield event_line({"type": "error", **body})
        else:
            yield b"event: error\n" + event_line(body)
        # Many readers skip the events that they do not know, so the connection is cut as well.
        raise


def speak(request: SpeechRequest, text: str) -> SpeechStream:
    """Start speech that ends with the current response, or when the client hangs up."""
    speech = context.service().speak(request, text, caller=context.caller())
    http_request.exit_stack.enter_context(speech)
    return speech


def speech_headers(request: SpeechRequest, speech: SpeechStream) -> dict[str, str]:
    refinement = {"X-Refinement": _quoted(refinement_outcome(speech))} if request.refine else {}
    return refinement | warning_header(speech.warnings)


def warning_header(warnings: Sequence[str]) -> dict[str, str]:
    text = "; ".join(warning.removesuffix(".") for warning in warnings)
    return {"X-Warning": _quoted(text)} if text else {}


def _quoted(text: str) -> str:
    """A header may quote a voice's id or a text. Proxies refuse a long one."""
    encoded = quote(text, " ,:;'()", errors="replace")
    return encoded if len(encoded) <= _HEADER_BYTES else _quoted(text[: len(text) * 3 // 4] + "...")


def audio_response(request: SpeechRequest, text: str, *, stream: bool) -> HttpResponse:
    """Speak `text` into a response.

    It waits for the first audio, so that a failure before that gets an error status.
    """
    speech = speak(replace(request, streamed=stream), text)
    headers = {"Content-Disposition": f"attachment; filename=audio.{request.format}"}
    headers |= speech_headers(request, speech)
    if not stream:
        blocks, size = whole_audio(speech, request, text)
        headers["Content-Length"] = str(size)
        return StreamResponse(blocks, 200, headers, speech.media_type)
    headers["X-Accel-Buffering"] = "no"  # or nginx holds the first audio back
    chunks = speech.chunks()
    return StreamResponse(chain([next(chunks, b"")], chunks), 200, headers, speech.media_type)


def audio_docs() -> dict[int, Any]:
    """For the return annotation of a view that answers with audio."""
    audio = {"audio/*": {"schema": {"type": "string", "format": "binary"}}}
    return {200: {"description": "The audio, in the format asked for.", "content": audio}}


def whole_audio(
    speech: SpeechStream, request: SpeechRequest, text: str
) -> tuple[Iterator[bytes], int]:
    """The whole file in blocks, with true sizes in its header, and its length in bytes.

    It is spooled to disk beyond a megabyte.
    """
    if request.format in ("wav", "pcm"):
        _check_size(2 * speech.sample_rate * least_seconds(text, request.speed))
    file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
    http_request.exit_stack.callback(discard, file)
    try:
        for chunk in speech.chunks():
            _check_size(file.tell() + len(chunk))
            file.write(chunk)
        size = file.tell()
        file.seek(0)
    except OSError as error:
        raise StorageError(
            f"the temporary folder cannot hold the reply ({error.strerror}): stream it"
        ) from None
    read = partial(file.read, _BLOCK_BYTES)
    first = complete(request.format, read(), speech.frames)
    return chain([first], iter(read, b"")), size


def _check_size(size: float) -> None:
    if size > (limit := context.settings().max_reply_bytes):
        raise TooLarge(
            f"the audio is over the limit of {limit:,} bytes for a reply that is not streamed: "
            "stream it, or ask for a compressed format"
        )
