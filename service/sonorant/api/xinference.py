"""What Xinference adds to OpenAI's routes: a probe, and more fields in the speech request."""

from typing import Annotated, Any

from kui.wsgi import HttpResponse, JSONResponse, UploadFile
from pydantic import BaseModel, Field, field_validator

from sonorant.api import context
from sonorant.api.routing import Route
from sonorant.api.structure import check_json
from sonorant.errors import Unsupported
from sonorant_client.schema import ServeReferenceAudio


class XinferenceKwargs(BaseModel, use_attribute_docstrings=True):
    prompt_text: str | None = None
    """What `prompt_speech` says. If empty, the server transcribes it."""
    instruct_text: str | None = None
    """The same as `instructions`."""
    language: str | None = None
    seed: int | None = None


class XinferenceFields(BaseModel, use_attribute_docstrings=True):
    prompt_speech: UploadFile | None = None
    """A recording of the voice to speak in, as the file of a multipart form. Wins over `voice`."""
    prompt_latent: UploadFile | None = None
    """Refused: a voice comes from a recording."""
    kwargs: XinferenceKwargs = Field(default_factory=XinferenceKwargs)
    """An object, or its JSON in a string."""

    @field_validator("kwargs", mode="before")
    @classmethod
    def _parse(cls, kwargs: Any) -> Any:
        if isinstance(kwargs, str):
            check_json(kwargs, context.settings())
            return XinferenceKwargs.model_validate_json(kwargs or "{}")
        return kwargs


def references(body: XinferenceFields) -> list[ServeReferenceAudio]:
    if body.prompt_latent is not None:
        raise Unsupported("`prompt_latent` cannot be used: send a recording as `prompt_speech`")
    audio = b"" if body.prompt_speech is None else body.prompt_speech.read()
    return [ServeReferenceAudio(audio=audio, text=body.kwargs.prompt_text or "")] if audio else []


class ClusterAuth(BaseModel):
    auth: bool


def cluster_auth() -> Annotated[HttpResponse, JSONResponse[200, {}, ClusterAuth]]:
    """Whether the server needs a key

    Xinference's client asks this first, and sends its key only if `auth` is true.
    """
    return JSONResponse({"auth": bool(context.settings().api_key)})


ROUTES = (Route("GET", "/v1/cluster/auth", cluster_auth, public=True),)
