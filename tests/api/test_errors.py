from http import HTTPStatus

import ormsgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sonorant import errors
from sonorant_client.schema import ServeTTSRequest
from tests.support.serving import calling

JSON, MSGPACK = "application/json", "application/msgpack"
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"


@pytest.fixture(scope="module")
def http(synthesizer):
    with calling(synthesizer) as client:
        yield client


def post(http, media_type, body):
    return http.post("/v1/tts", content=body, headers={"Content-Type": media_type})


def cause_of(reply, status):
    assert (reply.status_code, reply.headers["Content-Type"]) == (status, JSON)
    cause = reply.json()["detail"]
    phrase = HTTPStatus(status).phrase
    assert reply.json() == {
        "statusCode": status,
        "error": phrase,
        "message": cause,
        "detail": cause,
    }
    return cause


def test_an_unknown_path(http):
    assert "/docs" in cause_of(http.get("/v1/nothing"), 404)


@pytest.mark.parametrize("method", ["GET", "PUT", "PROPFIND", "__INIT__", "HTTP_METHOD_NAMES"])
def test_a_wrong_method(http, method):
    reply = http.request(method, "/v1/tts")
    assert "POST" in cause_of(reply, 405)
    assert reply.headers["Allow"] == "POST, OPTIONS"


def test_an_unknown_media_type(http):
    reply = post(http, "text/xml", "<text/>")
    assert "text/xml" in cause_of(reply, 415)
    assert MSGPACK in reply.headers["Accept"]


@pytest.mark.parametrize(
    ("media_type", "body"),
    [
        (JSON, b""),
        (JSON, b'{"text": '),
        (JSON, b'{"text": "\xff"}'),
        (JSON + "; charset=nonsense", b"{}"),
        (JSON + "; charset=punycode", b"{}-"),
        (MSGPACK, b""),
        (MSGPACK, b"\xc1"),
        (MSGPACK, b"\xdc\xff\xff"),
        (FORM, b"text=%ff"),
        (MULTIPART, b"no boundary"),
        (MULTIPART + "; boundary=b", b"--b\r\nBroken\r\n\r\nvalue\r\n--b--\r\n"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_broken_body(http, media_type, body):
    assert cause_of(post(http, media_type, body), 400)


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (b"{}", "text: Field required"),
        (b"[]", "body: "),
        (b'{"text": "Hi.", "format": "midi"}', "format: "),
        (b'{"text": "Hi.", "prosody": {"speed": NaN}}', "prosody.speed: "),
        (b'{"text": "Hi.", "references": [{"audio": "a.wav"}]}', "references.0.audio: "),
    ],
)
def test_a_wrong_field_is_named(http, body, field):
    assert cause_of(post(http, JSON, body), 422).startswith(field)


def test_the_input_is_not_echoed(http):
    reply = post(http, MSGPACK, ormsgpack.packb({"references": [{"audio": [b"\xff" * 10**6]}]}))
    assert len(cause_of(reply, 422)) < 200


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (errors.Unsupported, 400),
        (errors.VoiceExists, 409),
        (errors.ModelError, 503),
        (errors.Unavailable, 503),
        (errors.StorageError, 507),
    ],
)
def test_each_failure_has_its_status(http, synthesizer, monkeypatch, error, status):
    def fail(*args, **kwargs):
        raise error("the cause")

    monkeypatch.setattr(synthesizer, "speak", fail)
    assert cause_of(post(http, JSON, b'{"text": "Hi."}'), status) == "the cause"


def test_a_bug_is_logged_and_not_shown(http, synthesizer, monkeypatch, caplog):
    monkeypatch.setattr(synthesizer, "speak", lambda *args, **kwargs: {}["inner detail"])
    assert "inner detail" not in cause_of(post(http, JSON, b'{"text": "Hi."}'), 500)
    assert "KeyError: 'inner detail'" in caplog.text


@pytest.mark.parametrize("path", ["/v1/audio/nothing", "/v1/models"])
def test_openai_paths_nest_the_error(http, path):
    body = http.put(path).json()
    nested = {"message": body["detail"], "type": "invalid_request_error"}
    assert body["error"] == nested | {"param": None, "code": None}


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=8)
    | st.binary(max_size=8)
)
NAMES = st.sampled_from([*ServeTTSRequest.model_fields, "audio", "speed", "volume"])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2)
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(NAMES, VALUES, max_size=2))
def test_no_field_value_is_a_server_error(http, fields):
    assert post(http, MSGPACK, ormsgpack.packb({"text": "Hi."} | fields)).status_code < 500
