from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise

import httpx
import ormsgpack
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from websockets.exceptions import InvalidStatus

from sonorant.synthesis.request import SpeechRequest
from tests.support.fakes import DEADLINE, fake_synthesizer, reference_wav, wait_until
from tests.support.live import (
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
from tests.support.serving import make_server, serving

REFERENCE = {"audio": reference_wav(), "text": "Hello."}


@pytest.fixture
def synthesizer(tmp_path):
    with fake_synthesizer(tmp_path, live_max_pending_text=5000) as synthesizer:
        yield synthesizer


@pytest.fixture
def url(synthesizer):
    with serving(synthesizer, live_max_pending_text=5000, max_body_bytes=1_000_000) as url:
        yield url


@pytest.mark.parametrize("format", ["wav", "pcm", "mp3", "opus"])
def test_the_messages_join_into_the_same_file_as_over_http(url, format):
    request = {"text": "Hello there, world.", "format": format, "seed": 1, "streaming": True}
    with connect(url) as socket:
        send(socket, start(text="Hello", format=format), text(" there, world."), STOP)
        audio, finish = until_finish(socket)
    assert finish == FINISHED
    assert b"".join(audio) == httpx.post(url + "/v1/tts", json=request, trust_env=False).content


def test_speech_starts_before_the_sentence_has_arrived(url, synthesizer):
    with connect(url) as socket:
        send(socket, start(), text("When the ship came in to the harbour that night, we all ran "))
        assert receive(socket)["event"] == "audio"
        send(socket, text("down."), STOP)
        assert until_finish(socket)[1] == FINISHED
    assert synthesizer.engine.spoken[0].endswith("we all ran down.")


def test_flush_speaks_an_unfinished_clause_and_waiting_holds_no_worker(url, synthesizer):
    with connect(url) as socket:
        send(socket, start(), text("One moment"), FLUSH)
        assert receive(socket)["event"] == "audio"
        wait_until(lambda: synthesizer.queue_depth == 0)
        assert synthesizer.speak(SpeechRequest(), "Lights on.").whole()


def test_a_socket_is_reused_even_before_the_last_finish(url, synthesizer):
    with connect(url) as socket:
        send(socket, start(format="wav"), text("One."), STOP, FLUSH, STOP)
        replies = [until_finish(socket)]
        for words in ("Two.", "Three."):
            send(socket, start(format="wav"), text(words), STOP)
        replies += [until_finish(socket), until_finish(socket)]
    assert [(audio[0][:4], finish) for audio, finish in replies] == [(b"RIFF", FINISHED)] * 3
    assert synthesizer.engine.spoken == ["One.", "Two.", "Three."]


def test_no_text_at_all_finishes(url):
    with connect(url) as socket:
        send(socket, {"event": "start", "request": {"format": "pcm"}}, STOP)
        assert until_finish(socket) == ([], FINISHED)


def test_text_and_pings_are_taken_while_the_voice_is_prepared(url, synthesizer):
    synthesizer.engine.prepare_gate.close()
    with connect(url) as socket:
        message = ormsgpack.packb(start(references=[REFERENCE]))
        socket.send([message[:1000], message[1000:]])
        send(socket, text("Kept"), FLUSH, text("for "), text("later."), STOP)
        assert socket.ping().wait(DEADLINE)
        synthesizer.engine.prepare_gate.open()
        assert until_finish(socket)[1] == FINISHED
    assert synthesizer.engine.spoken == ["Kept for later."]


@pytest.mark.parametrize("sample_rate", [8000, 48_000])
def test_pcm_messages_are_neither_tiny_nor_huge(url, sample_rate):
    with connect(url) as socket:
        send(socket, start(sample_rate=sample_rate), text('Hi <break time="3s"/> there.'), STOP)
        sizes = [len(audio) for audio in until_finish(socket)[0]]
    assert sum(sizes) > 3 * 2 * sample_rate
    assert all(1024 < size <= 2**15 and size % 2 == 0 for size in sizes)


@pytest.mark.parametrize(
    ("messages", "status", "cause"),
    [
        ([text("Hi.")], 400, "before `start`"),
        ([start(), start()], 400, "before the `stop`"),
        ([b"\xc1"], 400, "msgpack"),
        ([[1]], 422, "dictionary"),
        ([{"event": "sing"}], 422, "sing"),
        ([start(), {"event": "text"}], 422, "text"),
        ([start(format="midi")], 422, "format"),
        ([start(reference_id="nobody")], 404, "nobody"),
        ([start(), text("a" * 5001)], 413, "5000 characters"),
        ([bytes(1_000_001)], 413, "1,000,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_explained_and_ends_the_socket(url, messages, status, cause):
    with connect(url) as socket:
        send(socket, *messages)
        error, finish = receive(socket), receive(socket)
        assert error["event"] == "error"
        assert cause in error["error"]
        assert (finish["reason"], finish["statusCode"]) == ("error", status)
        assert finish["message"] == error["error"]
        assert close_code(socket) == (1009 if status == 413 else 1008)


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([text("word " * 600)] * 2, "5000 characters"),
        ([STOP, text("Late.")], "after `stop`"),
        ([STOP, start()] * 8, "more than 8"),
    ],
)
def test_input_buffered_while_a_voice_is_prepared_is_bounded(url, synthesizer, messages, cause):
    synthesizer.engine.prepare_gate.close()
    with connect(url) as socket:
        send(socket, start(references=[REFERENCE]), *messages)
        assert cause in until_finish(socket)[1]["message"]


def test_an_engine_failure_ends_with_an_error(url, synthesizer):
    synthesizer.engine.fail_on_block = 2
    with connect(url) as socket:
        send(socket, start(), text("One two three."), STOP)
        assert until_finish(socket)[1]["statusCode"] == 500
        assert close_code(socket) == 1011


@pytest.mark.parametrize("politely", [True, False])
def test_a_hang_up_frees_the_job_and_its_queue_slot(synthesizer, politely):
    def can_connect():
        try:
            with connect(url):
                return True
        except InvalidStatus:
            return False

    with serving(synthesizer, live_max_sockets=1) as url, connect(url) as socket:
        send(socket, start(), text("Hello"), FLUSH)
        receive(socket)
        assert refusal(url) == 503
        socket.close() if politely else socket.close_socket()
        wait_until(lambda: synthesizer.engine.utterances[0].closed)
        wait_until(can_connect)


def test_the_handshake_checks_the_key_and_the_origin(synthesizer):
    key = {"additional_headers": {"Authorization": "Bearer k"}}
    with serving(synthesizer, api_key="k", cors_origins="https://app.example") as url:
        assert refusal(url) == 401
        assert refusal(url, origin="https://other.example", **key) == 403
        for origin in (None, url, "https://app.example"):
            with connect(url, origin=origin, **key) as socket:
                assert socket.ping().wait(DEADLINE)


def test_without_a_key_a_foreign_page_is_refused(url):
    assert refusal(url, origin="https://other.example") == 403


def test_plain_http_is_told_to_upgrade(url):
    reply = httpx.get(url + "/v1/tts/live", trust_env=False)
    assert (reply.status_code, reply.headers["Upgrade"]) == (426, "websocket")


def test_idle_sockets_are_closed_unless_they_await_audio_or_ping_in_an_utterance(
    synthesizer,
):
    synthesizer.engine.gate.close()
    with serving(synthesizer, live_idle_timeout=1) as url, ExitStack() as stack:
        waiting = stack.enter_context(connect(url))
        send(waiting, start(), text("Hello."), STOP)
        unused = stack.enter_context(connect(url, ping_interval=0.05))
        pinging = stack.enter_context(connect(url, ping_interval=0.05))
        send(pinging, start(), text("Hel"))
        unfinished = stack.enter_context(connect(url))
        send(unfinished, start(), text("Hel"))
        assert close_code(unused) == 1000
        assert until_finish(unfinished)[1]["statusCode"] == 408
        synthesizer.engine.gate.open()
        assert until_finish(waiting)[1] == FINISHED
        send(pinging, text("lo."), STOP)
        assert until_finish(pinging)[1] == FINISHED


def test_shutdown_closes_an_idle_socket_and_lets_an_utterance_finish(synthesizer):
    with (
        ThreadPoolExecutor() as pool,
        make_server(synthesizer, shutdown_timeout=600) as server,
        connect(server.url) as idle,
        connect(server.url) as busy,
    ):
        send(busy, start(), text("Hello"), FLUSH)
        receive(busy)
        stopped = pool.submit(server.stop)
        assert close_code(idle) == 1001
        send(busy, text(" there."), STOP)
        assert until_finish(busy)[1] == FINISHED
        assert close_code(busy) == 1001
        stopped.result(DEADLINE)
    assert synthesizer.engine.spoken == ["Hello there."]


PHRASES = (
    "Pay $3.50 now.",
    "Dr. Lee lives at No. 4,",
    "it opens on 2031-03-05 at 9:05 PM;",
    "about 1,200 km",
    "**Buy** [milk](https://example.com/a)",
    "\n\n# Plan\n",
    '<break time="500ms"/>',
    "Is it ready? No.",
    "so it isn't over until the last long word has been said,",
    "我有12本书。",
)


@st.composite
def cut_texts(draw):
    whole = " ".join(draw(st.lists(st.sampled_from(PHRASES), min_size=1, max_size=4))) + " End."
    cuts = sorted(draw(st.sets(st.integers(0, len(whole)), max_size=25)))
    return [whole[start:end] for start, end in pairwise([0, *cuts, len(whole)])]


def test_the_words_do_not_depend_on_how_the_text_is_cut(url, synthesizer):
    def last_words():
        segments = synthesizer.engine.utterances[-1].segments
        return [word.spoken.strip() for segment in segments for word in segment.words]

    @settings(max_examples=40, derandomize=True, deadline=None, database=None)
    @given(cut_texts())
    @example(["It is 3.", "50 wi", "de."])
    @example(list(" ".join(PHRASES)))
    def check(pieces):
        synthesizer.speak(SpeechRequest(), "".join(pieces)).whole()
        expected = last_words()
        with connect(url) as socket:
            send(socket, start())
            for piece in pieces:
                # Let the worker finish with each piece before the next one is sent.
                send(socket, text(piece))
                assert socket.ping().wait(DEADLINE)
                wait_until(lambda: synthesizer.queue_depth == 0)
            send(socket, STOP)
            assert until_finish(socket)[1] == FINISHED
        assert last_words() == expected

    check()
