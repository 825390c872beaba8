"""CORS for the origins that the settings name. It wraps the whole app, so errors carry it too."""

from collections.abc import Iterable, Sequence
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

_EXPOSED = "Content-Disposition, Retry-After, X-Request-ID"


def is_named(origin: str, origins: Sequence[str]) -> bool:
    return "*" in origins or origin.lower() in origins


def with_cors(app: WSGIApplication, origins: Sequence[str]) -> WSGIApplication:
    def cors_app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        added = [("Vary", "Origin")]
        origin = environ.get("HTTP_ORIGIN")
        if origin and is_named(origin, origins):
            added.append(("Access-Control-Allow-Origin", origin))
            if environ["REQUEST_METHOD"] == "OPTIONS":
                start_response("204 No Content", added + _preflight_headers(environ))
                return []
            added.append(("Access-Control-Expose-Headers", _EXPOSED))

        def start(status: str, headers: list[tuple[str, str]], *exc_info: Any) -> Any:
            return start_response(status, headers + added, *exc_info)

        return app(environ, start)

    return cors_app if origins else app


def _preflight_headers(environ: WSGIEnvironment) -> list[tuple[str, str]]:
    # Each SDK adds headers of its own, so whichever are asked for are allowed.
    asked = environ.get("HTTP_ACCESS_CONTROL_REQUEST_HEADERS") or "Authorization, Content-Type"
    return [
        ("Access-Control-Allow-Methods", "GET, POST, PATCH, DELETE"),
        ("Access-Control-Allow-Headers", asked),
        ("Access-Control-Max-Age", "600"),
    ]
