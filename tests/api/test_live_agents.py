"""What voice agents need of the live socket: cancel, word times, JSON, and a browser's key."""

import base64
import json
import random
import time
from dataclasses import replace
from urllib.parse import quote

import httpx
import pytest

from tests.support.fakes import DEADLINE, FAKE_MODEL, fake_synthesizer, reference_wav, wait_until
from tests.support.live import (
    CANCEL,
    CANCELLED,
    FINISHED,
    FLUSH,
    STOP,
    close_code,
    connect,
    receive,
    refusal,
    send,
    start,
    text,
    until_finish,
)
from tests.support.serving import serving


@pytest.fixture
def engine(synthesizer):
    engine = synthesizer.engine
    engine.utterances.clear()
    yield engine
    engine.free_blocks = 0
    engine.gate.open()
    engine.prepare_gate.open()


@pytest.fixture
def socket(url, engine):
    with connect(url) as socket:
        yield socket


def over_http(url, words, **fields):
    request = start(text=words, **fields)["request"]
    return httpx.post(url + "/v1/tts", json=request, trust_env=False, verify=False).content


def assert_ready(socket, url):
    """The next utterance is whole, and has nothing of an earlier one before it."""
    send(socket, start(), text("Next."), STOP)
    audio, finish = until_finish(socket)
    assert (b"".join(audio), finish) == (over_http(url, "Next."), FINISHED)


@pytest.mark.parametrize("ending", [FLUSH, STOP], ids=["open", "stopped"])
def test_cancel_answers_in_the_middle_of_a_step_and_no_step_follows(socket, url, engine, ending):
    engine.free_blocks = 2
    engine.gate.close()
    send(socket, start(), text("One two three four five six."), ending)
    assert receive(socket)["event"] == "audio"
    assert engine.gate.reached.wait(DEADLINE)
    send(socket, CANCEL)
    assert until_finish(socket)[1] == CANCELLED
    engine.gate.open()
    assert_ready(socket, url)
    assert (engine.utterances[0].closed, engine.utterances[0].blocks) == (True, 3)


def test_cancel_is_answered_when_nothing_is_being_spoken(socket, url):
    send(socket, CANCEL)
    assert receive(socket) == CANCELLED
    assert_ready(socket, url)
    send(socket, CANCEL, CANCEL)
    assert [receive(socket), receive(socket)] == [CANCELLED, CANCELLED]
    assert_ready(socket, url)


def test_one_cancel_ends_the_waiting_utterances_too(socket, url, engine):
    engine.gate.close()
    send(socket, start(text="One."), STOP, start(text="Two."), STOP, start(text="Thr"))
    assert engine.gate.reached.wait(DEADLINE)
    send(socket, CANCEL)
    assert receive(socket) == CANCELLED
    engine.gate.open()
    assert engine.spoken == ["One."]
    assert_ready(socket, url)


def test_cancel_does_not_wait_for_a_voice(socket, url, engine, synthesizer):
    engine.prepare_gate.close()
    send(socket, start(text="Hi.", references=[{"audio": reference_wav(), "text": "Hi."}]), STOP)
    assert engine.prepare_gate.reached.wait(DEADLINE)
    send(socket, CANCEL)
    assert receive(socket) == CANCELLED
    assert synthesizer.queue_depth == 0
    engine.prepare_gate.open()
    assert_ready(socket, url)


def test_text_that_was_on_its_way_is_dropped(socket, url, engine):
    send(socket, start(), CANCEL, text("Too late."), FLUSH, STOP)
    assert receive(socket) == CANCELLED
    assert_ready(socket, url)
    assert "Too late." not in engine.spoken


def test_cancelled_utterances_do_not_count_against_the_limit(socket, url):
    send(socket, *[start(text="Hello there."), CANCEL] * 30)
    assert [until_finish(socket)[1] for _ in range(30)] == [CANCELLED] * 30
    assert_ready(socket, url)


def test_cancel_may_race_the_end_and_is_always_answered(socket, url, synthesizer):
    whole, rng = over_http(url, "Hi there."), random.Random(0)
    for _ in range(40):
        send(socket, start(text="Hi there."), STOP)
        time.sleep(rng.choice([0, 0.001, 0.003, 0.01]))
        send(socket, CANCEL)
        audio, finish = until_finish(socket)
        assert whole.startswith(heard := b"".join(audio))
        if finish != CANCELLED:
            assert (finish, heard, receive(socket)) == (FINISHED, whole, CANCELLED)
    assert_ready(socket, url)
    wait_until(lambda: synthesizer.queue_depth == 0)


def test_words_come_before_their_audio_with_offsets_into_all_the_text(socket):
    pieces = [text("Pay $3."), text("50 now"), FLUSH, text(" or later.")]
    send(socket, start(timestamps=True, format="mulaw"), *pieces, STOP)
    words, seconds = [], 0.0
    while (event := receive(socket)) != FINISHED:
        if event["event"] == "words":
            assert all(word["start"] >= seconds - 0.001 for word in event["words"])
            words += event["words"]
        else:
            seconds += len(event["audio"]) / 8000
    assert words[1] == {"text": "$3.50", "offset": 4, "start": 0.1, "end": 0.2}
    found = [(word["text"], word["offset"]) for word in words]
    assert found == [("Pay", 0), ("$3.50", 4), ("now", 10), ("or", 14), ("later.", 17)]
    assert seconds >= words[-1]["end"]


def test_there_are_no_words_unless_asked_for(socket):
    send(socket, start(text="Hello there."), STOP)
    assert {event["event"] for event in iter(lambda: receive(socket), FINISHED)} == {"audio"}


def test_a_model_without_timestamps_refuses_them(tmp_path):
    model = replace(FAKE_MODEL, capabilities=("speech",))
    with (
        fake_synthesizer(tmp_path, model=model) as synthesizer,
        serving(synthesizer) as url,
        connect(url) as socket,
    ):
        send(socket, start(timestamps=True))
        assert "cannot time its words; these models can: kokoro" in receive(socket)["error"]


def receive_json(socket):
    frame = socket.recv(DEADLINE)
    assert isinstance(frame, str)
    return json.loads(frame)


def test_json_is_answered_in_json_and_msgpack_in_msgpack(socket, url):
    recording = base64.b64encode(reference_wav(pitch=120)).decode()
    voice = {"references": [{"audio": recording, "text": "Hi."}]}
    send(socket, json.dumps(start(timestamps=True, **voice)))
    socket.send(['{"event": "text", "text": "Caf', 'é au lait."}'])  # one message, in two frames
    send(socket, json.dumps(STOP))
    events = list(iter(lambda: receive_json(socket), FINISHED))
    audio = b"".join(base64.b64decode(event.get("audio", "")) for event in events)
    assert audio == over_http(url, "Café au lait.", **voice)
    assert events[0]["words"][0]["text"] == "Café"
    send(socket, json.dumps(start()), json.dumps(CANCEL))
    assert receive_json(socket) == CANCELLED
    assert_ready(socket, url)


def test_an_emoji_that_javascript_cut_in_two_does_no_harm(socket):
    messages = start(timestamps=True), text("Well done \ud83d"), text("\ude00 you."), STOP
    send(socket, *map(json.dumps, messages))
    events = list(iter(lambda: receive_json(socket), FINISHED))
    assert [word for event in events for word in event.get("words", ())][-1]["text"] == "you."


@pytest.mark.parametrize(
    ("frame", "status", "cause"),
    [
        ("hello", 400, "not valid JSON"),
        ("{}", 422, "event"),
        ("[" * 100, 413, "nested"),
        (json.dumps(start(reference_id="\ud83d")), 404, "no voice"),
    ],
    ids=["syntax", "fields", "depth", "surrogate"],
)
def test_a_mistake_in_json_is_explained_in_json(socket, frame, status, cause):
    send(socket, frame)
    assert cause in receive_json(socket)["error"]
    assert receive_json(socket)["statusCode"] == status
    assert close_code(socket) == (1009 if status == 413 else 1008)


def test_the_key_may_follow_the_subprotocol_bearer_and_is_never_echoed(synthesizer, url):
    key = "a/b=(c)%"
    with serving(synthesizer, api_key=key) as locked:
        for offered in (["bearer"], ["bearer", "wrong"], [quote(key, safe="")]):
            assert refusal(locked, subprotocols=offered) == 401
        for server in (locked, url):
            with connect(server, subprotocols=["bearer", quote(key, safe="")]) as socket:
                assert socket.response.headers.get_all("Sec-WebSocket-Protocol") == ["bearer"]
