"""Every fact that Sonorant's users may rely on, gathered from outside its internals.

`released.txt` is this module's output for the last release. After a release, record it again:

    PYTHONPATH=RELEASE/service:RELEASE/client python -m tests.surface.collect
"""

import ast
import inspect
import json
import os
import re
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar
from unittest.mock import patch

import httpx
import ormsgpack
import typer
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

import sonorant_client
from sonorant.cli import app
from sonorant.engines import catalogue, hub
from sonorant.settings import Settings
from tests.support.process import running
from tests.surface import facts

RELEASED = Path(__file__).with_name("released.txt")
KEY = "surface-key"
AUTHORIZATION = {"Authorization": f"Bearer {KEY}"}
TEXT = "Hello there."
STOCK_VOICES = ("af_alloy", "am_adam")
STOCK_VOICE_BYTES = 510 * 256 * 4
WHOLE_MODULES = (
    *("sonorant_client", "sonorant_client.schema", "sonorant_client.errors"),
    *(f"sonorant.engines.{name}" for name in ("interface", "hub", "weights", "catalogue")),
)
PARTS_OF_MODULES = {
    "sonorant.engines.stepping": ("GeneratorEngine", "Steps"),
    "sonorant.engines.decoder.batching": ("Advance", "BatchingEngine", "Steps"),
}


@contextmanager
def real_server(folder, *flags):
    """Kokoro behind a key, with its files in `folder`. Its `http` sends the key."""
    for name in STOCK_VOICES:
        (folder / f"{name}.bin").write_bytes(bytes(STOCK_VOICE_BYTES))
    serve = ["-m", "sonorant", "serve", "--api-key", KEY, *flags]
    with running(serve, folder, SONORANT_STOCK_VOICES=folder) as server:
        server.http.headers.update(AUTHORIZATION)
        yield server


def collect(server):
    """Today's facts. This adds a voice to the `real_server`."""
    found = {*_python(), *_settings(), *facts.of_command("sonorant", typer.main.get_command(app))}
    with httpx.Client(base_url=server.url, timeout=60, trust_env=False, verify=False) as keyless:
        found.update(_routes(keyless))
    found.update(
        _replies_without_a_schema(server.http),
        _live_events(server.url),
        _other_variables(server),
        _metrics(server.http),  # Last, because a series has no labels until it has a sample.
    )
    return found


def _python():
    modules = {name: _public_names(import_module(name)) for name in WHOLE_MODULES}
    for module, names in (modules | PARTS_OF_MODULES).items():
        for name in names:
            value = getattr(import_module(module), name)
            home = getattr(value, "__module__", None)
            if module == "sonorant_client" and home in modules:
                yield f"{module}.{name}", f"from {home}"
            elif not isinstance(value, TypeVar) and name != "logger":
                yield from facts.of_object(f"{module}.{name}", value)
    for name in vars(sonorant_client.APIError(404, "No such voice")):
        yield "sonorant_client.errors.APIError", f"has {name}"
    for model in catalogue.MODELS:
        for each in (*model.capabilities, *model.languages, *model.precisions):
            yield f"model {model.name}", each


def _public_names(module):
    """What it defines or lists in `__all__`, but not what it merely imports."""
    names = set(getattr(module, "__all__", ()))
    for statement in ast.parse(inspect.getsource(module)).body:
        match statement:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                names.add(name)
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                names.add(name)
    return {name for name in names if not name.startswith("_")}


def _settings():
    schema = Settings.model_json_schema()
    for name, field in schema["properties"].items():
        variable = (Settings.model_config["env_prefix"] + name).upper()
        yield from facts.of_schema(variable, field, schema)
    for name in schema.get("required", ()):
        yield "sonorant serve", f"requires the setting {name}"


def _other_variables(server):
    """Those that are read outside `Settings`, each known by its effect."""
    for variable in ("HOME", "XDG_CACHE_HOME", "SONORANT_CACHE_DIR"):
        with patch.dict(os.environ, {variable: f"/${variable}"}, clear=True):
            yield "SONORANT_CACHE_DIR", f"gives {str(hub.cache_folder()).removeprefix('/')}"
    for variable in ("SONORANT_API_KEY", "FISH_API_KEY"):
        with patch.dict(os.environ, {variable: KEY}, clear=True):
            client = sonorant_client.Client(server.url)
        with client:
            client.list_voices()
        yield variable, "is the client's key"
    # The folder holds one style under two names, which differ anywhere else.
    requests = ({"text": TEXT, "seed": 1, "reference_id": name} for name in STOCK_VOICES)
    first, second = (server.http.post("/v1/tts", json=request) for request in requests)
    if first.is_success and first.content == second.content:
        yield "SONORANT_STOCK_VOICES", "is a folder of NAME.bin"


def _routes(keyless):
    document = keyless.get("/docs/json").json()
    undocumented = {"/docs": {"get": {}}, "/docs/json": {"get": {}}}
    for path, operations in (undocumented | document["paths"]).items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            status = keyless.request(method, re.sub("{.*}", "name", path)).status_code
            yield route, "needs the key" if status == 401 else f"answers {status} with no key"
            yield from _request(route, operation, document)
            yield from _replies(route, operation, document)


def _request(route, operation, document):
    for parameter in operation.get("parameters", ()):
        name = f"{parameter['in']}.{parameter['name']}"
        yield from facts.of_schema(f"{route} {name}", parameter["schema"], document)
        if parameter["required"]:
            yield route, f"requires {name}"
    body = operation.get("requestBody", {})
    if body.get("required"):
        yield route, "requires a body"
    for media_type, content in body.get("content", {}).items():
        yield route, f"takes {media_type}"
        part = "form" if media_type == "multipart/form-data" else "body"
        yield from facts.of_schema(f"{route} {part}", content["schema"], document)


def _replies(route, operation, document):
    for status, reply in operation.get("responses", {}).items():
        if status == "default":
            continue  # Errors are alike on every route of a family, and are sampled below.
        yield route, f"replies {status}"
        for media_type, content in reply.get("content", {}).items():
            yield route, f"replies in {media_type}"
            yield from facts.of_schema(f"{route} reply", content["schema"], document, reply=True)


def _replies_without_a_schema(http):
    """Call each route whose reply the OpenAPI document does not describe."""
    found = []

    def call(route, case="", *, voice_id="", **request):
        method, path = route.format(voice_id=voice_id).split()
        reply = http.request(method, path, **request)
        subject = f"{route} reply{case}"
        media_type = reply.headers["content-type"].partition(";")[0]
        found.append((subject, f"{reply.status_code} in {media_type}"))
        if media_type == "text/event-stream":
            messages = [json.loads(data) for data in re.findall("^data: ?({.*)", reply.text, re.M)]
        else:
            messages = [
                (ormsgpack.unpackb if "msgpack" in media_type else json.loads)(reply.content)
            ]
        for message in messages:
            tag = f"<{message['type']}>" if media_type == "text/event-stream" and case else ""
            found.extend(facts.of_example(subject + tag, message))
        return messages[0]

    audio = http.post("/v1/tts", json={"text": f"{TEXT} This is my voice.", "seed": 1}).content
    call("POST /v1/references/add", data={"id": "a", "text": TEXT}, files={"audio": audio})
    call("GET /v1/references/list")
    call("POST /v1/references/update", json={"old_reference_id": "a", "new_reference_id": "b"})
    call("DELETE /v1/references/delete", json={"reference_id": "b"})
    details = {"title": "A", "texts": TEXT, "tags": "calm"}
    voice_id = call("POST /model", data=details, files={"voices": audio})["_id"]
    call("GET /model")
    call("GET /model/{voice_id}", voice_id=voice_id)
    call("PATCH /model/{voice_id}", voice_id=voice_id, json={"title": "B"})
    call("GET /v1/audio/models")
    call("POST /v1/tts/stream/with-timestamp", json={"text": TEXT})
    call("POST /v1/audio/speech", "(sse)", json={"input": TEXT, "stream_format": "sse"})
    form = {"response_format": "verbose_json", "language": "en"}
    call("POST /v1/audio/transcriptions", "(verbose)", data=form, files={"file": audio})
    call("POST /v1/tts", "(error)", json={"text": TEXT, "reference_id": "nobody"})
    call("POST /v1/audio/speech", "(error)", json={})
    return found


def _live_events(url):
    conversations = {
        "live": [
            {"event": "start", "request": {}},
            {"event": "text", "text": TEXT},
            {"event": "flush"},
            {"event": "stop"},
        ],
        "live(error)": [{"event": "start", "request": {"text": TEXT, "format": "none"}}],
    }
    address = url.replace("http", "ws", 1) + "/v1/tts/live"
    for subject, messages in conversations.items():
        with connect(address, additional_headers=AUTHORIZATION, proxy=None) as socket:
            for message in messages:
                socket.send(ormsgpack.packb(message))
                yield from facts.of_example(f"{subject} takes <{message['event']}>", message)
            event = {}
            while event.get("event") != "finish":
                event = ormsgpack.unpackb(socket.recv(timeout=60))
                yield from facts.of_example(f"{subject} sends <{event['event']}>", event)
            yield f"{subject} sends <finish>.reason", json.dumps(event["reason"])


def _metrics(http):
    for family in text_string_to_metric_families(http.get("/metrics").text):
        if not family.name.startswith("sonorant_") or family.name.endswith("_created"):
            continue  # The rest are prometheus_client's own.
        subject = f"metric {family.name}" + "_total" * (family.type == "counter")
        yield subject, family.type
        for sample in family.samples:
            for label, value in sample.labels.items():
                # The values of the other labels depend on which requests have been made.
                is_fixed = label in ("le", "reason", "result")
                yield subject, f"{label}={value}" if is_fixed else f"label {label}"


if __name__ == "__main__":
    with TemporaryDirectory() as temporary, real_server(Path(temporary)) as server:
        RELEASED.write_text(facts.dumps(collect(server)), encoding="utf-8")
