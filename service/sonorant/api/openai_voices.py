"""OpenAI's voice names, and the list of voices that chat front ends ask for."""

from contextlib import suppress
from types import MappingProxyType
from typing import Annotated

from kui.wsgi import HttpResponse, JSONResponse, request
from pydantic import BaseModel

from sonorant.api import access, context
from sonorant.api.routing import Route
from sonorant.errors import UnknownVoice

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


def voice_id(name: str) -> str | None:
    """The voice that a request means by `name`, or None for the default."""
    if name not in STAND_INS:
        return name or None
    library = context.synthesizer().voices
    with suppress(UnknownVoice):
        return library.get(name).id
    built_in = {voice.name for voice in library.built_in()}
    return STAND_INS[name] if STAND_INS[name] in built_in else None


class ListedVoice(BaseModel):
    id: str
    name: str


class VoiceList(BaseModel):
    voices: list[ListedVoice]


def list_voices() -> Annotated[HttpResponse, JSONResponse[200, {}, VoiceList]]:
    """List the voices

    The default first. If the server has a key, stored voices are listed only to those who send it.
    """
    # Open WebUI asks without its key, and shows only OpenAI's names if it is refused.
    anonymous = bool(context.settings().api_key) and "authorization" not in request.headers
    if not anonymous:
        access.require_key()
    library = context.synthesizer().voices
    names = {voice.name: voice.name for voice in library.built_in()}
    if not anonymous:
        names |= {voice.id: voice.details.title or voice.id for voice in library.stored()}
    listed = VoiceList(voices=[ListedVoice(id=key, name=name) for key, name in names.items()])
    return JSONResponse(listed.model_dump(), headers={"Cache-Control": "no-store"})


ROUTES = (Route("GET", "/v1/audio/voices", list_voices, public=True),)
