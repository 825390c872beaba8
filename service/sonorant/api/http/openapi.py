"""`/docs/json`, the OpenAPI document, and `/docs`, a static page that shows it."""

import json
import threading
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from baize.routing import compile_path
from kui.wsgi import HTMLResponse, HttpResponse, JSONResponse, OpenAPI, RedirectResponse, request

from sonorant.api.http.bodies import JSON, MULTIPART
from sonorant.api.http.errors import OPENAI_PATHS
from sonorant.api.http.routing import Route
from sonorant_client import __version__
from sonorant_client.schema import ErrorReply

Node = dict[str, Any]
"""An object in an OpenAPI document."""

# The page holds its own script and style, and the browser lets it turn no string into markup.
_PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data:; connect-src 'self'; require-trusted-types-for 'script'"
)


def docs_routes(documented: Sequence[Route]) -> tuple[Route, ...]:
    # Kui modifies the views as it describes them, so it must do that once, in one thread.
    lock = threading.Lock()
    describe_once = cache(lambda: _describe(documented))

    def page() -> HttpResponse:
        html = (files(__package__) / "docs.html").read_bytes()
        return HTMLResponse(html, headers={"Content-Security-Policy": _PAGE_POLICY})

    def as_json() -> HttpResponse:
        with lock:
            return JSONResponse(describe_once())

    def without_slash() -> HttpResponse:
        return RedirectResponse("../docs", 308)  # relative, for a server under a path prefix

    return (
        Route("GET", "/docs", page, public=True),
        Route("GET", "/docs/", without_slash, public=True),
        Route("GET", "/docs/json", as_json, public=True),
    )


def _describe(routes: Sequence[Route]) -> Node:
    openapi = OpenAPI(
        {"title": "Sonorant", "version": __version__},
        {"key": {"type": "http", "scheme": "bearer"}},
    )
    document: Node = dict(openapi.create_docs(request))
    del document["servers"]  # it repeats the Host header of whoever asked first
    schemas = document["components"]["schemas"]
    schemas["ErrorReply"] = ErrorReply.model_json_schema()
    found, document["paths"] = document["paths"], {}
    for route in routes:
        path, method = compile_path(route.path)[0], route.method.lower()
        if operation := dict(found.get(path, {}).get(method, ())):  # Two routes may share a view.
            document["paths"].setdefault(path, {})[method] = operation
            operation["security"] = [] if route.public else [{"key": []}]
            error: Node = {"description": "An error, with its cause in `detail`."}
            operation["responses"] = operation["responses"] | {"default": error}
            if not route.path.startswith(OPENAI_PATHS):
                error["content"] = {JSON: {"schema": {"$ref": "#/components/schemas/ErrorReply"}}}
            if route.uploads:
                _describe_uploads(operation["requestBody"], route.uploads, schemas)
    return document


def _describe_uploads(body: Node, uploads: Sequence[str], schemas: Node) -> None:
    """Add the multipart form. Kui omits it, as it does not look for files inside a body model."""
    content = body["content"]
    schema = schemas.pop(content[JSON]["schema"]["$ref"].rpartition("/")[2])
    fields = schema["properties"]
    files = {name: _as_file(fields[name]) for name in uploads}
    form = {MULTIPART: {"schema": schema | {"properties": fields | files}}}
    if set(uploads) & set(schema.get("required", ())):
        body["content"] = form
        return
    # In JSON and msgpack, a file field either takes base64 or is not available.
    others = {name: field for name, field in fields.items() if '"binary"' not in json.dumps(field)}
    body["content"] = form | {kind: {"schema": schema | {"properties": others}} for kind in content}


def _as_file(field: Node) -> Node:
    file = {"type": "string", "format": "binary"}
    shape = {"type": "array", "items": file} if field.get("type") == "array" else file
    return shape | {"description": field.get("description", "")}
