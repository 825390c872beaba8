"""Speech from a whole text: `/v1/tts`, its variant with timestamps, and the older `/v1/invoke`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

from kui.wsgi import HttpResponse
from pydantic import Field, field_validator

from sonorant.api.http import context
from sonorant.api.http.bodies import Parsed
from sonorant.api.http.responses import (
    AUDIO_DOCS,
    EVENT_STREAM,
    Event,
    audio_response,
    audio_with_words,
    event_response,
    speak,
    speech_headers,
    whole_audio,
)
from sonorant.api.translation import speech_request
from sonorant.errors import InvalidInput
from sonorant.synthesis.stream import SpeechStream
from sonorant_client.schema import (
    Alignment,
    ServeReferenceAudio,
    ServeTTSRequest,
    TimestampEvent,
)

_TIMESTAMP_DOCS = {
    "description": "Events with `audio_base64`, and the words timed so far in `alignment`.",
    "content": {EVENT_STREAM: {"schema": {"type": "string"}}},
}


def tts(body: Parsed[ServeTTSRequest]) -> Annotated[HttpResponse, {200: AUDIO_DOCS}]:
    """Speak a text

    In a named voice, in the voice of the reference audio, or in a built-in voice of its language.
    """
    request = speech_request(body, context.model_header())
    # Fish's SDKs, which send that header, play the reply as it arrives but never send `streaming`.
    is_sdk = context.model_header() is not None
    return audio_response(request, body.text, stream=body.streaming, plays_wav=is_sdk)


def with_timestamps(
    body: Parsed[ServeTTSRequest],
) -> Annotated[HttpResponse, {200: _TIMESTAMP_DOCS}]:
    """Speak a text, and time its words

    Each word comes as it was written, with its offset in the text, no later than its audio.
    """
    request = speech_request(body, context.model_header())
    request = replace(request, streamed=body.streaming is not False, timestamps=True)
    speech = speak(request, body.text)
    chunks = speech.chunks() if request.streamed else whole_audio(speech, request, body.text)[0]
    events = _timestamp_events(speech, body.text, chunks)
    return event_response(events, speech_headers(request, speech))


def _timestamp_events(speech: SpeechStream, text: str, chunks: Iterator[bytes]) -> Iterator[Event]:
    # Each event gets its own `chunk_seq`: Fish's SDK keeps only the latest words for each number.
    for number, (audio, words) in enumerate(audio_with_words(speech, chunks)):
        covered = text[words[0].offset : words[-1].offset + len(words[-1].text)] if words else ""
        alignment = Alignment(segments=words, audio_duration=round(speech.seconds, 3))
        yield TimestampEvent(
            audio_base64=audio, alignment=alignment, content=covered, chunk_seq=number
        ).model_dump(mode="json")


class InvokeRequest(ServeTTSRequest):
    speaker: str = ""
    """The id of a voice. It wins over `reference_audio`."""
    reference_audio: bytes = Field(default=b"", repr=False)
    """A whole audio file, in base64."""
    reference_text: str = ""
    """What the recording says. If empty, the server transcribes it."""
    streaming: bool | None = False
    """Send audio as it is made."""
    ref_json: str = ""
    """Refused, since it names a path on the server."""
    ref_base: str = ""
    """Refused, since it names a path on the server."""

    @field_validator("reference_audio", mode="before")
    @classmethod
    def _decode(cls, audio: Any) -> bytes:
        return ServeReferenceAudio(audio=audio).audio


def invoke(body: Parsed[InvokeRequest]) -> Annotated[HttpResponse, {200: AUDIO_DOCS}]:
    """Speak a text, for clients of Fish Speech 1.0 to 1.2"""
    if body.ref_json or body.ref_base:
        raise InvalidInput(
            "`ref_json` and `ref_base` name paths, and this server opens none for a request: "
            "send `reference_audio`, or the id of a stored voice as `speaker`"
        )
    body.reference_id = body.speaker or body.reference_id
    body.references += [ServeReferenceAudio(audio=body.reference_audio, text=body.reference_text)]
    body.streaming = bool(body.streaming)
    return tts(body)
