"""The bodies of requests.

They take what Fish Speech's clients really send: a null means the default, an unknown field is
ignored, and a sampling value out of range is clamped.
"""

import base64
from io import IOBase
from os import PathLike
from typing import Annotated, Any, Literal, Self, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    WithJsonSchema,
    model_validator,
)

from sonorant_client._audio import Audio, read_audio

AudioFormat = Literal["wav", "pcm", "mp3", "opus", "flac", "aac", "mulaw", "alaw"]
BareFormat = Literal["pcm", "mulaw", "alaw"]


def _file_content(value: Any) -> Any:
    """A str is always base64, so that no request can name a path for the server to open.

    Only a Python program can pass a `Path` or an open file: no body is parsed into either.
    """
    if isinstance(value, PathLike | IOBase):
        return read_audio(cast(Audio, value))
    if not isinstance(value, str):
        return value
    try:
        return base64.b64decode("".join(value.split()), validate=True)
    except ValueError:
        raise ValueError(
            "audio sent as a string must be the file's content in base64 (in Python, pass a Path)"
        ) from None


def _to_base64(value: bytes) -> str:
    return base64.b64encode(value).decode()


def _clamped(low: float, high: float) -> AfterValidator:
    return AfterValidator(lambda value: min(max(value, low), high))


def _bits_a_second(value: int | None) -> int | None:
    """Clients count in kbit/s or in bit/s, and ask for the default with -1000."""
    if value is None or value <= 0:
        return None
    return value * 1000 if value < 1000 else value


def _on_or_off(value: object) -> object:
    """Fish 1.4 called the two settings `on-demand` and `never`."""
    return {"on-demand": "on", "never": "off"}.get(value, value) if type(value) is str else value


def _rectangular(codes: list[list[int]]) -> list[list[int]]:
    if len(set(map(len, codes))) != 1:
        raise ValueError("codes are a list of codebooks, each with the same number of frames")
    return codes


FileContent = Annotated[
    bytes,
    BeforeValidator(_file_content),
    PlainSerializer(_to_base64, when_used="json"),
    WithJsonSchema({"type": "string", "contentEncoding": "base64"}),
]
_Bitrate = Annotated[int | None, AfterValidator(_bits_a_second)]
_Name = Annotated[str | None, AfterValidator(lambda name: name or None)]
_Codebook = Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], Field(fail_fast=True)]
_Codes = Annotated[list[_Codebook], Field(fail_fast=True), AfterValidator(_rectangular)]


class _WireModel(BaseModel):
    model_config = ConfigDict(
        allow_inf_nan=False, hide_input_in_errors=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: value for key, value in data.items() if value is not None}
        return data


class ServeReferenceAudio(_WireModel):
    """A recording of the voice to speak in."""

    audio: FileContent = Field(repr=False)
    """A whole audio file: bytes in msgpack, base64 in JSON. If empty, the reference is ignored."""
    text: str = ""
    """What the recording says. If empty, the server transcribes it."""


class Prosody(_WireModel):
    """How fast, how loud and how high to speak."""

    speed: float = Field(default=1.0, ge=0.25, le=4.0)
    """A multiple of the voice's own pace, 0.25 to 4."""
    volume: float = Field(default=0.0, ge=-20.0, le=20.0)
    """A gain in dB, -20 to 20."""
    pitch: float = Field(default=0.0, ge=-12.0, le=12.0)
    """In semitones from the voice's own, -12 to 12."""


class ServeTTSRequest(_WireModel):
    """What to say, and how. Sampling fields that are left out take the model's own defaults."""

    text: str
    """The text to speak."""
    model: _Name = None
    """One that is served. If left out, the references and the language choose."""
    references: list[ServeReferenceAudio] = Field(default=[], fail_fast=True)
    """Recordings of one voice, used together. To a model with dialogue, each is a speaker."""
    reference_id: _Name = None
    """The id of a voice, or a mix such as `wren(2)+heron(1)`. It wins over `references`."""
    refine: bool | None = None
    """`true` waits for the refined voice, and `false` keeps the instant one. Else, the best."""
    language: _Name = None
    """The language of the text, such as `en` or `zh`. Detected if left out."""
    normalize: bool = True
    """Read numbers, dates, money, abbreviations, URLs and Markdown as a person would."""
    prosody: Prosody = Field(default_factory=Prosody)
    """Speed, volume and pitch."""
    seed: int | None = Field(default=None, ge=-(2**63), lt=2**64)
    """The same seed gives the same audio on one machine."""

    format: AudioFormat = "wav"
    """`pcm` is bare 16-bit little-endian samples; `opus` is in Ogg, `aac` in ADTS.

    `mulaw` and `alaw` are bare G.711, for telephones.
    """
    streaming: bool | None = None
    """Send audio as it is made. If left out, FLAC is whole, as is WAV without a `model` header."""
    sample_rate: int = Field(default=44_100, gt=0)
    """In Hz. If left out, `mulaw` and `alaw` are at 8,000. The audio is always mono."""
    mp3_bitrate: _Bitrate = None
    """In kbit/s or bit/s."""
    opus_bitrate: _Bitrate = None
    """In kbit/s or bit/s."""

    instructions: _Name = None
    """How to speak, in words, for models that follow instructions."""
    temperature: Annotated[float, _clamped(0.1, 1.0)] | None = None
    """Sampling temperature, clamped to 0.1-1."""
    top_p: Annotated[float, _clamped(0.1, 1.0)] | None = None
    """Nucleus sampling threshold, clamped to 0.1-1."""
    top_k: Annotated[int, _clamped(0, 2**16)] | None = None
    """Sample from this many likeliest tokens. 0 or less is no limit."""
    repetition_penalty: Annotated[float, _clamped(0.9, 2.0)] | None = None
    """Penalty on repeated tokens, clamped to 0.9-2."""
    ras_win_len: Annotated[int, _clamped(0, 2**16)] | None = None
    """Repetition-aware sampling: how many tokens back to look. 0 or less turns it off."""
    ras_win_max_num_repeat: Annotated[int, _clamped(1, 2**16)] | None = None
    """Repetition-aware sampling: how many repeats in that window force a new draw."""
    max_new_tokens: int | None = None
    """The most audio tokens for one segment of text."""

    chunk_length: float | None = None
    """The longest segment in characters, 20 to 1,000, on Fish's models. Others size their own."""
    latency: Literal["low", "normal", "balanced"] = "normal"
    """Accepted for Fish's clients; the first audio always comes as early as it can."""
    use_memory_cache: Annotated[Literal["on", "off"], BeforeValidator(_on_or_off)] = "off"
    """Accepted for Fish's clients; prepared voices are always cached."""

    @model_validator(mode="after")
    def _telephone_rate_by_default(self) -> Self:
        if self.format in ("mulaw", "alaw") and "sample_rate" not in self.model_fields_set:
            self.sample_rate = 8_000
            # It is still a default, which a change of format must not inherit.
            self.model_fields_set.remove("sample_rate")
        return self


class ServeASRRequest(_WireModel):
    """What to transcribe: one file in `audio`, or a batch of bare samples in `audios`."""

    audio: FileContent | None = Field(default=None, repr=False)
    """A whole audio file. The reply is JSON."""
    audio_format: BareFormat | None = None
    """If `audio` is mono samples with no header. `pcm` is 16-bit little-endian."""
    audios: list[FileContent] | None = Field(default=None, repr=False, fail_fast=True)
    """Clips of mono little-endian float16 samples. The reply is msgpack."""
    sample_rate: int = Field(default=44_100, ge=4_000, le=384_000)
    """Of `audios` or bare `audio`, in Hz. `pcm` must state it, and G.711 is at 8,000 otherwise."""
    language: _Name = None
    """The language spoken, such as `en` or `zh-TW`, or a choice: `en,fr`. Detected if left out."""
    prompt: str | None = None
    """Names and terms in it guide the spelling."""
    word_timestamps: bool = False
    """Also time each word of `audio`, in `words`."""
    ignore_timestamps: bool = False
    """Leave `segments` empty."""


class ServeVQGANEncodeRequest(_WireModel):
    """Audio to turn into the codec's tokens."""

    audios: list[FileContent] = Field(repr=False, fail_fast=True)
    """Whole audio files."""


class ServeVQGANDecodeRequest(_WireModel):
    """The codec's tokens to turn into audio."""

    tokens: list[_Codes] = Field(repr=False, fail_fast=True)
    """Indexed by clip, codebook and frame."""


class ServeTextPart(_WireModel):
    """Text in a chat message."""

    type: Literal["text"] = "text"
    text: str


class ServeVQPart(_WireModel):
    """Speech in a chat message."""

    type: Literal["vq"] = "vq"
    codes: _Codes = Field(repr=False)
    """The codec's tokens, indexed by codebook and frame."""


class ServeMessage(_WireModel):
    """One turn of a conversation."""

    role: Literal["system", "user", "assistant"]
    parts: list[ServeVQPart | ServeTextPart] = Field(fail_fast=True)


class ServeChatRequest(_WireModel):
    """A conversation to reply to. Sampling fields that are left out take the model's defaults."""

    messages: list[ServeMessage] = Field(min_length=1, max_length=1024, fail_fast=True)
    """The last is the user's, or the assistant's, which the reply then continues."""
    streaming: bool = False
    """Send each part as it is made."""
    num_samples: int = 1
    """How many replies to make, 1 to 8."""
    early_stop_threshold: float = 1.0
    """Cut the other replies short once this share of them has ended."""
    seed: int | None = Field(default=None, ge=-(2**63), lt=2**64)
    """The same seed gives the same replies on one machine."""
    temperature: Annotated[float, _clamped(0.1, 1.0)] | None = None
    """Sampling temperature, clamped to 0.1-1."""
    top_p: Annotated[float, _clamped(0.1, 1.0)] | None = None
    """Nucleus sampling threshold, clamped to 0.1-1."""
    repetition_penalty: Annotated[float, _clamped(0.9, 2.0)] | None = None
    """Penalty on repeated tokens, clamped to 0.9-2."""
    max_new_tokens: int | None = None
    """The most text tokens and frames in one reply."""
