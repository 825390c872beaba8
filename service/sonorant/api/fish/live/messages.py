"""The live socket's messages: msgpack in binary frames, or JSON in text frames."""

import base64
import json
import math
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

import ormsgpack
from pydantic import BaseModel, Field, TypeAdapter, field_validator

from sonorant.api.http.bodies import check_json, check_msgpack
from sonorant.api.translation import timed_word
from sonorant.errors import InvalidInput
from sonorant.settings import Settings
from sonorant.synthesis.stream import SpeechStream
from sonorant_client.schema import ServeTTSRequest

Event = dict[str, Any]
"""A message to the client."""

_MAX_AUDIO_BYTES = 32 * 1024  # Fish's SDK 1.3 refuses a message over 64 KiB
_MIN_PCM_BYTES = 1026  # older releases of Pipecat drop a message of 1,024 bytes or fewer


class LiveRequest(ServeTTSRequest):
    timestamps: bool = False
    """Send `words` events."""


class Start(BaseModel):
    event: Literal["start"]
    request: LiveRequest

    @field_validator("request", mode="before")
    @classmethod
    def _text_may_come_later(cls, request: Any) -> Any:
        if isinstance(request, dict) and request.get("text") is None:
            return request | {"text": ""}
        return request


class Text(BaseModel):
    event: Literal["text"]
    text: str


class Control(BaseModel):
    event: Literal["flush", "stop", "cancel"]


Message = Start | Text | Control
"""A message from the client."""
_MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="event")])


def decode(frame: bytes | str, settings: Settings) -> Message:
    try:
        if isinstance(frame, str):
            check_json(frame, settings)
            fields = json.loads(frame)
        else:
            check_msgpack(frame, settings)
            fields = ormsgpack.unpackb(frame)
    except ValueError as error:
        kind = "JSON" if isinstance(frame, str) else "msgpack"
        raise InvalidInput(f"a message is not valid {kind}: {error}") from None
    return _MESSAGE.validate_python(fields)


def encode(event: Event, *, as_json: bool) -> bytes | str:
    if as_json:
        return json.dumps(event, default=lambda audio: base64.b64encode(audio).decode())
    return ormsgpack.packb(event)


def speech_events(speech: SpeechStream, *, timestamps: bool) -> Iterator[Event]:
    """`audio` events. With `timestamps`, each word is sent before its audio, as warnings are."""
    sent = warned = 0

    def news() -> Iterator[Event]:
        nonlocal sent, warned
        for warning in speech.warnings[warned:]:
            warned += 1
            yield {"event": "warning", "message": warning.encode(errors="replace").decode()}
        if timestamps and (marks := speech.marks[sent:]):
            sent += len(marks)
            yield {"event": "words", "words": [timed_word(mark).model_dump() for mark in marks]}

    chunks = speech.chunks()
    for chunk in _at_least_min_size(chunks) if speech.format == "pcm" else chunks:
        yield from news()
        # Split into equal parts of whole samples, so that the last part is not a small remainder.
        parts = math.ceil(len(chunk) / _MAX_AUDIO_BYTES)
        size = 2 * math.ceil(len(chunk) / parts / 2)
        for start in range(0, len(chunk), size):
            yield {"event": "audio", "audio": chunk[start : start + size]}
    yield from news()


def _at_least_min_size(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Join small chunks. The newest bytes are held back, so the last chunk is large enough too."""
    held = b""
    for chunk in chunks:
        held += chunk
        if len(held) >= 2 * _MIN_PCM_BYTES:
            yield held[:-_MIN_PCM_BYTES]
            held = held[-_MIN_PCM_BYTES:]
    if held:
        yield held


def failure_events(status: int, cause: str) -> Iterator[Event]:
    """Fish's newer SDK shows the cause only from `error`; other clients know only `finish`."""
    details = {"statusCode": status, "message": cause}
    yield {"event": "error", "error": cause, **details}
    yield {"event": "finish", "reason": "error", **details}
