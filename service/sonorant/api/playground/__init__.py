"""The playground: one page and its static files. They need no key; the calls that they make do."""

import json
from html import escape
from importlib.resources import files
from pathlib import PurePath
from string import Template
from typing import Annotated

from kui.wsgi import HTMLResponse, HTTPException, HttpResponse, Path, PlainTextResponse

from sonorant.api.http import context
from sonorant.api.http.routing import Route
from sonorant.api.translation import spoken_languages

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "media-src blob:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # Browsers that know this refuse to turn any string into markup.
    "require-trusted-types-for 'script'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # or an upgrade could mix old modules with new
}
# `mimetypes` depends on the system, and some systems map `.js` to text/plain.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def page() -> Annotated[HttpResponse, {200: {"description": "A web page."}}]:
    """Try the server in a browser"""
    html = Template((files(__name__) / "index.html").read_text(encoding="utf-8"))
    return HTMLResponse(html.substitute(server=escape(json.dumps(_server_info()))), 200, _HEADERS)


def _server_info() -> dict[str, object]:
    """What the page adapts its controls to."""
    models, settings = context.service().models, context.settings()
    return {
        "models": [model.name for model in models],
        "languages": spoken_languages(context.service()),
        "refines": settings.refine_voices and any("refinement" in m.capabilities for m in models),
        "hasPitch": any("pitch" in model.follows for model in models),
        "needsKey": settings.needs_key,
        "maxBodyBytes": settings.max_body_bytes,
        "maxReferenceSeconds": settings.max_reference_seconds,
    }


def static_file(name: Annotated[str, Path()]) -> HttpResponse:
    """A script, style or picture of the playground"""
    if name == "server.json":  # for an open page, after the server has restarted
        return PlainTextResponse(json.dumps(_server_info()), 200, _HEADERS, "application/json")
    # The name is compared, never joined to a path, so it cannot lead out of the folder.
    for file in (files(__name__) / "static").iterdir():
        if file.name == name and (media_type := _MEDIA_TYPES.get(PurePath(name).suffix)):
            return PlainTextResponse(file.read_bytes(), 200, _HEADERS, media_type)
    raise HTTPException(404)


ROUTES = (
    Route("GET", "/", page, public=True),
    Route("GET", "/playground/{name}", static_file, public=True),
)
