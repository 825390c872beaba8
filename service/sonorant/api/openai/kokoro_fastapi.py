"""Kokoro-FastAPI's own routes: speech with word times, dialogues, and its probe."""

import json
from base64 import b64encode
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Annotated

from kui.wsgi import HttpResponse, JSONResponse, StreamResponse
from pydantic import AliasChoices, BaseModel, Field, StringConstraints
from pydantic.json_schema import SkipJsonSchema

from sonorant.api.http.bodies import JSON, Parsed
from sonorant.api.http.responses import (
    AUDIO_DOCS,
    audio_with_words,
    speak,
    speech_headers,
    stream_response,
    whole_audio,
)
from sonorant.api.openai.extensions import VoiceName
from sonorant.api.openai.speech import (
    OpenAISpeechRequest,
    SpeechFields,
    as_speech_request,
    create_speech,
)
from sonorant.api.translation import timed_word
from sonorant.synthesis.stream import SpeechStream
from sonorant.text.markup.forms import LONGEST_PAUSE
from sonorant_client.schema import TimedWord


class CaptionedSpeechRequest(SpeechFields):
    stream: bool = True
    """Send an object on a line of its own for each piece of audio, and not one for all of it."""
    return_timestamps: bool = True


class WordTimestamp(BaseModel, use_attribute_docstrings=True):
    word: str
    """As written, with its punctuation."""
    start_time: float
    """In seconds from the start of the whole audio."""
    end_time: float


class CaptionedSpeech(BaseModel, use_attribute_docstrings=True):
    audio: str
    """The file, or its next piece, in base64."""
    audio_format: str
    """Its media type, such as `audio/mpeg`."""
    timestamps: list[WordTimestamp]
    """Each word comes no later than its audio."""


def captioned_speech(
    body: Parsed[CaptionedSpeechRequest],
) -> Annotated[HttpResponse, JSONResponse[200, {}, CaptionedSpeech]]:
    """Speak a text and time its words, for clients of Kokoro-FastAPI"""
    request = as_speech_request(body)
    request = replace(request, streamed=body.stream, timestamps=body.return_timestamps)
    speech = speak(request, body.input)
    headers = speech_headers(request, speech)
    if body.stream:
        return stream_response(_lines(speech, body.return_timestamps), JSON, headers)
    blocks, size = whole_audio(speech, request, body.input)
    words = map(timed_word, speech.marks if body.return_timestamps else ())
    # The audio may be too large to hold in memory, so it is written into its place in the JSON.
    head, quote, tail = _line(speech, b"", words).partition(b'"",')
    head, tail = head + quote[:1], quote[1:] + tail
    length = len(head) + 4 * ((size + 2) // 3) + len(tail)
    pieces = chain([head], map(b64encode, blocks), [tail])
    return StreamResponse(pieces, 200, headers | {"Content-Length": str(length)}, JSON)


def _lines(speech: SpeechStream, timed: bool) -> Iterator[bytes]:
    for audio, words in audio_with_words(speech, speech.chunks()):
        if audio or (words and timed):
            yield _line(speech, audio, words if timed else ())


def _line(speech: SpeechStream, audio: bytes, words: Iterable[TimedWord]) -> bytes:
    timestamps = [WordTimestamp(word=w.text, start_time=w.start, end_time=w.end) for w in words]
    reply = CaptionedSpeech(
        audio=b64encode(audio).decode(), audio_format=speech.media_type, timestamps=timestamps
    )
    return f"{json.dumps(reply.model_dump())}\n".encode()


class Turn(BaseModel):
    voice: VoiceName = Field(validation_alias=AliasChoices("voice", "voice_id"))
    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class DialogueRequest(OpenAISpeechRequest):
    turns: list[Turn] = Field(min_length=1, validation_alias=AliasChoices("turns", "inputs"))
    pause_between_turns: float = Field(default=0.0, ge=0, le=LONGEST_PAUSE)
    """In seconds."""
    input: SkipJsonSchema[str] = ""
    voice: SkipJsonSchema[str] = ""


def dialogue(body: Parsed[DialogueRequest]) -> Annotated[HttpResponse, {200: AUDIO_DOCS}]:
    """Speak turns in their own voices, for clients of Kokoro-FastAPI"""
    gap = f" [pause:{body.pause_between_turns:.3f}s] " if body.pause_between_turns else " "
    text = gap.join(f"[voice:{turn.voice}] {turn.text}" for turn in body.turns)
    fields = dict(body) | {"input": text, "voice": body.turns[0].voice}
    return create_speech(OpenAISpeechRequest.model_validate(fields))


def probe() -> Annotated[HttpResponse, {200: {"description": "`status` is always `ok`."}}]:
    """Answer as Kokoro-FastAPI does, for clients that list its voices only if they detect it"""
    return JSONResponse({"status": "ok"})
