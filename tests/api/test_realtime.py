"""`/v1/realtime` through the `openai` package, with the real detector and a fake recogniser."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from sonorant.errors import ModelError
from tests.support import live
from tests.support.fakes import DEADLINE, HEARD, fake_synthesizer, wait_until
from tests.support.serving import make_server, serving
from tests.support.turns import names, opening, realtime, silence

TURN = ["speech_started", "speech_stopped", "committed", "delta", "completed"]
SECONDS = len(opening()) / len(silence(1))


@pytest.fixture
def session(url):
    with realtime(url) as session:
        yield session


@pytest.fixture
def asked(synthesizer):
    synthesizer.recogniser.asked.clear()
    return synthesizer.recogniser.asked


@pytest.fixture
def cold(tmp_path):
    """A service whose recogniser has not loaded."""
    with fake_synthesizer(tmp_path) as synthesizer:
        yield synthesizer


def test_the_server_finds_each_turn(session):
    assert (session.created.type, session.created.session.type) == (
        "session.created",
        "transcription",
    )
    previous = None
    for began in (2, 2 + SECONDS + 3):
        session.append(silence(2) + opening() + silence(1))
        events = started, stopped, committed, delta, completed = session.until("completed")
        assert names(events) == TURN
        assert (
            len({each.item_id for each in events}) == 1 != len({each.event_id for each in events})
        )
        assert started.audio_start_ms / 1000 == pytest.approx(began - 0.3, abs=0.25)
        assert stopped.audio_end_ms / 1000 == pytest.approx(began + SECONDS + 0.5, abs=0.25)
        assert committed.previous_item_id == previous != committed.item_id
        assert delta.delta == completed.transcript == HEARD
        assert SECONDS < completed.usage.seconds < SECONDS + 0.7
        previous = committed.item_id


def test_how_the_audio_is_cut_changes_nothing(url, asked):
    heard = []
    for size in (333, 10**6):
        with realtime(url) as session:
            session.append(silence(0.5) + opening() + silence(1), size)
            times = session.until("completed")[1].audio_end_ms
            heard.append((times, asked[-1].clip.samples.tobytes()))
    assert heard[0] == heard[1]


@pytest.mark.parametrize(("type", "format"), [("audio/pcmu", "mulaw"), ("audio/pcma", "alaw")])
def test_g711_is_heard_as_the_same_pcm_is(url, asked, type, format):
    clips = []
    for fields, audio in [
        ({"type": "audio/pcm", "rate": 8_000}, opening(8_000)),
        ({"type": type}, opening(8_000, format)),
    ]:
        with realtime(url) as session:
            session.configure(format=fields, turn_detection=None)
            session.append(audio, 161)
            session.commit()
            session.until("completed")
            clips.append(asked[-1].clip.samples[:16_000])
    assert np.abs(clips[0] - clips[1]).max() < 0.03 < clips[0].std()


def test_an_update_keeps_what_it_leaves_out(session, asked):
    session.configure(transcription={"languages": ["fr", "de"], "prompt": "Names:"})
    session.configure(turn_detection={"type": "server_vad", "silence_duration_ms": 1500})
    settings = session.configure(transcription={"keywords": ["Ada", "Ben"]})
    assert (settings.turn_detection.silence_duration_ms, settings.format.rate) == (1500, 24_000)
    session.append(opening() + silence(1) + opening() + silence(2))
    events = session.until("completed")
    assert (names(events), events[-1].usage.seconds > 2 * SECONDS + 0.5) == (TURN, True)
    assert (asked[-1].language, asked[-1].prompt) == ("fr,de", "Names: Ada, Ben")


def test_the_text_is_made_in_the_pause_and_kept(session, asked):
    session.append(opening() + silence(0.1), 10**6)
    wait_until(lambda: asked)
    session.append(silence(0.5))
    assert (session.until("completed")[-1].transcript, len(asked)) == (HEARD, 1)


def test_what_was_made_in_a_pause_is_dropped_if_anything_changes(session, asked):
    session.append(opening() + silence(0.1), 10**6)
    wait_until(lambda: asked)
    session.append(opening() + silence(0.1), 10**6)
    session.configure(transcription={"language": "de"})
    session.append(silence(0.5))
    completed = session.until("completed")[-1]
    assert (asked[-1].clip.seconds > 2 * SECONDS, asked[-1].language) == (True, "de")
    assert completed.usage.seconds == pytest.approx(asked[-1].clip.seconds, abs=0.001)


def test_models_that_livekit_commits_for_start_without_the_detector(url, session):
    assert session.created.session.audio.input.turn_detection.type == "server_vad"
    assert session.configure(transcription={"model": "gpt-live-transcribe"}).turn_detection is None
    with realtime(url, model="gpt-realtime-whisper-2") as other:
        assert other.created.session.audio.input.turn_detection is None
        assert other.configure(turn_detection={"type": "semantic_vad"}).turn_detection


def test_a_client_commits_and_its_silence_is_not_kept(session, asked):
    session.configure(turn_detection=None)
    session.append(silence(20) + opening() + silence(10) + opening() + silence(10), 10**6)
    session.commit()
    assert names(session.until("completed")) == TURN[2:]
    assert 3 < asked[-1].clip.seconds < 6


def test_an_empty_or_cleared_buffer_gives_an_empty_transcript(session):
    session.configure(turn_detection=None)
    session.commit()
    assert session.until("completed")[-1].transcript == ""
    session.append(opening() + silence(0.3))
    session.connection.input_audio_buffer.clear()
    session.commit()
    events = session.until("completed")
    assert names(events) == ["cleared", "committed", "completed"]
    assert (events[-1].transcript, events[-1].usage.seconds) == ("", 0)


def test_a_turn_that_never_ends_is_heard_in_parts_and_ended_at_the_limit(synthesizer, asked):
    with serving(synthesizer, max_transcription_seconds=10) as url, realtime(url) as session:
        session.configure(turn_detection=None)
        session.append((opening() + silence(0.3)) * 20, 10**7)
        events = session.until("completed")
    assert sorted(names(events)) == ["committed", "completed", "delta", "delta"]
    deltas = [each.delta for each in events if each.type.endswith("delta")]
    assert "".join(deltas) == events[-1].transcript == f"{HEARD} {HEARD}"
    assert max(spec.clip.seconds for spec in asked) < 30 < events[-1].usage.seconds


def test_speech_is_announced_and_counted_while_an_earlier_turn_waits(cold):
    cold.recogniser.load_gate.close()
    with serving(cold) as url, realtime(url) as session:
        session.append(opening() + silence(1) + opening() * 2)
        assert names(session.until("committed") + session.until("speech_started")) == [
            *TURN[:3],
            "speech_started",
        ]
        wait_until(lambda: cold.memory.held > 4 * 16_000 * 4)
        cold.recogniser.load_gate.open()
        session.commit()
        assert [session.until("completed")[-1].transcript for _ in range(2)] == [HEARD] * 2
        wait_until(lambda: not cold.memory.held)


def test_a_hang_up_frees_the_queue_and_the_memory(cold):
    cold.recogniser.load_gate.close()
    with serving(cold) as url:
        with realtime(url) as session:
            session.append(opening() * 2 + silence(1))
            wait_until(lambda: cold.queue_depth and cold.memory.held)
        wait_until(lambda: not cold.queue_depth and not cold.memory.held)


def test_a_turn_that_fails_leaves_the_session_open(cold):
    cold.recogniser.load_error = ModelError("no weights")
    with serving(cold) as url, realtime(url) as session:
        session.append(opening() + silence(1))
        events = session.until("failed")
        assert (names(events)[:-1], events[-1].error.message) == (TURN[:3], "no weights")
        cold.recogniser.load_error = None
        session.append(opening() + silence(1))
        assert session.until("completed")[-1].transcript == HEARD


def update(**session):
    return {"type": "session.update", "session": session}


def test_bad_events_are_told_their_cause_and_lose_no_audio(session):
    session.append(opening())
    session.until("speech_started")
    for event, cause in [
        ("{", "JSON"),
        ("[]", "object"),
        ("[" * 100, "nest"),
        (b"\0\1", "text frame"),
        ({"type": "dance"}, "`dance`"),
        ({"type": "input_audio_buffer.append"}, "missing"),
        ({"type": "input_audio_buffer.append", "audio": "é!"}, "base64"),
        (update(audio={"input": {"format": {"rate": 1}}}), "audio.input.format.rate"),
        (update(audio={"input": {"transcription": {"prompt": "a" * 70_000}}}), "65,536"),
        (update(input_audio_format="g711_ulaw"), "audio.input"),
        (update(tools=[{"type": "function"}]), "language model"),
        ({"type": "response.create"}, "language model"),
        ({"type": "conversation.item.create"}, "language model"),
    ]:
        named = isinstance(event, dict)
        session.connection._connection.send(
            json.dumps(event | {"event_id": "e"}) if named else event
        )
        error = session.receive().error
        assert cause in error.message
        assert (error.type, error.event_id) == ("invalid_request_error", "e" if named else None)
    session.append(silence(1))
    assert session.until("completed")[-1].usage.seconds > SECONDS - 0.1


def test_a_conversation_is_told_that_no_reply_will_come(session):
    session.connection.session.update(session={"type": "realtime"})
    session.append(opening() + silence(1))
    assert "language model" in session.until("error")[-1].error.message


def test_a_given_text_is_spoken_as_open_webui_asks(url, session):
    def say(voice, text):
        output = {"voice": voice, "format": {"type": "audio/pcm", "rate": 24_000}}
        session.connection.session.update(session={"type": "realtime", "audio": {"output": output}})
        session.until("updated")
        item = {
            "type": "message",
            "role": "user",
            "content": [{"type": "input_text", "text": text}],
        }
        session.connection.response.create(response={"input": [item]})
        return session.until("done")

    created, *deltas, done = say("ben", "One two three.")
    assert {created.response.id, *(each.response_id for each in deltas)} == {done.response.id}
    body = {"input": "One two three.", "voice": "ben", "response_format": "pcm"}
    posted = httpx.post(f"{url}/v1/audio/speech", json=body).content
    spoken = b"".join(base64.b64decode(each.delta) for each in deltas)
    assert (done.response.status, len(spoken)) == ("completed", len(posted))
    failed = say("nobody", "Hello.")[-1].response
    assert (failed.status, "nobody" in failed.status_details.error.message) == ("failed", True)


def handshake(url, **options):
    try:
        with connect(url.replace("http", "ws") + "/v1/realtime", proxy=None, **options) as socket:
            assert json.loads(socket.recv(DEADLINE))["type"] == "session.created"
            return socket.subprotocol
    except InvalidStatus as refused:
        return refused.response.status_code


def test_keys_origins_and_the_limit_on_sockets_apply(synthesizer):
    key = {"additional_headers": {"Authorization": "Bearer key"}}
    with serving(synthesizer, api_key="key") as url:
        assert handshake(url) == 401
        assert handshake(url, subprotocols=["realtime", "openai-insecure-api-key.bad"]) == 401
        assert (
            handshake(url, subprotocols=["realtime", "openai-insecure-api-key.key"]) == "realtime"
        )
        assert handshake(url, origin="https://elsewhere.example", **key) == 403
    with serving(synthesizer, live_max_sockets=1) as url, live.connect(url):
        assert handshake(url) == 503


@pytest.mark.parametrize(
    ("limit", "last", "code"),
    [({"live_idle_timeout": 0.3}, b"", 1000), ({"max_body_bytes": 10_000}, silence(1), 1009)],
    ids=["idle", "too large"],
)
def test_what_was_said_is_transcribed_before_a_limit_closes(synthesizer, limit, last, code):
    with serving(synthesizer, **limit) as url, realtime(url) as session:
        session.append(opening())
        session.append(last, 10**6)
        assert names(session.until("completed")) == TURN
        assert not last or session.receive().error.status == 413
        assert live.close_code(session.connection._connection) == code


def test_a_shutdown_lets_a_speaker_finish(synthesizer):
    with (
        make_server(synthesizer, shutdown_timeout=DEADLINE) as server,
        realtime(server.url) as silent,
        realtime(server.url) as session,
        ThreadPoolExecutor() as pool,
    ):
        session.append(opening())
        session.until("speech_started")
        pool.submit(server.stop)
        assert live.close_code(silent.connection._connection) == 1001
        session.append(opening() + silence(1), 10**6)
        assert session.until("completed")[-1].usage.seconds > 2 * SECONDS - 0.1
        assert live.close_code(session.connection._connection) == 1001
