"""`/v1/invoke`, the speech route of Fish Speech 1.0 to 1.2."""

from typing import Annotated, Any

from kui.wsgi import Body, HttpResponse
from pydantic import Field, field_validator

from sonorant.api.routing import Route
from sonorant.api.speech import audio_docs, audio_response, speech_request
from sonorant.errors import InvalidInput
from sonorant_client.schema import ServeReferenceAudio, ServeTTSRequest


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


def invoke(
    body: Annotated[InvokeRequest, Body(exclusive=True)],
) -> Annotated[HttpResponse, audio_docs()]:
    """Speak a text, for clients of Fish Speech 1.0 to 1.2"""
    if body.ref_json or body.ref_base:
        raise InvalidInput(
            "`ref_json` and `ref_base` name paths, and this server opens none for a request: "
            "send `reference_audio`, or the id of a stored voice as `speaker`"
        )
    body.reference_id = body.speaker or body.reference_id
    body.references.append(
        ServeReferenceAudio(audio=body.reference_audio, text=body.reference_text)
    )
    return audio_response(speech_request(body), body.text, stream=bool(body.streaming))


ROUTES = (Route("POST", "/v1/invoke", invoke),)
