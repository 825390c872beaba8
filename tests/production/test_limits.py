"""Each limit, on one server with capped memory, which would fail if it accepted the input."""

import io
import json
import wave
from contextlib import ExitStack

import httpx
import numpy as np
import ormsgpack
import pytest
import soundfile
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.production.scraping import measured
from tests.support import raw
from tests.support.capped import GREEDY_WORD
from tests.support.fakes import DEADLINE, reference_wav, wait_until

JSON, MSGPACK = "application/json", "application/msgpack"
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data; boundary=b"
NEARLY_THE_LIMIT = 30_000_000
PAUSE = '<break time="10s"/> '
WAV = reference_wav()


@pytest.fixture
def http(capped):
    yield capped.http
    wait_until(lambda: measured(capped.http, "queue_depth") == 0)
    assert say(capped.http, "Still here.").status_code == 200


@pytest.fixture(scope="module")
def an_hour_in_a_small_file():
    file = io.BytesIO()
    soundfile.write(file, np.zeros(3600 * 4000, np.int16), 4000, format="FLAC")
    assert file.tell() < 100_000
    return file.getvalue()


def say(http, text, **fields):
    body = ormsgpack.packb({"text": text, **fields})
    return http.post("/v1/tts", content=body, headers={"Content-Type": MSGPACK})


def refusal(reply, status=413):
    assert reply.status_code == status
    return reply.json()["detail"]


def live(capped):
    url = capped.url.replace("http", "ws") + "/v1/tts/live"
    return connect(url, proxy=None, compression=None, open_timeout=DEADLINE)


def part(name, value=b"", file=False):
    filename = '; filename="a"' if file else ""
    head = f'--b\r\nContent-Disposition: form-data; name="{name}"{filename}\r\n\r\n'
    return head.encode() + value + b"\r\n"


def test_a_body_that_never_ends(http):
    a_gigabyte = (b" " * 2**20 for _ in range(1024))
    with pytest.raises(httpx.HTTPError):  # the refusal, or the cut that follows it
        http.post("/v1/tts", content=a_gigabyte).raise_for_status()
    assert "33,554,432 bytes" in refusal(http.post("/v1/tts", content=bytes(2**25 + 1)))


@pytest.mark.parametrize(
    ("media_type", "start", "repeated", "cause"),
    [
        (JSON, b"", b"[", "32 levels"),
        (JSON, b"[", b"{},", "250,000 values"),
        (MSGPACK, b"", b"\x91", "32 levels"),
        (MSGPACK, b"\xdd" + NEARLY_THE_LIMIT.to_bytes(4), b"\x80", "250,000 values"),
        (FORM, b"", b"a=b&", "300 fields"),
        (FORM, b"text=", b"%41", "percent signs"),
        (MULTIPART, b"", part("a", file=True), "300 fields"),
    ],
    ids=lambda value: repr(value[:16]),
)
def test_a_body_that_would_grow_when_parsed(http, media_type, start, repeated, cause):
    body = start + repeated * (NEARLY_THE_LIMIT // len(repeated))
    reply = http.post("/v1/tts", content=body, headers={"Content-Type": media_type})
    assert cause in refusal(reply)


@pytest.mark.parametrize(
    ("start", "cause"),
    [(b"", "Unexpected end"), (b"--b\r\nContent-Disposition: ", "header length")],
)
def test_a_form_whose_part_never_starts(http, start, cause):
    reply = http.post("/v1/tts", content=start + b"a" * 10**6, headers={"Content-Type": MULTIPART})
    assert cause in refusal(reply, 400)


@pytest.mark.parametrize(
    ("headers", "content", "cause"),
    [(b"X: y\r\n" * 64, b"", "header count"), (b"", b"\r\n--b-x" * 10**5, "after boundary")],
    ids=["headers", "false boundaries"],
)
def test_a_part_that_would_be_slow_to_parse(http, headers, content, cause):
    head = b'--b\r\nContent-Disposition: form-data; name="text"\r\n' + headers + b"\r\n"
    body = head + content + b"\r\n--b--\r\n"
    reply = http.post("/v1/tts", content=body, headers={"Content-Type": MULTIPART})
    assert cause in refusal(reply, 400)


def test_json_inside_a_field(http):
    body = {"input": "Hi.", "kwargs": "[" + "[]," * 10**6}
    assert "250,000 values" in refusal(http.post("/v1/audio/speech", json=body))


def test_text(http):
    assert "limit is 200000" in refusal(say(http, "a " * 100_001))


def test_the_number_of_references(http):
    assert "limit is 32" in refusal(say(http, "Hi.", references=[{"audio": WAV}] * 33))


def test_the_decoded_length_of_audio(http, an_hour_in_a_small_file):
    audio = an_hour_in_a_small_file
    assert "600 seconds" in refusal(say(http, "Hi.", references=[{"audio": audio}]))
    assert "900 seconds" in refusal(http.post("/v1/asr", files={"audio": audio}))


@pytest.mark.parametrize(
    ("text", "speed"),
    [("Hi. " + PAUSE * 61, 1), ("Wonderful. " * 400, 0.25)],
    ids=["pauses", "speed"],
)
def test_output_that_is_plainly_too_long_is_refused_before_any_work(http, text, speed):
    jobs = measured(http, "queue_wait_seconds_count")
    assert "600 s" in refusal(say(http, text, prosody={"speed": speed}, streaming=True))
    assert measured(http, "queue_wait_seconds_count") == jobs


def test_output_that_turns_out_too_long_ends_in_an_error(http, capped):
    start = {"event": "start", "request": {"text": "Hi. " + PAUSE * 61, "sample_rate": 8000}}
    with live(capped) as socket:
        socket.send(ormsgpack.packb(start))
        socket.send(ormsgpack.packb({"event": "stop"}))
        size = 0
        while (message := ormsgpack.unpackb(socket.recv(DEADLINE)))["event"] == "audio":
            size += len(message["audio"])
    assert (message["statusCode"], "600 s" in message["error"]) == (413, True)
    assert 580 < size / 2 / 8000 <= 600


def test_a_reply_that_is_not_streamed(http):
    with wave.open(io.BytesIO(say(http, "Hi. " + PAUSE * 6).content)) as file:
        assert len(file.readframes(10**7)) == 2 * file.getnframes() > 2 * 60 * 44_100
    assert "stream it" in refusal(say(http, "Hi. " + PAUSE * 7))
    assert "stream it" in refusal(say(http, "I " * 200, sample_rate=192_000))
    assert len(say(http, "Hi. " + PAUSE * 7, streaming=True).content) > 6_000_000


def test_stored_voices(http):
    def add(name):
        fields = {"id": name, "text": "Hello."}
        return http.post("/v1/references/add?format=json", data=fields, files={"audio": WAV})

    assert [add(name).status_code for name in "ab"] == [200, 200]
    assert "2 stored voices" in refusal(add("c"))
    assert http.delete("/model/a").status_code == 204
    assert add("c").status_code == 200


def test_the_queue(http, capped):
    with ExitStack() as stack:
        for _ in range(3):
            unread = stack.enter_context(raw.connect(capped.url))
            unread.sendall(raw.tts(text="Go on. " * 2000, streaming=True))
        wait_until(lambda: measured(http, "queue_depth") == 3)
        assert say(http, "Hi.").status_code == 200, "brief work has places of its own"
        reply = say(http, "Go on. " * 2000, streaming=True)
        assert "queue is full" in refusal(reply, 503)
        assert reply.headers["Retry-After"] == "1"


def test_live_sockets(http, capped):
    with live(capped), live(capped), pytest.raises(InvalidStatus, match="503"), live(capped):
        pass


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (lambda: bytes(2**25 + 1), "33,554,432 bytes"),
        (lambda: b"\xdd" + NEARLY_THE_LIMIT.to_bytes(4) + b"\x80" * 10**6, "250,000 values"),
        (lambda: ormsgpack.packb({"event": "start", "request": {"text": "a " * 50_001}}), "100000"),
    ],
    ids=["size", "values", "pending text"],
)
def test_a_live_message(http, capped, message, cause):
    with live(capped) as socket:
        socket.send(message())
        error = ormsgpack.unpackb(socket.recv(DEADLINE))
    assert (error["statusCode"], cause in error["error"]) == (413, True)


@pytest.mark.parametrize(
    "sent",
    [b"", b"GET /v1/hea", raw.head("Content-Length: 100") + b"{"],
    ids=["idle", "half a head", "half a body"],
)
def test_silent_connections_do_not_starve_others(capped, sent):
    with ExitStack() as stack:
        quiet = [stack.enter_context(raw.connect(capped.url)) for _ in range(30)]
        for connection in quiet[::-1]:
            connection.send(sent)
        for request in (raw.HEALTH, raw.tts(text="Hi.")):
            with raw.connect(capped.url) as client:
                client.sendall(request)
                assert raw.reply_on(client).status == 200


def test_running_out_of_memory_fails_one_job(http, capped):
    with raw.connect(capped.url) as other:
        other.sendall(raw.tts(text="Go on. " * 100, streaming=True))
        stream = raw.reply_on(other)
        failed = say(http, f"Such {GREEDY_WORD}.")
        assert "MemoryError" in refusal(failed, 500)
        assert len(stream.read()) == 44 + 2 * 20 * 44_100
    assert http.get("/v1/health").status_code == 200

    def about_it():
        request = failed.headers["X-Request-ID"]
        lines = [line for line in capped.lines() if line.get("request_id") == request]
        return len(lines) == 2 and lines

    cause, access = wait_until(about_it)
    assert (cause["level"], "MemoryError" in cause["message"]) == ("error", True)
    assert (access["route"], access["status"]) == ("/v1/tts", 500)
    assert GREEDY_WORD not in json.dumps([cause, access])
