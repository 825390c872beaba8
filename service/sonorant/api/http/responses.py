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
from sonorant.api.translation import timed_word
from sonorant.audio.encode import complete
from sonorant.errors import StorageError, TooLarge
from sonorant.synthesis.request import SpeechRequest
from sonorant.synthesis.speech import least_seconds
from sonorant.synthesis.stream import SpeechStream
from sonorant_client.schema import TimedWord

Event = Mapping[str, Any]

EVENT_STREAM = "text/event-stream"
AUDIO_DOCS = {
    "description": "The audio, in the format asked for.",
    "content": {"audio/*": {"schema": {"type": "string", "format": "binary"}}},
}
# Some clients limit a line to 64 KiB, and this much audio stays under that in base64.
_EVENT_AUDIO_BYTES = 32 * 1024
_IN_MEMORY_BYTES = 2**20
_HEADER_BYTES = 2048
_BLOCK_BYTES = 96 * 1024
"""A multiple of three, so that the blocks can be put into base64 one by one."""


class MsgpackResponse(SmallResponse[Any]):
    media_type = MSGPACK

    def render(self, content: Any) -> bytes:
        return ormsgpack.packb(content)


def stream_response(pieces: Iterator[bytes], kind: str, headers: Mapping[str, str]) -> HttpResponse:
    """It waits for the first piece, so that a failure before that gets an error status."""
    unbuffered = {**headers, "X-Accel-Buffering": "no"}  # or nginx holds the first audio back
    if kind == EVENT_STREAM:
        unbuffered["Cache-Control"] = "no-store"
    return StreamResponse(chain([next(pieces, b"")], pieces), 200, unbuffered, kind)


def event_response(events: Iterator[Event], headers: Mapping[str, str]) -> HttpResponse:
    """A failure after the first event becomes an event itself."""
    return stream_response(_lines(chain([next(events)], events)), EVENT_STREAM, headers)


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
    refinement = {"X-Refinement": _quoted(speech.refinement)} if speech.refinement else {}
    return refinement | warning_header(speech.warnings)


def warning_header(warnings: Sequence[str]) -> dict[str, str]:
    text = "; ".join(warning.removesuffix(".") for warning in warnings)
    return {"X-Warning": _quoted(text)} if text else {}


def _quoted(text: str) -> str:
    """A header may quote a voice's id or a text. Proxies refuse a long one."""
    encoded = quote(text, " ,:;'()", errors="replace")
    return encoded if len(encoded) <= _HEADER_BYTES else _quoted(text[: len(text) * 3 // 4] + "...")


def audio_response(
    request: SpeechRequest, text: str, *, stream: bool | None, plays_wav: bool = False
) -> HttpResponse:
    """Speak `text` into a response.

    Only a whole WAV or FLAC has true sizes in its header, which clients that save the file need.
    So unless the client has chosen, those are whole, but for one that `plays_wav` as it arrives.
    """
    if stream is None:
        stream = plays_wav if request.format == "wav" else request.format != "flac"
    speech = speak(replace(request, streamed=stream), text)
    headers = {"Content-Disposition": f"attachment; filename=audio.{request.format}"}
    headers |= speech_headers(request, speech)
    if stream:
        return stream_response(speech.chunks(), speech.media_type, headers)
    blocks, size = whole_audio(speech, request, text)
    return StreamResponse(blocks, 200, headers | {"Content-Length": str(size)}, speech.media_type)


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
