"""What the clients of OpenAI, Xinference and Open WebUI ask first: models and keys."""

from typing import Annotated, Literal

from kui.wsgi import HttpResponse, JSONResponse, Path
from pydantic import BaseModel

from sonorant.api.http import context
from sonorant.engines.catalogue import RECOGNISER
from sonorant.models.choice import named

_OPENAI_MODEL_NAMES = ("tts-1", "whisper-1")


class ModelCard(BaseModel, use_attribute_docstrings=True, protected_namespaces=()):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "sonorant"
    model_name: str
    """The served model that this name stands for."""
    model_type: Literal["audio"] = "audio"
    """By this, Xinference's client knows which calls the model takes."""
    model_ability: tuple[str, ...] = ("text2audio", "audio2text")


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[ModelCard]


def list_models() -> Annotated[HttpResponse, JSONResponse[200, {}, ModelList]]:
    """List the models

    Those that are served, the default first, then the names that OpenAI's clients look for.
    """
    names = *(model.name for model in context.service().models), *_OPENAI_MODEL_NAMES
    return JSONResponse(ModelList(data=list(map(_card, names))).model_dump())


def describe_model(
    model_id: Annotated[str, Path(description="Any name.")],
) -> Annotated[HttpResponse, JSONResponse[200, {}, ModelCard]]:
    """Describe a model

    A name that Sonorant does not know means the default, so a client can keep the one that it has.
    """
    return JSONResponse(_card(model_id).model_dump())


def _card(name: str) -> ModelCard:
    served = context.service().models
    model = RECOGNISER if name == "whisper-1" else named(served, name) or served[0]
    return ModelCard(id=name, model_name=model.name)


def list_speech_models() -> Annotated[
    HttpResponse, {200: {"description": "`models`, each with an `id` and a `name`."}}
]:
    """Name the speech models, for Open WebUI"""
    names = [model.name for model in context.service().models]
    return JSONResponse({"models": [{"id": name, "name": name} for name in names]})


def cluster_auth() -> Annotated[HttpResponse, {200: {"description": "`auth`, true or false."}}]:
    """Whether the server needs a key

    Xinference's client asks this first, and sends its key only if `auth` is true.
    """
    return JSONResponse({"auth": context.settings().needs_key})
