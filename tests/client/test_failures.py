"""Keys, errors, retries and cut replies, against a scripted server."""

import io
import json
import socket
import sys

import httpx
import ormsgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sonorant_client as sc
from sonorant_client import _http
from sonorant_client._timestamps import EventReader

OK = (200, {}, b"audio")
CUT = (200, {"Content-Length": 1000}, b"RIFF" + bytes(96))


def refusal(status, message="because", **headers):
    return status, headers, json.dumps({"detail": message}).encode()


def busy(seconds=0):
    return refusal(503, "the queue is full", **{"Retry-After": seconds})


@pytest.mark.parametrize(
    ("environment", "argument", "sent"),
    [
        ({}, None, None),
        ({"FISH_API_KEY": "fish"}, None, None),
        ({"FISH_API_KEY": "fish", "SONORANT_API_KEY": "one,two"}, None, "Bearer one"),
        ({"SONORANT_API_KEY": "ours"}, "given", "Bearer given"),
    ],
)
def test_where_the_key_comes_from(connect, scripted, monkeypatch, environment, argument, sent):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    scripted.replies = [OK]
    connect(scripted.url, argument).tts("Hi.")
    assert scripted.requests[0].headers["Authorization"] == sent


def test_options_override_a_request_and_the_base_path_is_kept(connect, scripted):
    scripted.replies = [OK]
    request = sc.ServeTTSRequest(text="Hi.", seed=1, prosody=sc.Prosody(volume=3))
    connect(f"{scripted.url}/speech").tts(request, speed=1.5, seed=2)
    sent = ormsgpack.unpackb(scripted.requests[0].body)
    assert (sent["seed"], sent["prosody"]) == (2, {"speed": 1.5, "volume": 3, "pitch": 0})
    assert scripted.requests[0].path == "/speech/v1/tts"


def test_mistakes_are_caught_before_anything_is_sent(connect, scripted, tmp_path):
    client = connect(scripted.url)
    with pytest.raises(TypeError, match=r"sped\. Did you mean speed\?"):
        client.tts("Hi.", sped=2)
    with pytest.raises(TypeError, match="Did you mean reference_id"):
        client.tts("Hi.", voice="wren")
    with pytest.raises(FileNotFoundError, match=r"me\.wav"):
        client.add_voice("me", tmp_path / "me.wav")
    with pytest.raises(TypeError, match="open it with 'rb'"):
        client.transcribe(io.StringIO("RIFF"))
    with pytest.raises(ValueError, match="read to its end"):
        client.tts("Hi.", references=[io.BytesIO()])
    with pytest.raises(TypeError, match="not int"):
        client.transcribe(3)
    with pytest.raises(ValueError, match="no audio format"):
        client.save("Hi.", tmp_path / "out.txt")
    with pytest.raises(FileNotFoundError, match="no folder"):
        client.save("Hi.", tmp_path / "missing" / "out.wav")
    with pytest.raises(ValueError, match="not a URL"):
        connect("localhost:8080")
    assert scripted.requests == []


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (401, sc.AuthenticationError),
        (404, sc.NotFound),
        (409, sc.Conflict),
        (422, sc.InvalidRequest),
        (500, sc.ServerError),
    ],
)
def test_errors_are_typed_and_not_retried(connect, scripted, status, kind):
    scripted.replies = [refusal(status), OK]
    with pytest.raises(kind) as caught:
        connect(scripted.url).tts("Hi.")
    assert (caught.value.status, caught.value.message) == (status, "because")


def test_another_servers_pages_are_errors(connect, scripted):
    scripted.replies = [(502, {}, b"<html>"), (200, {}, b"<html>")]
    client = connect(scripted.url)
    with pytest.raises(sc.ServerError, match="Bad Gateway"):
        client.list_voices()
    with pytest.raises(sc.ServerError, match="not a Sonorant server"):
        client.list_voices()


def test_a_busy_server_is_sent_the_whole_upload_again(connect, scripted):
    scripted.replies = [busy(), busy(), (200, {}, b'{"transcripts": ["Hi."]}')]
    assert connect(scripted.url).add_voice("me", b"a recording") == ["Hi."]
    assert [b"a recording" in request.body for request in scripted.requests] == [True] * 3


@pytest.mark.parametrize(("seconds", "attempts"), [(0, 3), (3600, 1)])
def test_retries_are_bounded(connect, scripted, seconds, attempts):
    scripted.replies = [busy(seconds)] * 5
    with pytest.raises(sc.Unavailable, match="the queue is full"):
        connect(scripted.url, max_retries=2).tts("Hi.")
    assert len(scripted.requests) == attempts


def test_retry_after_is_honoured():
    response = httpx.Response(503, headers={"Retry-After": "7"})
    assert 7 <= _http.Retries(1).pause_after(response) <= 9


def test_a_cut_stream_raises(connect, scripted):
    scripted.replies = [CUT]
    with pytest.raises(sc.StreamCut):
        list(connect(scripted.url).stream("Hi."))


def test_a_failed_save_leaves_the_old_file_and_no_other(connect, scripted, tmp_path):
    scripted.replies = [CUT]
    (path := tmp_path / "out.wav").write_bytes(b"old")
    with pytest.raises(sc.StreamCut):
        connect(scripted.url).save("Hi.", path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"


def test_waiting_outlasts_warm_up_but_not_a_wrong_address(connect, scripted, monkeypatch):
    monkeypatch.setattr(_http, "_POLL_SECONDS", 0)
    scripted.replies = [refusal(502), busy(), OK, refusal(404)]
    client = connect(scripted.url)
    client.wait_until_ready()
    assert len(scripted.requests) == 3
    with pytest.raises(sc.NotFound):
        client.wait_until_ready()


def test_a_closed_port_is_named(connect):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        client = connect(f"http://{address}")
        with pytest.raises(sc.ConnectionFailed, match=address):
            client.wait_until_ready(timeout=0)
        with pytest.raises(sc.ConnectionFailed, match=address):
            list(client.live(["Hi."]))


def test_a_refused_socket_is_retried_then_typed(connect, scripted):
    scripted.replies = [busy(), refusal(401, "wrong key")]
    with pytest.raises(sc.AuthenticationError, match="wrong key"):
        list(connect(scripted.url).live(["Hi."]))


def test_live_names_its_missing_dependency(connect, scripted, monkeypatch):
    monkeypatch.delitem(sys.modules, "sonorant_client._live", raising=False)
    monkeypatch.delitem(sys.modules, "sonorant_client._live_socket", raising=False)
    monkeypatch.setitem(sys.modules, "websockets.asyncio", None)
    with pytest.raises(ImportError, match="`live` extra"):
        connect(scripted.url).live(["Hi."])


@settings(derandomize=True, max_examples=50, database=None, deadline=None)
@given(st.lists(st.text(), max_size=4), st.integers(1, 300))
def test_events_are_read_however_the_bytes_are_cut(words, size):
    def event(word):
        segments = [{"text": word, "offset": 0, "start": 0, "end": 1}]
        alignment = {"segments": segments, "audio_duration": 1}
        data = {"audio_base64": "YQ==", "alignment": alignment, "content": word, "chunk_seq": 0}
        return f"data: {json.dumps(data, ensure_ascii=False)}\n\n".encode()

    stream, reader = b"".join(map(event, words)), EventReader()
    pieces = [p for i in range(0, len(stream), size) for p in reader.feed(stream[i : i + size])]
    assert [(piece.audio, piece.words[0].text) for piece in pieces] == [(b"a", w) for w in words]
