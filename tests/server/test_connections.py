import json
import logging
import socket
import time
from contextlib import ExitStack
from typing import Annotated

import pytest
from kui.wsgi import Path as InPath

from sonorant.api import app
from sonorant.api.http import context
from sonorant.api.http.routing import Route
from sonorant.server import sockets
from sonorant.server.zibai_adapter import listener
from sonorant.server.zibai_adapter.connection import Connection
from tests.support import raw
from tests.support.fakes import wait_until
from tests.support.serving import calling, make_server, serving

LONG = "Go on and on. " * 1000


def test_a_connection_is_reused_and_has_nagle_off(synthesizer, monkeypatch):
    seen = []
    begin = Connection.begin_request

    def note(connection):
        seen.append((connection, connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)))
        begin(connection)

    monkeypatch.setattr(Connection, "begin_request", note)
    with calling(synthesizer) as http:
        http.get("/v1/health")
        http.post("/v1/tts", json={"text": "Hi.", "streaming": True})
        http.post("/v1/tts", json={})
        http.get("/v1/health")
    assert seen == [seen[0]] * 4
    assert seen[0][1]


def test_pipelined_requests_are_all_answered(synthesizer):
    with serving(synthesizer) as url, raw.connect(url) as client:
        client.sendall(raw.HEALTH + raw.tts(text="Hi.") + raw.tts("Connection: close", text="Hi."))
        assert raw.until_closed(client).count(b"HTTP/1.1 200") == 3


@pytest.mark.parametrize("sent", [b"", b"GET /v1/hea", raw.HEALTH])
def test_a_silent_connection_is_closed(synthesizer, sent):
    with serving(synthesizer, idle_timeout=0.2) as url, raw.connect(url) as client:
        client.sendall(sent)
        assert raw.until_closed(client).count(b"HTTP/1.1") == (sent == raw.HEALTH)


def test_a_trickle_does_not_extend_the_deadline(synthesizer):
    with serving(synthesizer, idle_timeout=0.2) as url, raw.connect(url) as client:
        client.sendall(b"GET /")
        with pytest.raises(ConnectionError):
            wait_until(lambda: client.sendall(b"a"))


def test_idle_connections_give_way_to_new_ones(synthesizer):
    with serving(synthesizer, max_connections=3, idle_timeout=600) as url, ExitStack() as stack:
        clients = [stack.enter_context(raw.connect(url)) for _ in range(10)]
        clients[-1].sendall(raw.HEALTH)
        assert raw.reply_on(clients[-1]).status == 200
        assert raw.until_closed(clients[0]) == b""


def test_a_busy_connection_gives_way_after_its_request(synthesizer):
    synthesizer.engine.gate.close()
    with (
        make_server(synthesizer, max_connections=1, idle_timeout=600) as server,
        raw.connect(server.url) as busy,
    ):
        busy.sendall(raw.tts(text="Hi."))
        wait_until(synthesizer.engine.gate.reached.is_set)
        with raw.connect(server.url) as waiting:
            waiting.sendall(raw.HEALTH)
            wait_until(lambda: server._listener.crowded)
            synthesizer.engine.gate.open()
            assert raw.until_closed(busy).startswith(b"HTTP/1.1 200")
            busy.close()
            assert raw.reply_on(waiting).status == 200


def test_with_every_connection_busy_a_new_one_gets_503(synthesizer, monkeypatch):
    monkeypatch.setattr(listener, "MAX_QUEUED_SECONDS", 0.2)
    synthesizer.engine.gate.close()
    with serving(synthesizer, max_connections=1) as url, raw.connect(url) as busy:
        busy.sendall(raw.tts(text="Hi."))
        wait_until(synthesizer.engine.gate.reached.is_set)
        with raw.connect(url) as late:
            late.sendall(raw.HEALTH)
            reply = raw.reply_on(late)
            assert (reply.status, reply.getheader("Retry-After")) == (503, "1")
            assert "the limit is 1" in json.load(reply)["detail"]
        synthesizer.engine.gate.open()
        assert raw.reply_on(busy).status == 200


def test_a_client_that_does_not_read_gives_way(synthesizer, monkeypatch):
    monkeypatch.setattr(sockets, "READ_STALL_SECONDS", 0.1)
    with serving(synthesizer, max_connections=1) as url, raw.connect(url) as deaf:
        deaf.sendall(raw.tts(text=LONG, streaming=True))
        assert raw.reply_on(deaf).status == 200
        with raw.connect(url) as late:
            late.sendall(raw.HEALTH)
            assert raw.reply_on(late).status == 200


def test_a_stalled_upload_gets_408(synthesizer):
    with serving(synthesizer, upload_timeout=0.1) as url, raw.connect(url) as client:
        client.sendall(raw.head("Content-Length: 100") + b"{")
        assert raw.until_closed(client).startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize(
    ("settings", "status"), [({"api_key": "k"}, b"401"), ({"max_body_bytes": 999}, b"413")]
)
def test_an_early_refusal_saves_the_upload(synthesizer, settings, status):
    with serving(synthesizer, **settings) as url, raw.connect(url) as client:
        client.sendall(raw.head("Content-Length: 1000", "Expect: 100-continue"))
        assert raw.until_closed(client).startswith(b"HTTP/1.1 " + status)


def test_an_accepted_upload_is_told_to_continue(synthesizer):
    with serving(synthesizer) as url, raw.connect(url) as client:
        head, body = raw.tts("Expect: 100-continue", text="Hi.").split(b"\r\n\r\n")
        client.sendall(head + b"\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 100")
        client.sendall(body)
        assert raw.reply_on(client).status == 200


def test_a_refused_upload_is_not_read_for_ever(synthesizer):
    with serving(synthesizer, api_key="k") as url, raw.connect(url) as client:
        client.sendall(raw.head(f"Content-Length: {10**12}"))
        assert raw.reply_on(client).getheader("Connection") == "close"
        with pytest.raises(ConnectionError):
            wait_until(lambda: client.sendall(bytes(1000)))


@pytest.mark.parametrize("chunked", [False, True])
def test_the_body_limit(synthesizer, chunked):
    def post(size):
        body = b'{"text": "Hi."}'.ljust(size)
        return http.post("/v1/tts", content=iter([body]) if chunked else body)

    with calling(synthesizer, max_body_bytes=100_000) as http:
        assert post(100_000).status_code == 200
        for size in (100_001, 3_000_000):
            assert "100,000 bytes" in post(size).json()["detail"]


@pytest.mark.parametrize(
    "sent",
    [
        b"\x16\x03\x01\x02\x00 a TLS greeting\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: test\r\nCookie: " + b"a" * 100_000,
        raw.head("Content-Length: -1"),
        raw.head("Transfer-Encoding: chunked") + b"not a size\r\n",
    ],
    ids=["not http", "long head", "bad length", "bad chunk"],
)
def test_malformed_http_gets_400(synthesizer, sent):
    with serving(synthesizer) as url, raw.connect(url) as client:
        client.sendall(sent)
        reply = raw.reply_on(client)
        assert reply.status == json.load(reply)["statusCode"] == 400


def test_head_has_the_headers_and_no_body(synthesizer):
    with calling(synthesizer) as http:
        for path, status in (("/v1/health", 200), ("/docs", 200), ("/v1/tts", 405), ("/x", 404)):
            reply = http.head(path)
            assert (reply.status_code, reply.content) == (status, b"")
            assert reply.headers["Content-Length"] == str(len(http.get(path).content))


def test_path_parameters_are_decoded(synthesizer, monkeypatch):
    def echo(name: Annotated[str, InPath()]):
        return {"name": name, "gone": context.peer().gone()}

    monkeypatch.setattr(app, "ROUTES", (Route("GET", "/echo/{name}", echo),))
    with calling(synthesizer) as http:
        assert http.get("/echo/a%20b%2F%E5%A3%B0").json() == {"name": "a b/声", "gone": False}


def test_a_hang_up_before_any_audio_frees_its_queue_slot(synthesizer):
    synthesizer.engine.gate.close()
    with serving(synthesizer) as url, raw.connect(url) as first:
        first.sendall(raw.tts(text="First."))
        wait_until(synthesizer.engine.gate.reached.is_set)
        with raw.connect(url) as second:
            second.sendall(raw.tts(text="Second."))
            wait_until(lambda: synthesizer.queue_depth == 2)
        wait_until(lambda: synthesizer.queue_depth == 1)
        synthesizer.engine.gate.open()
        assert raw.reply_on(first).status == 200
    assert synthesizer.engine.spoken == ["First."]


def test_a_stalled_reader_is_dropped(synthesizer):
    with serving(synthesizer, write_timeout=0.2) as url, raw.connect(url) as client:
        client.sendall(raw.tts(text=LONG, streaming=True))
        wait_until(lambda: any(job.closed for job in synthesizer.engine.utterances))
        assert synthesizer.engine.utterances[0].blocks < 4000


def test_a_slow_reader_gets_a_large_body_whole(synthesizer):
    with serving(synthesizer, write_timeout=1) as url, raw.connect(url) as client:
        client.sendall(raw.tts(text=LONG[:4200]))
        reply = raw.reply_on(client)
        size, received = reply.length, 0
        while piece := reply.read(size // 40):
            received += len(piece)
            time.sleep(0.04)  # in all, well over the timeout
        assert received == size > 10**7


def test_an_http10_stream_ends_with_the_connection(synthesizer):
    with serving(synthesizer, idle_timeout=600) as url, raw.connect(url) as client:
        client.sendall(raw.tts(text="Hi.", streaming=True, version="1.0"))
        assert b"\r\n\r\nRIFF" in raw.until_closed(client)


def test_a_failed_http10_stream_is_reset(synthesizer):
    synthesizer.engine.fail_on_block = 4
    with serving(synthesizer) as url, raw.connect(url) as client:
        client.sendall(raw.tts(text=LONG, streaming=True, version="1.0"))
        with pytest.raises(ConnectionResetError):
            raw.until_closed(client)


def test_the_log_has_one_line_per_request_and_no_secrets(synthesizer, caplog):
    caplog.set_level(logging.DEBUG)
    key = {"Authorization": "Bearer secret-key"}
    with calling(synthesizer, api_key="secret-key") as http:
        http.post("/v1/tts?note=secret", json={"text": "A secret."}, headers=key)
        wait_until(lambda: "POST /v1/tts 200" in caplog.text)
        with http.stream("POST", "/v1/tts", json={"text": LONG, "format": "pcm"}, headers=key):
            pass
        wait_until(lambda: "(cut short)" in caplog.text)
    records = [record for record in caplog.records if not record.name.startswith("http")]
    assert "secret" not in repr([vars(record) for record in records])
    assert all(record.levelno < logging.WARNING for record in records)
