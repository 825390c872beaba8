"""Who may call: bearer keys, the check on a web page's origin, and CORS."""

import hmac
import ipaddress
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any
from urllib.parse import unquote, urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from kui.wsgi import HTTPException, request

from sonorant.api.http import context

KEY_SUBPROTOCOL = "bearer"
"""A browser cannot set a WebSocket's headers, so it offers this subprotocol and then its key."""
_EXPOSED_HEADERS = "Content-Disposition, Retry-After, X-Refinement, X-Request-ID, X-Warning"


def require_key() -> None:
    keys = context.settings().api_key
    if not keys:
        return
    offered = _offered_key().encode()
    if not any(hmac.compare_digest(offered, key.encode()) for key in keys):
        raise _unauthorised("the API key is not valid")


def _offered_key() -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    subprotocols = request.headers.get("sec-websocket-protocol", "").split(",")
    for name, token in pairwise(map(str.strip, subprotocols)):
        if name == KEY_SUBPROTOCOL:
            return unquote(token)
    raise _unauthorised("this server needs an API key: send 'Authorization: Bearer KEY'")


def _unauthorised(message: str) -> HTTPException[str]:
    return HTTPException(401, {"WWW-Authenticate": "Bearer"}, message)


def refuse_cross_site_request() -> None:
    """Guard against CSRF: any page can post a form here, and with no key only `Origin` shows it."""
    if not context.settings().api_key:
        require_known_origin()


def require_known_origin() -> None:
    origin = request.headers.get("origin")
    if (
        origin is None
        or _is_listed(origin, context.settings().cors_origins)
        or _is_same_origin(origin)
    ):
        return
    raise HTTPException(
        403, content=f"pages from {origin[:200]} may not call: add it to SONORANT_CORS_ORIGINS"
    )


def _is_same_origin(origin: str) -> bool:
    try:
        page = urlsplit(origin)
    except ValueError:
        return False
    if not page.hostname or page.netloc.lower() != request.headers.get("host", "").lower():
        return False
    # DNS rebinding: anyone can point a name of theirs at this machine, so a server without a key
    # trusts only IP addresses and `localhost`.
    return bool(context.settings().api_key) or not _is_dns_name(page.hostname)


def _is_dns_name(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return host != "localhost"
    return False


def _is_listed(origin: str, origins: Sequence[str]) -> bool:
    return "*" in origins or origin.lower() in origins


def with_cors(app: WSGIApplication, origins: Sequence[str]) -> WSGIApplication:
    """Allow the listed origins. Kui's own CORS is per view, so error replies would lack it."""

    def cors_app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        added = [("Vary", "Origin")]
        origin = environ.get("HTTP_ORIGIN")
        if origin and _is_listed(origin, origins):
            added.append(("Access-Control-Allow-Origin", origin))
            if environ["REQUEST_METHOD"] == "OPTIONS":
                start_response("204 No Content", added + _preflight_headers(environ))
                return []
            added.append(("Access-Control-Expose-Headers", _EXPOSED_HEADERS))

        def start(status: str, headers: list[tuple[str, str]], *exc_info: Any) -> Any:
            return start_response(status, headers + added, *exc_info)

        return app(environ, start)

    return cors_app if origins else app


def _preflight_headers(environ: WSGIEnvironment) -> list[tuple[str, str]]:
    # Each SDK adds headers of its own, so whichever are asked for are allowed.
    requested = environ.get("HTTP_ACCESS_CONTROL_REQUEST_HEADERS") or "Authorization, Content-Type"
    return [
        ("Access-Control-Allow-Methods", "GET, POST, PATCH, DELETE"),
        ("Access-Control-Allow-Headers", requested),
        ("Access-Control-Max-Age", "600"),
    ]
