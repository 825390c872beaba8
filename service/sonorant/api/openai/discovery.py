"""What the clients of OpenAI, Xinference and Open WebUI ask first: models, voices and keys.

No route selects a model by its name.
"""

from typing import Annotated, Literal

from kui.wsgi import HttpResponse, JSONResponse, Path, request
from pydantic import BaseModel

from sonorant.api.http import access, context
from sonorant.engines.interface import NamedVoice

_OPENAI_MODEL_NAMES = ("tts-1", "whisper-1")


class ModelCard(BaseModel, use_attribute_docstrings=True, protected_namespaces=()):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "sonorant"
    model_name: str
    """The speech model that is loaded."""
    model_type: Literal["audio"] = "audio"
    """By this, Xinference's client knows which calls the model takes."""
    model_ability: tuple[str, ...] = ("text2audio", "audio2text")


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[ModelCard]


def list_models() -> Annotated[HttpResponse, JSONResponse[200, {}, ModelList]]:
    """List the models

    The loaded model, then the names that OpenAI's clients look for.
    """
    loaded = context.service().model.name
    cards = [ModelCard(id=name, model_name=loaded) for name in (loaded, *_OPENAI_MODEL_NAMES)]
    return JSONResponse(ModelList(data=cards).model_dump())


def describe_model(
    model_id: Annotated[str, Path(description="Any name.")],
) -> Annotated[HttpResponse, JSONResponse[200, {}, ModelCard]]:
    """Describe a model

    Every name means the loaded model, so a client can keep the one that it was set up with.
    """
    card = ModelCard(id=model_id, model_name=context.service().model.name)
    return JSONResponse(card.model_dump())


def list_speech_models() -> Annotated[
    HttpResponse, {200: {"description": "`models`, each with an `id` and a `name`."}}
]:
    """Name the speech model, for Open WebUI"""
    name = context.service().model.name
    return JSONResponse({"models": [{"id": name, "name": name}]})


class ListedVoice(BaseModel, use_attribute_docstrings=True):
    id: str
    name: str
    kind: Literal["built-in", "stored", "stock"]
    description: str | None = None
    language: str | None = None
    """The language that a built-in or stock voice speaks without an accent."""


class VoiceList(BaseModel):
    voices: list[ListedVoice]


def list_voices() -> Annotated[HttpResponse, JSONResponse[200, {}, VoiceList]]:
    """List the voices

    The built-in ones, the default first, then the stored and the stock ones. If the server has a
    key, stored voices are listed only to those who send it.
    """
    # Open WebUI asks without its key, and shows only OpenAI's names if it is refused.
    anonymous = bool(context.settings().api_key) and "authorization" not in request.headers
    if not anonymous:
        access.require_key()
    library = context.service().voices
    by_id = {voice.name: _listed(voice, "built-in") for voice in library.built_in()}
    for stored in [] if anonymous else library.stored():
        by_id[stored.id] = ListedVoice(
            id=stored.id,
            name=stored.details.title or stored.id,
            kind="stored",
            description=stored.problem or stored.details.description or None,
        )
    for voice in library.stock():
        by_id.setdefault(voice.name, _listed(voice, "stock"))
    listed = VoiceList(voices=list(by_id.values())).model_dump(exclude_none=True)
    return JSONResponse(listed, headers={"Cache-Control": "no-store"})


def _listed(voice: NamedVoice, kind: Literal["built-in", "stock"]) -> ListedVoice:
    name, description, language = voice.name, voice.description, voice.language
    return ListedVoice(id=name, name=name, kind=kind, description=description, language=language)


class ClusterAuth(BaseModel):
    auth: bool


def cluster_auth() -> Annotated[HttpResponse, JSONResponse[200, {}, ClusterAuth]]:
    """Whether the server needs a key

    Xinference's client asks this first, and sends its key only if `auth` is true.
    """
    return JSONResponse({"auth": bool(context.settings().api_key)})
