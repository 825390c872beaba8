"""Who may call: bearer keys, the checks on a web page's host and origin, and CORS."""

import ipaddress
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any
from urllib.parse import unquote, urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from kui.wsgi import HTTPException, request

from sonorant.api.http import context

SUBPROTOCOLS = ("bearer", "realtime")
"""A browser cannot set a WebSocket's headers, so it offers one of these, and its key as another."""
_OPENAI_KEY_PREFIX = "openai-insecure-api-key."
_EXPOSED_HEADERS = "Content-Disposition, Retry-After, X-Refinement, X-Request-ID, X-Warning"
_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".home.arpa", ".lan", ".svc")
"""Nobody can register a name under these in the public DNS."""


def check(*, public: bool = False, admin: bool = False) -> None:
    """Refuse a request that may not use a route, before its body is read."""
    if context.settings().needs_key:
        if not public:
            _require_key(admin)
        return
    # With no key, all that shows a request to come from a stranger's web page is these headers.
    _require_known_host()
    if request.method not in ("GET", "HEAD"):
        require_known_origin()


def _require_key(admin: bool) -> None:
    if (key := context.app_state().keys.find(_offered_key())) is None:
        raise _unauthorised("the API key is not valid")
    request[context.KEY_NAME_KEY] = key.name
    if admin and not key.is_admin:
        message = (
            f"the key {key.name!r} has the role speak, "
            "and only admin may change voices or hear their recordings"
        )
        raise HTTPException(403, content=message)


def _offered_key() -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    subprotocols = request.headers.get("sec-websocket-protocol", "").split(",")
    for before, token in pairwise(map(str.strip, ["", *subprotocols])):
        if before == "bearer" or token.startswith(_OPENAI_KEY_PREFIX):
            return unquote(token.removeprefix(_OPENAI_KEY_PREFIX))
    raise _unauthorised("this server needs an API key: send 'Authorization: Bearer KEY'")


def _unauthorised(message: str) -> HTTPException[str]:
    return HTTPException(401, {"WWW-Authenticate": "Bearer"}, message)


def _require_known_host() -> None:
    """Guard against DNS rebinding: anyone can point a public name of theirs at this machine."""
    host, origins = request.headers.get("host", "localhost"), context.settings().cors_origins
    name = _host_name(f"//{host}")
    if not (_is_private(name) or "*" in origins or name in map(_host_name, origins)):
        raise HTTPException(
            403,
            content=f"a server with no key does not answer to the name {host[:200]}: set a key, "
            f"or add http://{host[:200]} to SONORANT_CORS_ORIGINS",
        )


def require_known_origin() -> None:
    """Guard against CSRF: any page can post a form here, or open a WebSocket."""
    origin, host = request.headers.get("origin"), request.headers.get("host", "")
    if origin is None or _is_listed(origin, context.settings().cors_origins):
        return
    if not host or origin.partition("://")[2].lower() != host.lower():
        message = f"pages from {origin[:200]} may not call: add it to SONORANT_CORS_ORIGINS"
        raise HTTPException(403, content=message)


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return url


def _is_private(name: str) -> bool:
    """Whether it is an address, or a name that only the local network can give."""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return "." not in name or name.endswith(_PRIVATE_DOMAINS)
    return True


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
