"""The shape of an error reply, and the status that each failure gets."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from kui.exceptions import RequestValidationError
from kui.wsgi import HTTPException, HttpResponse, JSONResponse, request
from pydantic import ValidationError

from sonorant import errors
from sonorant_client.schema import ErrorReply

logger = logging.getLogger(__name__)
_told = logger.getChild("told")
"""For what the client is told in full, which a program with no log need not show twice."""
_told.addHandler(logging.NullHandler())

_STATUSES = (  # subclasses first
    (errors.TooLarge, 413),
    (errors.InvalidInput, 400),
    (errors.UnknownVoice, 404),
    (errors.UnknownModel, 404),
    (errors.VoiceExists, 409),
    (errors.Unavailable, 503),
    (errors.ModelError, 503),
    (errors.StorageError, 507),
)
OPENAI_PATHS = ("/v1/audio/", "/v1/models", "/v1/realtime")
_MAX_FIELDS_NAMED = 3


def explain(error: Exception) -> tuple[int, str]:
    """The status and the message for a failure. One that is the server's fault is logged."""
    if isinstance(error, RequestValidationError):
        error = error.validation_error
    if isinstance(error, ValidationError):
        return 422, _name_fields(error)
    if isinstance(error, HTTPException):
        return error.status_code, error.content or HTTPStatus(error.status_code).description
    if isinstance(error, MemoryError):
        logger.error("A request ran out of memory")
        return 503, "the server has no memory to spare for this request"
    if not isinstance(error, errors.SonorantError):
        logger.error("A request failed", exc_info=error)
        return 500, "an internal error; the server's log has the cause"
    status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 500)
    if status in (500, 507) or isinstance(error, errors.ModelError):
        _told.error("A request failed: %s", error)
    return status, str(error)


def _name_fields(error: ValidationError) -> str:
    """Name the invalid fields. Pydantic's own report repeats the input, which may be audio."""
    problems = error.errors(include_url=False, include_context=False, include_input=False)
    named = [
        f"{'.'.join(map(str, problem['loc']))[:100] or 'body'}: "
        + problem["msg"].removeprefix("Value error, ")[:300]
        for problem in problems[:_MAX_FIELDS_NAMED]
    ]
    if len(problems) > _MAX_FIELDS_NAMED:
        named.append(f"and {len(problems) - _MAX_FIELDS_NAMED} more")
    return "; ".join(named)


def error_body(status: int, message: str, path: str = "") -> dict[str, Any]:
    """In OpenAI's shape under OpenAI's paths, and in Fish's elsewhere."""
    phrase = HTTPStatus(status).phrase
    if not path.startswith(OPENAI_PATHS):
        reply = ErrorReply(statusCode=status, error=phrase, message=message, detail=message)
        return reply.model_dump()
    kind = "server_error" if status >= 500 else "invalid_request_error"
    code = "invalid_api_key" if status == 401 else None
    # Xinference's client calls the same paths, and reads `detail`.
    nested = {"message": message, "type": kind, "param": None, "code": code}
    return {"error": nested, "detail": message}


def error_response(
    status: int,
    message: str,
    headers: Mapping[str, str] | None = None,
    fields: Mapping[str, Any] | None = None,
) -> HttpResponse:
    """An error reply, with any further `fields` beside the usual ones."""
    message = message.encode(errors="replace").decode()  # it may quote a lone surrogate
    retry = {"Retry-After": "1"} if status == 503 else {}
    body = error_body(status, message, request["PATH_INFO"]) | dict(fields or {})
    return JSONResponse(body, status, {**retry, **(headers or {})})


def no_such_path(error: HTTPException[str]) -> HttpResponse:
    return error_response(404, error.content or "there is no such path; /docs lists them")


def handle(error: Exception) -> HttpResponse:
    headers = error.headers if isinstance(error, HTTPException) else None
    if isinstance(error, errors.ModelError):  # Clients would otherwise retry a download at once.
        headers = {"Retry-After": "60"}
    return error_response(*explain(error), headers)
