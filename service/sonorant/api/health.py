"""`/v1/health`: it needs no key and never waits on inference."""

from typing import Annotated, Literal

from kui.wsgi import HttpResponse, JSONResponse
from pydantic import BaseModel

from sonorant.api.http import context
from sonorant.api.http.errors import error_response
from sonorant.api.http.routing import Route
from sonorant.synthesis.synthesizer import UNHEALTHY


class Healthy(BaseModel):
    status: Literal["ok"]


def health() -> Annotated[HttpResponse, JSONResponse[200, {}, Healthy]]:
    """Whether the server can speak

    If not, a 503 whose `status` is `warming_up`, `failed`, `stuck` or `stopping`.
    """
    return _report(when_ok="ok")


def kokoro_fastapi_health() -> Annotated[HttpResponse, {200: {"description": "It can speak."}}]:
    """Whether the server can speak, for Kokoro-FastAPI's clients

    As `/v1/health`, but a good `status` is `healthy`.
    """
    return _report(when_ok="healthy")


def _report(when_ok: str) -> HttpResponse:
    state = "stopping" if context.peer().draining() else context.service().health()
    if state == "ok":
        return JSONResponse({"status": when_ok})
    return error_response(503, UNHEALTHY[state], fields={"status": state})


ROUTES = (
    Route("GET", "/v1/health", health, public=True),
    Route("POST", "/v1/health", health, public=True),
    Route("GET", "/health", kokoro_fastapi_health, public=True),
)
