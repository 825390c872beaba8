"""OpenAI's `/v1/audio/speech`, with the fields that Xinference's client adds to it."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from types import MappingProxyType
from typing import Annotated, Any, Literal

from kui.wsgi import Body, HttpResponse, UploadFile
from kui.wsgi import request as http_request
from pydantic import BaseModel, Field, field_validator, model_validator

from sonorant.api.http import context
from sonorant.api.http.bodies import check_json
from sonorant.api.http.responses import (
    Event,
    audio_docs,
    audio_response,
    audio_slices,
    event_response,
    speak,
)
from sonorant.api.translation import speech_request
from sonorant.errors import UnknownVoice, Unsupported
from sonorant.synthesis.protocol import SpeechStream
from sonorant.synthesis.request import MAX_SPEED, MIN_SPEED
from sonorant_client.schema import AudioFormat, Prosody, ServeReferenceAudio, ServeTTSRequest

_SAMPLE_RATE = 24_000
STAND_INS = MappingProxyType(
    {
        "alloy": "wren",
        "ash": "finch",
        "ballad": "rook",
        "cedar": "heron",
        "coral": "linnet",
        "echo": "heron",
        "fable": "rook",
        "marin": "wren",
        "nova": "linnet",
        "onyx": "osprey",
        "sage": "robin",
        "shimmer": "robin",
        "verse": "finch",
    }
)
"""The built-in voice that speaks for each of OpenAI's names."""


class XinferenceKwargs(BaseModel, use_attribute_docstrings=True):
    prompt_text: str | None = None
    """What `prompt_speech` says. If empty, the server transcribes it."""
    instruct_text: str | None = None
    """The same as `instructions`."""
    language: str | None = None
    seed: int | None = None


class XinferenceFields(BaseModel, use_attribute_docstrings=True):
    prompt_speech: UploadFile | None = None
    """A recording of the voice to speak in, as the file of a multipart form. Wins over `voice`."""
    prompt_latent: UploadFile | None = None
    """Refused: a voice comes from a recording."""
    kwargs: XinferenceKwargs = Field(default_factory=XinferenceKwargs)
    """An object, or its JSON in a string."""

    @field_validator("kwargs", mode="before")
    @classmethod
    def _parse(cls, kwargs: Any) -> Any:
        if isinstance(kwargs, str):
            check_json(kwargs, context.settings())
            return XinferenceKwargs.model_validate_json(kwargs or "{}")
        return kwargs


class CustomVoice(BaseModel):
    id: str


class OpenAISpeechRequest(XinferenceFields):
    input: str
    """The text to speak."""
    voice: str | CustomVoice = ""
    """The id of a voice, or one of OpenAI's names. If empty, one of the text's language."""
    response_format: AudioFormat = "mp3"
    """All are mono at 24,000 Hz. `pcm` is bare 16-bit little-endian samples."""
    speed: float = Field(default=1.0, ge=MIN_SPEED, le=MAX_SPEED)
    """A multiple of the voice's own pace, 0.25 to 4."""
    instructions: str | None = None
    """How to speak, in words, for models that follow instructions."""
    stream_format: Literal["audio", "sse"] | None = None
    """Stream the file itself, or events that carry it in base64."""
    stream: bool | None = None
    """If neither this nor `stream_format` is given, all but WAV and FLAC stream."""
    language: str | None = None
    """The language of the text, such as `en` or `zh`. Detected if left out."""
    seed: int | None = None
    """The same seed gives the same audio on one machine."""
    top_k: int | None = None
    """As in `/v1/tts`."""
    ras_win_len: int | None = None
    """As in `/v1/tts`."""
    ras_win_max_num_repeat: int | None = None
    """As in `/v1/tts`."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: value for key, value in data.items() if value is not None}
        return data


def create_speech(
    body: Annotated[OpenAISpeechRequest, Body(exclusive=True)],
) -> Annotated[HttpResponse, audio_docs()]:
    """Speak a text, for clients of OpenAI and Xinference

    The body is JSON, or a multipart form if it has a recording. `model` may be any name.
    """
    request = speech_request(_as_tts(body))
    if body.stream_format == "sse":
        return event_response(_events(speak(request, body.input)))
    return audio_response(request, body.input, stream=_should_stream(body))


def _as_tts(body: OpenAISpeechRequest) -> ServeTTSRequest:
    references = _references(body)
    voice = body.voice if isinstance(body.voice, str) else body.voice.id
    return ServeTTSRequest(
        text=body.input,
        references=references,
        reference_id=None if references else _voice_id(voice),
        language=body.language or body.kwargs.language,
        instructions=body.instructions or body.kwargs.instruct_text,
        seed=body.kwargs.seed if body.seed is None else body.seed,
        top_k=body.top_k,
        ras_win_len=body.ras_win_len,
        ras_win_max_num_repeat=body.ras_win_max_num_repeat,
        prosody=Prosody(speed=body.speed),
        format=body.response_format,
        sample_rate=_SAMPLE_RATE,
    )


def _references(body: XinferenceFields) -> list[ServeReferenceAudio]:
    if body.prompt_latent is not None:
        raise Unsupported("`prompt_latent` cannot be used: send a recording as `prompt_speech`")
    audio = b"" if body.prompt_speech is None else body.prompt_speech.read()
    return [ServeReferenceAudio(audio=audio, text=body.kwargs.prompt_text or "")] if audio else []


def _voice_id(name: str) -> str | None:
    """The voice that a request means by `name`, or None for the default."""
    if name not in STAND_INS:
        return name or None
    library = context.service().voices
    with suppress(UnknownVoice):
        return library.get(name).id
    built_in = {voice.name for voice in library.built_in()}
    return STAND_INS[name] if STAND_INS[name] in built_in else None


def _should_stream(body: OpenAISpeechRequest) -> bool:
    if body.stream is not None:
        return body.stream
    if body.stream_format:
        return True
    # Only a whole WAV or FLAC has true sizes. OpenAI's Python SDK sends this header when its
    # caller reads the reply as it arrives.
    if body.response_format == "wav":
        return http_request.headers.get("x-stainless-raw-response") == "stream"
    return body.response_format != "flac"


def _events(speech: SpeechStream) -> Iterator[Event]:
    for audio in audio_slices(speech.chunks()):
        yield {"type": "speech.audio.delta", "audio": base64.b64encode(audio).decode()}
    usage = {"input_tokens": speech.usage.input_tokens, "output_tokens": speech.usage.output_tokens}
    usage["total_tokens"] = sum(usage.values())
    yield {"type": "speech.audio.done", "usage": usage}
