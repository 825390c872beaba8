"""`/v1/audio/voices`: the list that Open WebUI and Kokoro-FastAPI read, and OpenAI's upload."""

import time
from typing import Annotated
from uuid import uuid4

from kui.wsgi import HttpResponse, JSONResponse, Query, UploadFile, request
from pydantic import BaseModel, Field

from sonorant.api.http import access, context
from sonorant.api.http.bodies import Parsed
from sonorant.api.http.responses import warning_header
from sonorant.api.translation import listed_voices
from sonorant.voices.store import Details, Recording
from sonorant_client.schema import ListedVoice


class VoiceList(BaseModel):
    voices: list[ListedVoice] | list[str]


def list_voices(
    legacy: Annotated[bool, Query(False, description="List only the ids, as strings.")],
) -> Annotated[HttpResponse, JSONResponse[200, {}, VoiceList]]:
    """List the voices that can speak

    The built-in ones, the default first, then the stored and the stock ones. If the server has a
    key, stored voices are listed only to those who send it.
    """
    # Open WebUI asks without its key, and shows only OpenAI's names if it is refused.
    anonymous = context.settings().needs_key and "authorization" not in request.headers
    if not anonymous:
        access.check()
    stored = [] if anonymous else context.service().voices.stored()
    voices = listed_voices(context.service(), stored)
    listed = VoiceList(voices=[voice.id for voice in voices] if legacy else voices)
    headers = warning_header([voice.problem for voice in stored if voice.problem])
    headers["Cache-Control"] = "no-store"
    return JSONResponse(listed.model_dump(exclude_none=True), headers=headers)


class OpenAIVoiceRequest(BaseModel, use_attribute_docstrings=True):
    name: str = Field(max_length=1_000)
    """The voice's title."""
    audio_sample: UploadFile
    """A recording of the speaker."""


def create_voice(
    body: Parsed[OpenAIVoiceRequest],
) -> Annotated[HttpResponse, {200: {"description": "The voice, with its `id`."}}]:
    """Store a voice under a new id, for OpenAI's clients

    `consent` is accepted and is not checked. Use only voices whose owners agree.
    """
    recordings = [Recording(body.audio_sample.read(), "")]
    voice = context.service().voices.add(
        uuid4().hex, recordings, Details(body.name), caller=context.caller()
    )
    created = {"id": voice.id, "name": body.name, "created_at": int(time.time())}
    warnings = {"warnings": voice.warnings} if voice.warnings else {}
    headers = warning_header(voice.warnings)
    return JSONResponse({"object": "audio.voice", **created, **warnings}, 200, headers)
