"""Speech with the times of its words, as the server-sent events that Fish's SDK reads."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Annotated

from kui.wsgi import Body, HttpResponse, StreamResponse

from sonorant.api import context
from sonorant.api.errors import error_body, explain
from sonorant.api.routing import Route
from sonorant.api.speech import speak, speech_request
from sonorant.engines.catalogue import Model
from sonorant.engines.interface import WordMark
from sonorant.synthesis.speech import Speech
from sonorant_client.schema import Alignment, ServeTTSRequest, TimedWord, TimestampEvent

_EVENT_STREAM = "text/event-stream"
_LARGEST_AUDIO = 32 * 1024  # in base64, still under the 64 KiB a line that some readers allow
_DOCS = {
    "description": "Events with `audio_base64`, and the words timed so far in `alignment`.",
    "content": {_EVENT_STREAM: {"schema": {"type": "string"}}},
}


def with_timestamps(
    body: Annotated[ServeTTSRequest, Body(exclusive=True)],
) -> Annotated[HttpResponse, {200: _DOCS}]:
    """Speak a text, and time its words

    Each word comes as it was written, with its offset in the text, no later than its audio.
    """
    require_timestamps(context.synthesizer().model)
    speech = speak(speech_request(body), body.text)
    events = _events(speech, body.text, whole=body.streaming is False)
    # The first is awaited here, while a failure can still become an error reply.
    lines = _lines(chain([next(events)], events))
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamResponse(lines, 200, headers, _EVENT_STREAM)


def require_timestamps(model: Model) -> None:
    model.require("timestamps", "time its words")


def timed_word(mark: WordMark) -> TimedWord:
    start, end = round(mark.start, 3), round(mark.end, 3)
    return TimedWord(text=mark.word.written, offset=mark.word.start, start=start, end=end)


def _events(speech: Speech, text: str, *, whole: bool) -> Iterator[TimestampEvent]:
    # To Fish's SDK, an event replaces the words of any earlier one with its number.
    for number, (audio, words) in enumerate(_pieces(speech, whole)):
        covered = text[words[0].offset : words[-1].offset + len(words[-1].text)] if words else ""
        alignment = Alignment(segments=words, audio_duration=round(speech.seconds, 3))
        yield TimestampEvent(
            audio_base64=audio, alignment=alignment, content=covered, chunk_seq=number
        )


def _pieces(speech: Speech, whole: bool) -> Iterator[tuple[bytes, list[TimedWord]]]:
    """The audio in small pieces, each with the words that were timed since the last."""
    sent = 0
    for chunk in [speech.whole()] if whole else speech.chunks():
        for start in range(0, len(chunk), _LARGEST_AUDIO):
            marks, sent = speech.marks[sent:], len(speech.marks)
            yield chunk[start : start + _LARGEST_AUDIO], list(map(timed_word, marks))
    yield b"", list(map(timed_word, speech.marks[sent:]))  # it carries the final duration


def _lines(events: Iterator[TimestampEvent]) -> Iterator[bytes]:
    try:
        for event in events:
            # In ASCII, no word can hold what a reader takes for the end of a line.
            yield f"data: {json.dumps(event.model_dump(mode='json'))}\n\n".encode()
    except Exception as error:
        yield f"event: error\ndata: {json.dumps(error_body(*explain(error)))}\n\n".encode()


ROUTES = (Route("POST", "/v1/tts/stream/with-timestamp", with_timestamps),)
