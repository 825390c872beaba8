"""Each route as plain data: what to send, and how to read the reply."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import unquote

import httpx
import ormsgpack
from pydantic import BaseModel

from sonorant_client import _http
from sonorant_client._audio import Audio, read_audio
from sonorant_client._options import listed, wire_fields
from sonorant_client.errors import ServerError
from sonorant_client.schema import (
    ListedVoice,
    Reading,
    ServeASRRequest,
    ServeChatRequest,
    ServeResponse,
    ServeTTSRequest,
    ServeVQGANDecodeRequest,
    ServeVQGANEncodeRequest,
    Transcription,
    VoiceState,
)

T = TypeVar("T")


@dataclass(frozen=True)
class Call(Generic[T]):
    method: str
    path: str
    arguments: dict[str, Any]
    parse: Callable[[bytes], T]
    refining: bool = False

    def request(self, http: httpx.Client | httpx.AsyncClient) -> httpx.Request:
        read = _http.read_timeout(http, refining=self.refining)
        timeout = httpx.Timeout(**http.timeout.as_dict() | {"read": read})
        return http.build_request(self.method, self.path, timeout=timeout, **self.arguments)

    def check(self, headers: httpx.Headers) -> None:
        refinement = headers.get("X-Refinement", "") if self.refining else ""
        _http.show_warning(unquote(headers.get("X-Warning", "")), unquote(refinement))

    def result(self, body: bytes) -> T:
        try:
            return self.parse(body)
        except (ValueError, LookupError, TypeError) as error:
            message = f"the reply from {self.path} is not a Sonorant server's"
            raise ServerError(200, message) from error


def tts(request: ServeTTSRequest) -> Call[bytes]:
    return Call("POST", "/v1/tts", _msgpack(request), bytes, bool(request.refine))


def tts_with_timestamps(request: ServeTTSRequest) -> Call[bytes]:
    return Call(
        "POST", "/v1/tts/stream/with-timestamp", _msgpack(request), bytes, bool(request.refine)
    )


def reading(request: ServeTTSRequest) -> Call[Reading]:
    return Call("POST", "/v1/reading", _msgpack(request), Reading.model_validate_json)


def transcribe(
    audio: Audio, language: str | None, prompt: str | None, word_timestamps: bool
) -> Call[Transcription]:
    request = ServeASRRequest(
        audio=read_audio(audio), language=language, prompt=prompt, word_timestamps=word_timestamps
    )
    return Call("POST", "/v1/asr", _msgpack(request), Transcription.model_validate_json)


def encode_audio(audio: Audio) -> Call[list[list[int]]]:
    request = ServeVQGANEncodeRequest(audios=[read_audio(audio)])
    return Call("POST", "/v1/vqgan/encode", _msgpack(request), _only("tokens"))


def decode_codes(codes: Sequence[Sequence[int]]) -> Call[bytes]:
    request = ServeVQGANDecodeRequest(tokens=[list(map(list, codes))])
    return Call("POST", "/v1/vqgan/decode", _msgpack(request), _only("audios"))


def chat(request: ServeChatRequest, *, streaming: bool) -> Call[ServeResponse]:
    body = _msgpack(request.model_copy(update={"streaming": streaming}))
    return Call("POST", "/v1/chat", body, _chat_reply)


def add_voice(
    voice_id: str, audio: Audio | Sequence[Audio], text: str | Sequence[str], **flags: bool | None
) -> Call[list[str]]:
    def parse(body: bytes) -> list[str]:
        return list(json.loads(body)["transcripts"])

    form = {"id": voice_id, "text": text if isinstance(text, str) else list(text)}
    given = {name: value for name, value in flags.items() if value is not None}
    files = [("audio", read_audio(each)) for each in listed(audio)]
    return _references("POST", "add", parse, data=form | given, files=files)


def list_voices() -> Call[list[str]]:
    return _references("GET", "list", lambda body: list(json.loads(body)["reference_ids"]))


def describe_voices() -> Call[list[ListedVoice]]:
    def parse(body: bytes) -> list[ListedVoice]:
        return [ListedVoice.model_validate(voice) for voice in json.loads(body)["voices"]]

    return Call("GET", "/v1/audio/voices", {}, parse)


def list_models() -> Call[list[str]]:
    def parse(body: bytes) -> list[str]:
        return [model["id"] for model in json.loads(body)["models"]]

    return Call("GET", "/v1/audio/models", {}, parse)


def voice_state(voice_id: str) -> Call[VoiceState]:
    query = {"reference_id": voice_id}
    return _references("GET", "state", VoiceState.model_validate_json, params=query)


def refine_voice(voice_id: str) -> Call[None]:
    return _references("POST", "refine", _nothing, json={"reference_id": voice_id})


def rename_voice(voice_id: str, new_id: str, replace: bool) -> Call[None]:
    body = {"old_reference_id": voice_id, "new_reference_id": new_id, "replace": replace}
    return _references("POST", "update", _nothing, json=body)


def delete_voice(voice_id: str) -> Call[None]:
    return _references("DELETE", "delete", _nothing, json={"reference_id": voice_id})


def _references(method: str, name: str, parse: Callable[[bytes], T], **arguments: Any) -> Call[T]:
    headers = {"Accept": "application/json"}
    return Call(method, f"/v1/references/{name}", {"headers": headers, **arguments}, parse)


def _msgpack(body: BaseModel) -> dict[str, Any]:
    if isinstance(body, ServeTTSRequest):
        content = ormsgpack.packb(wire_fields(body))
    else:
        content = ormsgpack.packb(body.model_dump(exclude_none=True))
    return {"content": content, "headers": {"Content-Type": "application/msgpack"}}


def _only(key: str) -> Callable[[bytes], Any]:
    return lambda body: ormsgpack.unpackb(body)[key][0]


def _chat_reply(body: bytes) -> ServeResponse:
    return ServeResponse.model_validate(ormsgpack.unpackb(body))


def _nothing(body: bytes) -> None:
    return None
