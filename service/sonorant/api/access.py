"""Who may call: bearer keys, and which web pages a browser may call for."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from kui.wsgi import HTTPException, request

from sonorant.api import context
from sonorant.api.cors import is_named


def require_key() -> None:
    keys = context.settings().api_key
    if not keys:
        return
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise _unauthorised("this server needs an API key: send 'Authorization: Bearer KEY'")
    offered = token.strip().encode()
    if not any(hmac.compare_digest(offered, key.encode()) for key in keys):
        raise _unauthorised("the API key is not valid")


def _unauthorised(message: str) -> HTTPException[str]:
    return HTTPException(401, {"WWW-Authenticate": "Bearer"}, message)


def refuse_forgery() -> None:
    """Any page can make a browser post a form here. With no key, only `Origin` gives it away."""
    if not context.settings().api_key:
        require_known_origin()


def require_known_origin() -> None:
    origin = request.headers.get("origin")
    if origin is None or is_named(origin, context.settings().cors_origins) or _is_own(origin):
        return
    raise HTTPException(
        403, content=f"pages from {origin[:200]} may not call: add it to SONORANT_CORS_ORIGINS"
    )


def _is_own(origin: str) -> bool:
    try:
        page = urlsplit(origin)
    except ValueError:
        return False
    if not page.hostname or page.netloc.lower() != request.headers.get("host", "").lower():
        return False
    # The owner of a DNS name can point it at this machine, so without a key a name proves nothing.
    return bool(context.settings().api_key) or not _is_dns_name(page.hostname)


def _is_dns_name(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return host != "localhost"
    return False
