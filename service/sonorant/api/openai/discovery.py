"""What the clients of OpenAI, Xinference and Open WebUI ask first: models, voices and keys.

No route selects a model by its name.
"""

from typing import Annotated, Literal

from kui.wsgi import HttpResponse, JSONResponse, Path
from pydantic import BaseModel

from sonorant.api.http import context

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


class ClusterAuth(BaseModel):
    auth: bool


def cluster_auth() -> Annotated[HttpResponse, JSONResponse[200, {}, ClusterAuth]]:
    """Whether the server needs a key

    Xinference's client asks this first, and sends its key only if `auth` is true.
    """
    return JSONResponse({"auth": context.settings().needs_key})
