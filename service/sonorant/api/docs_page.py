"""An OpenAPI document as one HTML page, with no script and nothing to fetch."""

import json
import re
from collections.abc import Iterable, Iterator
from html import escape
from typing import Any

Node = dict[str, Any]

_STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
section { border-top: 1px solid #8886; margin-top: 1.5rem; overflow-x: auto }
table { border-collapse: collapse; width: 100% }
th, td { border-bottom: 1px solid #8883; padding: .3rem .8rem .3rem 0; text-align: left;
  vertical-align: top }
code { font: .9em ui-monospace, monospace }
"""


def render(document: Node) -> str:
    title = escape("{title} {version} API".format_map(document["info"]))
    operations = (
        "".join(_operation(method, path, operation))
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    )
    models = (
        f'<h3 id="{escape(name)}">{escape(name)}</h3>{_model(schema)}'
        for name, schema in document["components"]["schemas"].items()
    )
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>"
        '<p>This page as OpenAPI: <a href="docs/json">/docs/json</a></p>'
        f"<h2>Routes</h2>{_sections(operations)}<h2>Models</h2>{_sections(models)}</html>"
    )


def _sections(contents: Iterable[str]) -> str:
    return "".join(f"<section>{content}</section>" for content in contents)


def _operation(method: str, path: str, operation: Node) -> Iterator[str]:
    yield f"<h3><code>{method.upper()} {escape(path)}</code></h3>"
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
