"""No input may cause a server error. FUZZ_SCALE=50 makes each test search for longer."""

import base64
import json
import logging
import os
import random
import socket
from contextlib import suppress
from dataclasses import replace

import ormsgpack
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from wsproto import ConnectionType, WSConnection, events

from tests.production import mutations
from tests.production.mutations import spoil_bytes, spoil_value
from tests.support import raw
from tests.support.fakes import FAKE_MODEL, FakeAgent, fake_synthesizer
from tests.support.serving import calling

SCALE = int(os.environ.get("FUZZ_SCALE", "1"))
CHARSETS = (
    "",
    "",
    "",
    "; charset=utf-16",
    "; charset=hex",
    "; charset=unicode_escape",
    "; boundary=",
)


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    model = replace(FAKE_MODEL, capabilities=(*FAKE_MODEL.capabilities, "codec", "chat"))
    folder = tmp_path_factory.mktemp("voices")
    with (
        fake_synthesizer(folder, engine=FakeAgent(), model=model) as synthesizer,
        calling(synthesizer) as client,
    ):
        yield client


@pytest.fixture
def rng():
    return random.Random(SCALE)


@pytest.fixture(autouse=True)
def nothing_fails_out_of_sight(caplog):
    """A failure in mid-stream or on a WebSocket gives no 500, so look for it in the log."""
    yield
    errors = [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]
    assert not errors


def statuses_of(http, requests):
    seen = set()
    for path, media_type, body in requests:
        reply = http.post(path, content=body, headers={"Content-Type": media_type})
        assert reply.status_code < 500, (path, media_type, body[:300], body[-300:])
        seen.add(reply.status_code)
    return seen


def as_json(value):
    return json.dumps(value, default=lambda data: base64.b64encode(data).decode()).encode()


def as_msgpack(value):
    return ormsgpack.packb(value, option=ormsgpack.OPT_REPLACE_SURROGATES)


@pytest.mark.parametrize(("kind", "encode"), [("json", as_json), ("msgpack", as_msgpack)])
def test_bodies(http, rng, kind, encode):
    def request():
        path, body = rng.choice(list(mutations.BODIES.items()))
        if rng.random() < 0.7:
            return path, f"application/{kind}", encode(spoil_value(rng, body))
        charset = rng.choice(CHARSETS)
        return path, f"application/{kind}{charset}", spoil_bytes(rng, encode(body))

    assert statuses_of(http, (request() for _ in range(100 * SCALE))) >= {200, 400, 422}


def test_multipart_forms(http, rng):
    def request():
        path, form = rng.choice(list(mutations.FORMS.items()))
        media_type = "multipart/form-data; boundary=b" + rng.choice(CHARSETS)
        if rng.random() < 0.5:
            name, value = rng.choice(list(form)), rng.choice(mutations.ODD_VALUES)
            return path, media_type, mutations.multipart(form | {name: value})
        return path, media_type, spoil_bytes(rng, mutations.multipart(form))

    assert statuses_of(http, (request() for _ in range(100 * SCALE))) >= {200, 400, 422}


def test_audio_files(http, rng):
    files = list(mutations.audio_files())

    def request():
        path, form = rng.choice(list(mutations.FORMS.items()))
        audio = spoil_bytes(rng, rng.choice(files))
        form = {name: audio if isinstance(value, bytes) else value for name, value in form.items()}
        return path, "multipart/form-data; boundary=b", mutations.multipart(form)

    assert statuses_of(http, (request() for _ in range(60 * SCALE))) >= {200, 400}


def spoilt_conversation(rng, protocol):
    """One utterance, spoilt in its values, its msgpack, its order or its framing."""
    start = {"event": "start", "request": mutations.SPEECH}
    messages = [start, {"event": "text", "text": "More. "}, {"event": "flush"}, {"event": "stop"}]
    layer, at = rng.choice("vvvmof"), rng.randrange(2)
    if layer == "v":
        messages[at] = spoil_value(rng, messages[at])
    if layer == "o":
        messages = rng.choices(messages, k=4)
    packed = list(map(as_msgpack, messages))
    if layer == "m":
        packed[at] = spoil_bytes(rng, packed[at])
    frames = [protocol.send(events.BytesMessage(message)) for message in packed]
    if layer == "f":
        frames[at] = rng.randbytes(2) + frames[at][2:]
    return b"".join(frames), layer in "vm"


def test_live_sockets(http, rng):
    heard = set()
    for _ in range(20 * SCALE):
        protocol = WSConnection(ConnectionType.CLIENT)
        with raw.connect(str(http.base_url)) as client:
            client.sendall(protocol.send(events.Request("test", "/v1/tts/live")))
            protocol.receive_data(client.recv(2**16))
            assert isinstance(next(protocol.events()), events.AcceptConnection)
            frames, has_an_answer = spoilt_conversation(rng, protocol)
            with suppress(ConnectionError):
                client.sendall(frames)
                if not has_an_answer:
                    client.shutdown(socket.SHUT_WR)
                received = b""
                while b"\xa6finish" not in received and (data := client.recv(2**16)):
                    received += data
                heard |= {word for word in (b"audio", b"error") if b"\xa5" + word in received}
    assert heard == {b"audio", b"error"}


def test_the_openapi_document_with_schemathesis(http):
    schema = schemathesis.openapi.from_dict(http.get("/docs/json").json())
    schema.validate()
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 25
    for operation in operations:

        @settings(
            max_examples=2 * SCALE,
            derandomize=True,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy())
        def call(case):
            assert case.call(base_url=str(http.base_url)).status_code < 500

        call()
