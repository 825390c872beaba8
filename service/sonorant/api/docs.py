"""The OpenAPI document, and the page that shows it."""

import json
import threading
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

from baize.routing import compile_path
from kui.wsgi import HTMLResponse, HttpResponse, JSONResponse, OpenAPI, request

from sonorant.api.bodies import JSON, MULTIPART
from sonorant.api.docs_page import render
from sonorant.api.errors import OPENAI_PATHS
from sonorant.api.routing import Route
from sonorant_client.schema import ErrorReply

_PAGE_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def docs_routes(documented: Sequence[Route]) -> tuple[Route, ...]:
    # Kui writes to the views as it describes them, so it must do that once, in one thread.
    lock = threading.Lock()
    describe_once = cache(lambda: _describe(documented))

    def document() -> dict[str, Any]:
        with lock:
            return describe_once()

    def page() -> HttpResponse:
        return HTMLResponse(render(document()), headers={"Content-Security-Policy": _PAGE_POLICY})

    def as_json() -> HttpResponse:
        return JSONResponse(document())

    return (
        Route("GET", "/docs", page, public=True),
        Route("GET", "/docs/json", as_json, public=True),
    )


def _describe(routes: Sequence[Route]) -> dict[str, Any]:
    openapi = OpenAPI(
        {"title": "Sonorant", "version": version("sonorant")},
        {"key": {"type": "http", "scheme": "bearer"}},
    )
    document: dict[str, Any] = dict(openapi.create_docs(request))
    del document["servers"]  # it repeats the Host header of whoever asked first
    schemas = document["components"]["schemas"]
    schemas["ErrorReply"] = ErrorReply.model_json_schema()
    found, document["paths"] = document["paths"], {}
    for route in routes:
        path, method = compile_path(route.path)[0], route.method.lower()
        if operation := found.get(path, {}).get(method):
            document["paths"].setdefault(path, {})[method] = _completed(operation, route)
            if route.uploads:
                _describe_uploads(operation["requestBody"], route.uploads, schemas)
    return document


def _completed(operation: dict[str, Any], route: Route) -> dict[str, Any]:
    error: dict[str, Any] = {"description": "An error, with its cause in `detail`."}
    if not route.path.startswith(OPENAI_PATHS):
        schema = {"$ref": "#/components/schemas/ErrorReply"}
        error["content"] = {"application/json": {"schema": schema}}
    return operation | {
        "security": [] if route.public else [{"key": []}],
        "responses": operation["responses"] | {"default": error},
    }


def _describe_uploads(
    body: dict[str, Any], uploads: Sequence[str], schemas: dict[str, Any]
) -> None:
    """Kui does not look for files in a body that is one model, so it offers no form."""
    content = body["content"]
    schema = schemas.pop(content[JSON]["schema"]["$ref"].rpartition("/")[2])
    fields = schema["properties"]
    files = {name: _as_file(fields[name]) for name in uploads}
    form = {MULTIPART: {"schema": schema | {"properties": fields | files}}}
    if set(uploads) & set(schema.get("required", ())):
        body["content"] = form
        return
    # Outside a form, an upload is either base64 or not to be had.
    others = {name: field for name, field in fields.items() if '"binary"' not in json.dumps(field)}
    body["content"] = form | {kind: {"schema": schema | {"properties": others}} for kind in content}


def _as_file(field: dict[str, Any]) -> dict[str, Any]:
    file = {"type": "string", "format": "binary"}
    shape = {"type": "array", "items": file} if field.get("type") == "array" else file
    return shape | {"description": field.get("description", "")}
