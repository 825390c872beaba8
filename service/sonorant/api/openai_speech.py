"""OpenAI's `/v1/audio/speech`, which Xinference's client calls too."""

import base64
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from kui.wsgi import Body, HttpResponse, request
from pydantic import BaseModel, Field, model_validator

from sonorant.api import xinference
from sonorant.api.events import Event, audio_slices, event_response
from sonorant.api.openai_voices import voice_id
from sonorant.api.routing import Route
from sonorant.api.speech import audio_docs, audio_response, speak, speech_request
from sonorant.synthesis.request import MAX_SPEED, MIN_SPEED
from sonorant.synthesis.speech import Speech
from sonorant_client.schema import AudioFormat, Prosody, ServeTTSRequest

_SAMPLE_RATE = 24_000


class CustomVoice(BaseModel):
    id: str


class OpenAISpeechRequest(xinference.XinferenceFields):
    input: str
    """The text to speak."""
    voice: str | CustomVoice = ""
    """The id of a voice, or one of OpenAI's names. If empty, the default voice."""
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
    how = speech_request(_as_tts(body))
    if body.stream_format == "sse":
        return event_response(_events(speak(how, body.input)))
    return audio_response(how, body.input, stream=_streams(body))


def _as_tts(body: OpenAISpeechRequest) -> ServeTTSRequest:
    references = xinference.references(body)
    voice = body.voice if isinstance(body.voice, str) else body.voice.id
    return ServeTTSRequest(
        text=body.input,
        references=references,
        reference_id=None if references else voice_id(voice),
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


def _streams(body: OpenAISpeechRequest) -> bool:
    if body.stream is not None:
        return body.stream
    if body.stream_format:
        return True
    # Only a whole WAV or FLAC has true sizes. OpenAI's Python SDK sends this header when its
    # caller reads the reply as it arrives.
    if body.response_format == "wav":
        return request.headers.get("x-stainless-raw-response") == "stream"
    return body.response_format != "flac"


def _events(speech: Speech) -> Iterator[Event]:
    for audio in audio_slices(speech.chunks()):
        yield {"type": "speech.audio.delta", "audio": base64.b64encode(audio).decode()}
    read, made = speech.usage.input_tokens, speech.usage.output_tokens
    usage = {"input_tokens": read, "output_tokens": made, "total_tokens": read + made}
    yield {"type": "speech.audio.done", "usage": usage}


ROUTES = (
    Route("POST", "/v1/audio/speech", create_speech, uploads=("prompt_speech", "prompt_latent")),
)
