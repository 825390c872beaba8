"""OpenAI's `/v1/audio/speech`, which Xinference and Kokoro-FastAPI serve too."""

import base64
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Literal, Self

from kui.wsgi import HttpResponse
from kui.wsgi import request as http_request
from pydantic import BaseModel, Field, model_validator

from sonorant.api.http.bodies import Parsed
from sonorant.api.http.responses import (
    AUDIO_DOCS,
    Event,
    audio_response,
    audio_slices,
    event_response,
    speak,
    speech_headers,
)
from sonorant.api.openai.extensions import KokoroFastAPIFields, XinferenceFields
from sonorant.api.translation import speech_request
from sonorant.synthesis.request import MAX_SPEED, MIN_SPEED, SpeechRequest
from sonorant.synthesis.stream import SpeechStream
from sonorant_client.schema import AudioFormat, Prosody, ServeTTSRequest, _WireModel

_SAMPLE_RATE, _TELEPHONE_RATE = 24_000, 8_000
_SAME_KWARGS = {"temperature", "top_p", "repetition_penalty", "max_new_tokens", "chunk_length"}
ALIASES = {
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
    "中文女": "oriole",
    "中文男": "crane",
    "粤语女": "oriole",
    "日语男": "shrike",
    "韩语女": "egret",
    "英文女": "wren",
    "英文男": "heron",
}
"""The built-in voice that speaks for each of OpenAI's names, and of Xinference's for CosyVoice."""


class CustomVoice(BaseModel):
    id: str


class SpeechFields(XinferenceFields, KokoroFastAPIFields, _WireModel):
    input: str
    """The text to speak."""
    model: str | None = None
    """One that is served. A name such as `tts-1` leaves the choice to the server."""
    voice: str | CustomVoice = ""
    """A voice's id, one of OpenAI's names, or a mix. If empty, one of the text's language."""
    response_format: AudioFormat = "mp3"
    """All are mono. `pcm` is bare 16-bit little-endian samples, `mulaw` and `alaw` bare G.711."""
    sample_rate: int | None = Field(default=None, gt=0)
    """In Hz. If left out, 24,000, or 8,000 for `mulaw` and `alaw`."""
    speed: float = Field(default=1.0, ge=MIN_SPEED, le=MAX_SPEED)
    """A multiple of the voice's own pace, 0.25 to 4."""
    pitch: float = Field(default=0.0, ge=-12.0, le=12.0)
    """In semitones from the voice's own."""
    instructions: str | None = None
    """How to speak, in words, for models that follow instructions."""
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

    @property
    def voice_name(self) -> str:
        return self.voice if isinstance(self.voice, str) else self.voice.id

    @model_validator(mode="after")
    def _without_aliases(self) -> Self:
        if self.voice_aliases:
            self.voice, self.input = self.expand_aliases(self.voice_name, self.input)
        return self


class OpenAISpeechRequest(SpeechFields):
    stream_format: Literal["audio", "sse"] | None = None
    """Stream the file itself, or events that carry it in base64."""
    stream: bool | None = None
    """If neither this nor `stream_format` is given, all but WAV and FLAC stream."""


def create_speech(body: Parsed[OpenAISpeechRequest]) -> Annotated[HttpResponse, {200: AUDIO_DOCS}]:
    """Speak a text, for clients of OpenAI, Xinference and Kokoro-FastAPI

    The body is JSON, or a multipart form if it has a recording.
    """
    request = as_speech_request(body)
    if body.stream_format == "sse":
        speech = speak(request, body.input)
        return event_response(_events(speech), speech_headers(request, speech))
    stream = True if body.stream is None and body.stream_format else body.stream
    # OpenAI's Python SDK sends this when its caller reads the reply as it arrives.
    is_reading = http_request.headers.get("x-stainless-raw-response") == "stream"
    return audio_response(request, body.input, stream=stream, plays_wav=is_reading)


def as_speech_request(body: SpeechFields) -> SpeechRequest:
    kwargs, references = body.kwargs, body.references()
    usual_rate = _TELEPHONE_RATE if body.response_format in ("mulaw", "alaw") else _SAMPLE_RATE
    tts = ServeTTSRequest(
        **body.model_dump(include={"model", "top_k", "ras_win_len", "ras_win_max_num_repeat"}),
        **kwargs.model_dump(include=_SAME_KWARGS),
        text=body.input,
        references=references,
        reference_id=kwargs.reference_id or (None if references else body.voice_name),
        language=body.language or body.lang_code or kwargs.language,
        normalize=body.normalization_options.normalize and kwargs.normalize,
        instructions=body.instructions or kwargs.instruct_text,
        seed=kwargs.seed if body.seed is None else body.seed,
        prosody=Prosody(speed=body.speed, pitch=body.pitch),
        format=body.response_format,
        sample_rate=body.sample_rate or usual_rate,
    )
    return replace(speech_request(tts), volume_db=body.volume_db, aliases=dict(ALIASES))


def _events(speech: SpeechStream) -> Iterator[Event]:
    for audio in audio_slices(speech.chunks()):
        yield {"type": "speech.audio.delta", "audio": base64.b64encode(audio).decode()}
    usage = {"input_tokens": speech.usage.input_tokens, "output_tokens": speech.usage.output_tokens}
    usage["total_tokens"] = sum(usage.values())
    yield {"type": "speech.audio.done", "usage": usage}
