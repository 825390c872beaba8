"""Speech with the times of its words, as the server-sent events that Fish's SDK reads."""

from collections.abc import Iterator
from typing import Annotated

from kui.wsgi import Body, HttpResponse

from sonorant.api import context
from sonorant.api.events import EVENT_STREAM, Event, audio_slices, event_response
from sonorant.api.routing import Route
from sonorant.api.speech import speak, speech_request
from sonorant.api.whole import whole_audio
from sonorant.engines.catalogue import Model
from sonorant.engines.interface import WordMark
from sonorant.synthesis.speech import Speech
from sonorant_client.schema import Alignment, ServeTTSRequest, TimedWord, TimestampEvent

_DOCS = {
    "description": "Events with `audio_base64`, and the words timed so far in `alignment`.",
    "content": {EVENT_STREAM: {"schema": {"type": "string"}}},
}


def with_timestamps(
    body: Annotated[ServeTTSRequest, Body(exclusive=True)],
) -> Annotated[HttpResponse, {200: _DOCS}]:
    """Speak a text, and time its words

    Each word comes as it was written, with its offset in the text, no later than its audio.
    """
    require_timestamps(context.synthesizer().model)
    how = speech_request(body)
    speech = speak(how, body.text)
    chunks = whole_audio(speech, how, body.text)[0] if body.streaming is False else speech.chunks()
    return event_response(_events(speech, body.text, chunks))


def require_timestamps(model: Model) -> None:
    model.require("timestamps", "time its words")


def timed_word(mark: WordMark) -> TimedWord:
    start, end = round(mark.start, 3), round(mark.end, 3)
    return TimedWord(text=mark.word.written, offset=mark.word.start, start=start, end=end)


def _events(speech: Speech, text: str, chunks: Iterator[bytes]) -> Iterator[Event]:
    # To Fish's SDK, an event replaces the words of any earlier one with its number.
    for number, (audio, words) in enumerate(_pieces(speech, chunks)):
        covered = text[words[0].offset : words[-1].offset + len(words[-1].text)] if words else ""
        alignment = Alignment(segments=words, audio_duration=round(speech.seconds, 3))
        yield TimestampEvent(
            audio_base64=audio, alignment=alignment, content=covered, chunk_seq=number
        ).model_dump(mode="json")


def _pieces(speech: Speech, chunks: Iterator[bytes]) -> Iterator[tuple[bytes, list[TimedWord]]]:
    """The audio in small pieces, each with the words that were timed since the last."""
    sent = 0
    for audio in audio_slices(chunks):
        marks, sent = speech.marks[sent:], len(speech.marks)
        yield audio, list(map(timed_word, marks))
    yield b"", list(map(timed_word, speech.marks[sent:]))  # it carries the final duration


ROUTES = (Route("POST", "/v1/tts/stream/with-timestamp", with_timestamps),)
