"""`/docs/json`, the OpenAPI document, and `/docs`, an HTML view of it that loads nothing else."""

import json
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from html import escape
from importlib.metadata import version
from typing import Any

from baize.routing import compile_path
from kui.wsgi import HTMLResponse, HttpResponse, JSONResponse, OpenAPI, RedirectResponse, request

from sonorant.api.http.bodies import JSON, MULTIPART
from sonorant.api.http.errors import OPENAI_PATHS
from sonorant.api.http.routing import Route
from sonorant_client.schema import ErrorReply

Node = dict[str, Any]
"""An object in an OpenAPI document."""
_Operation = tuple[str, str, Node]
"""A method, a path, and their entry in the document."""

_STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
section { border-top: 1px solid #8886; margin-top: 1.5rem; overflow-x: auto }
table { border-collapse: collapse; width: 100% }
th, td { border-bottom: 1px solid #8883; padding: .3rem .8rem .3rem 0; text-align: left;
  vertical-align: top }
code { font: .9em ui-monospace, monospace }
pre { overflow-x: auto }
nav { overflow-wrap: anywhere }
nav td { width: 50% }
"""
_KEYS = (
    "<h2>Keys</h2><p>If the server has an API key, send it in this header with every request. "
    "The routes that need no key say so.</p><pre><code>Authorization: Bearer KEY</code></pre>"
)
_TOPICS = (
    ("Speech", ("/v1/tts", "/v1/reading")),
    ("Stored voices", ("/v1/references", "/model")),
    ("Recognition, codes and chat", ("/v1/asr", "/v1/vqgan", "/v1/chat")),
    ("For OpenAI's clients", OPENAI_PATHS),
    ("Other routes", ("/",)),
)
"""The headings of the contents. A route goes under the first that has a prefix of its path."""
_PAGE_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def docs_routes(documented: Sequence[Route]) -> tuple[Route, ...]:
    # Kui modifies the views as it describes them, so it must do that once, in one thread.
    lock = threading.Lock()
    describe_once = cache(lambda: _describe(documented))

    def document() -> Node:
        with lock:
            return describe_once()

    def page() -> HttpResponse:
        return HTMLResponse(_page(document()), headers={"Content-Security-Policy": _PAGE_POLICY})

    def as_json() -> HttpResponse:
        return JSONResponse(document())

    def without_slash() -> HttpResponse:
        return RedirectResponse("../docs", 308)  # relative, for a server under a path prefix

    return (
        Route("GET", "/docs", page, public=True),
        Route("GET", "/docs/", without_slash, public=True),
        Route("GET", "/docs/json", as_json, public=True),
    )


# The document


def _describe(routes: Sequence[Route]) -> Node:
    openapi = OpenAPI(
        {"title": "Sonorant", "version": version("sonorant")},
        {"key": {"type": "http", "scheme": "bearer"}},
    )
    document: Node = dict(openapi.create_docs(request))
    del document["servers"]  # it repeats the Host header of whoever asked first
    schemas = document["components"]["schemas"]
    schemas["ErrorReply"] = ErrorReply.model_json_schema()
    found, document["paths"] = document["paths"], {}
    for route in routes:
        path, method = compile_path(route.path)[0], route.method.lower()
        if operation := found.get(path, {}).get(method):
            document["paths"].setdefault(path, {})[method] = _with_security_and_errors(
                operation, route
            )
            if route.uploads:
                _describe_uploads(operation["requestBody"], route.uploads, schemas)
    return document


def _with_security_and_errors(operation: Node, route: Route) -> Node:
    error: Node = {"description": "An error, with its cause in `detail`."}
    if not route.path.startswith(OPENAI_PATHS):
        schema = {"$ref": "#/components/schemas/ErrorReply"}
        error["content"] = {"application/json": {"schema": schema}}
    return operation | {
        "security": [] if route.public else [{"key": []}],
        "responses": operation["responses"] | {"default": error},
    }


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


# The HTML page


def _page(document: Node) -> str:
    title = escape("{title} {version} API".format_map(document["info"]))
    topics = _by_topic(document["paths"])
    operations = ("".join(_operation(*each)) for topic in topics.values() for each in topic)
    models = (
        f'<h3 id="{escape(name)}">{escape(name)}</h3>{_model(schema)}'
        for name, schema in document["components"]["schemas"].items()
    )
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>"
        '<p>This page as OpenAPI: <a href="docs/json">/docs/json</a></p>'
        f"{_KEYS}<nav><h2>Contents</h2>{_contents(topics)}</nav>"
        f"<h2>Routes</h2>{_sections(operations)}<h2>Models</h2>{_sections(models)}</html>"
    )


def _by_topic(paths: Node) -> dict[str, list[_Operation]]:
    topics: dict[str, list[_Operation]] = {name: [] for name, _ in _TOPICS}
    for path, methods in paths.items():
        topic = next(name for name, prefixes in _TOPICS if path.startswith(prefixes))
        topics[topic] += [(method, path, operation) for method, operation in methods.items()]
    return topics


def _contents(topics: dict[str, list[_Operation]]) -> str:
    def row(method: str, path: str, operation: Node) -> tuple[str, str]:
        link = f'<a href="#{_anchor(method, path)}">{_code(f"{method.upper()} {path}")}</a>'
        return link, _prose(operation.get("summary", ""))

    return "".join(
        f"<h3>{escape(name)}</h3>{_table((), (row(*each) for each in operations))}"
        for name, operations in topics.items()
    )


def _anchor(method: str, path: str) -> str:
    return "-".join([method, *re.findall(r"\w+", path)])


def _sections(contents: Iterable[str]) -> str:
    return "".join(f"<section>{content}</section>" for content in contents)


def _operation(method: str, path: str, operation: Node) -> Iterator[str]:
    yield f'<h3 id="{_anchor(method, path)}"><code>{method.upper()} {escape(path)}</code></h3>'
    yield f"<p><b>{_prose(operation.get('summary', ''))}</b></p>"
    yield f"<p>{_prose(operation.get('description', ''))}</p>"
    if not operation["security"]:
        yield "<p>Needs no key.</p>"
    if parameters := operation.get("parameters"):
        rows = (
            (_code(each["name"]), each["in"], _type(each["schema"]), _prose(each["description"]))
            for each in parameters
        )
        yield _table(("Parameter", "In", "Type", "Meaning"), rows)
    if content := operation.get("requestBody", {}).get("content"):
        schema = next(iter(content.values()))["schema"]
        yield f"<p>Body, as {' or '.join(map(_code, content))}:</p>{_model(schema)}"
    replies = (
        (escape(status), _content(reply), _prose(reply.get("description", "")))
        for status, reply in operation["responses"].items()
    )
    yield _table(("Status", "Body", "Meaning"), replies)


def _content(reply: Node) -> str:
    bodies = reply.get("content", {}).items()
    return "<br>".join(f"{_code(kind)} {_type(body['schema'])}" for kind, body in bodies)


def _model(schema: Node) -> str:
    if "properties" not in schema:
        return f"<p>{_type(schema)}</p>"
    rows = (
        (
            _code(name),
            _type(field),
            "required" if name in schema.get("required", ()) else _default(field),
            _prose(field.get("description", "")),
        )
        for name, field in schema["properties"].items()
    )
    table = _table(("Field", "Type", "Default", "Meaning"), rows)
    return f"<p>{_prose(schema.get('description', ''))}</p>{table}"


def _default(field: Node) -> str:
    return _code(json.dumps(field["default"])) if "default" in field else ""


def _type(schema: Node) -> str:
    if "$ref" in schema:
        name = escape(schema["$ref"].rpartition("/")[2])
        return f'<a href="#{name}">{name}</a>'
    if "enum" in schema:
        return ", ".join(_code(str(value)) for value in schema["enum"])
    if "anyOf" in schema:
        return " or ".join(map(_type, schema["anyOf"]))
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    return escape(schema.get("contentEncoding") or schema.get("format") or schema.get("type", ""))


def _table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    head = "".join(f"<th>{heading}" for heading in headings)
    body = "".join("<tr>" + "".join(f"<td>{cell}" for cell in row) for row in rows)
    return f"<table><tr>{head}{body}</table>"


def _code(text: str) -> str:
    return f"<code>{escape(text)}</code>"


def _prose(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))
