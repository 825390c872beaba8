"""Fish Speech's `/v1/tts`."""

from typing import Annotated

from kui.wsgi import Body, HttpResponse, request

from sonorant.api.routing import Route
from sonorant.api.speech import audio_docs, audio_response, speech_request
from sonorant_client.schema import ServeTTSRequest


def tts(
    body: Annotated[ServeTTSRequest, Body(exclusive=True)],
) -> Annotated[HttpResponse, audio_docs()]:
    """Speak a text

    In a named voice, in the voice of the reference audio, or in the default voice.
    """
    return audio_response(speech_request(body), body.text, stream=_streams(body))


def _streams(body: ServeTTSRequest) -> bool:
    if body.streaming is not None:
        return body.streaming
    # Fish's SDKs play the reply as it arrives, but never say so; their `model` header tells them
    # from the clients that save it, which need the true sizes that only a whole WAV or FLAC has.
    if body.format == "wav":
        return "model" in request.headers
    return body.format != "flac"


ROUTES = (Route("POST", "/v1/tts", tts),)
