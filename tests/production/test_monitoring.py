import logging
import re

import httpx
import ormsgpack
import pytest
from websockets.sync.client import connect

from sonorant.scheduling.observer import Observer, Stopwatch
from sonorant.server import Server
from sonorant.server.metrics import Metrics
from tests.production.scraping import measured, samples
from tests.support import raw
from tests.support.fakes import DEADLINE, fake_synthesizer, reference_wav, wait_until
from tests.support.process import ROOT
from tests.support.serving import IsolatedSettings

KEY = {"Authorization": "Bearer k"}


@pytest.fixture
def served(tmp_path):
    metrics = Metrics()
    settings = IsolatedSettings(listen="127.0.0.1:0", api_key="k")
    with (
        fake_synthesizer(tmp_path, observer=metrics, background_work=False) as synthesizer,
        Server(synthesizer, settings, metrics) as server,
        httpx.Client(base_url=server.url, headers=KEY, trust_env=False, verify=False) as http,
    ):
        yield synthesizer.engine, http


def test_speech_is_measured_and_the_warm_up_is_not(served):
    _, http = served
    form = {"data": {"input": "One two three."}, "files": {"prompt_speech": reference_wav()}}
    for _ in range(3):
        http.post("/v1/audio/speech", **form).raise_for_status()
    assert measured(http, "first_audio_seconds_count") == 3
    assert measured(http, "real_time_factor_count") == 3
    assert measured(http, "audio_seconds_total") == pytest.approx(0.9)
    assert measured(http, "model_seconds_total") > 0
    assert measured(http, "queue_wait_seconds_count") == 5  # with a transcription and a preparation
    assert measured(http, "voice_cache_lookups_total", result="miss") == 1
    assert measured(http, "voice_cache_lookups_total", result="hit") == 2
    assert measured(http, "requests_total", route="/v1/audio/speech", status="200") == 3
    page = (ROOT / "docs/monitoring.md").read_text(encoding="utf-8")
    names = re.findall(r"# TYPE (sonorant_\w+)", http.get("/metrics").text)
    assert [name for name in names if name not in page and "_created" not in name] == []


def test_refusals_are_counted_and_no_label_comes_from_a_client(served):
    _, http = served
    assert http.get("/metrics", headers={"Authorization": ""}).status_code == 401
    http.post("/v1/tts", json={"text": "a" * 200_001})
    http.get("/model/mine")
    http.request("MINE", "/mine")
    assert measured(http, "refusals_total", reason="key") == 1
    assert measured(http, "refusals_total", reason="too_large") == 1
    assert measured(http, "refusals_total") == 2
    assert measured(http, "requests_total", route="/model/{voice_id}", status="404") == 1
    assert "mine" not in repr(samples(http)).lower()


def test_a_hang_up_is_neither_a_refusal_nor_a_failure_but_a_cut_stream_is_one(served):
    engine, http = served
    engine.gate.close()
    with raw.connect(str(http.base_url)) as client:
        client.sendall(raw.tts("Authorization: Bearer k", text="Hi."))
        wait_until(engine.gate.reached.is_set)
        assert measured(http, "queue_depth") == 1
    wait_until(lambda: measured(http, "requests_total", status="499", outcome="abandoned"))
    engine.gate.open()
    engine.fail_on_block = 4
    with pytest.raises(httpx.RemoteProtocolError):
        http.post("/v1/tts", json={"text": "One two three four five.", "streaming": True})
    assert measured(http, "requests_total", status="200", outcome="failed") == 1
    assert measured(http, "refusals_total") == 0


def test_a_safe_request_id_is_kept_and_any_other_replaced(served):
    _, http = served

    def returned(offered):
        return http.get("/nowhere", headers={"X-Request-ID": offered}).headers["X-Request-ID"]

    assert returned("Root=1-5f:a.b_c") == "Root=1-5f:a.b_c"
    made = [returned(offered) for offered in ("", "a b", "a" * 129, '"}', b"\xe9", "a\tb")]
    assert all(re.fullmatch("[0-9a-f]{32}", each) for each in made)
    assert len(set(made)) == len(made)


def test_a_websocket_has_an_id_and_one_line_with_its_failure(served, caplog):
    _, http = served
    caplog.set_level(logging.INFO, "sonorant")
    url = str(http.base_url).replace("http", "ws") + "/v1/tts/live"
    with connect(url, additional_headers=KEY | {"X-Request-ID": "abc"}, proxy=None) as socket:
        assert socket.response.headers["X-Request-ID"] == "abc"
        socket.send(ormsgpack.packb({"event": "stop"}))
        socket.recv(DEADLINE)
    (line,) = wait_until(lambda: caplog.messages)
    assert re.fullmatch(r"127.0.0.1 GET /v1/tts/live 101/400 \S+s \d+B \(failed midway\)", line)


class Notes(Observer):
    def __init__(self):
        self.all = []
        self.waited = lambda seconds: self.all.append(("waited", seconds))
        self.first_audio = lambda seconds: self.all.append(("first audio", seconds))
        self.underrun = lambda: self.all.append("underrun")
        self.spoke = lambda audio, work: self.all.append(("spoke", audio, work))


def step(stopwatch, began, ended, audio, batch_size=1):
    stopwatch.picked(began, batch_size)
    stopwatch.stepped(ended, audio)


def test_the_stopwatch_on_a_fake_clock():
    stopwatch = Stopwatch(notes := Notes(), 10, asked_at=8)
    step(stopwatch, 11, 12, audio=0)
    step(stopwatch, 12, 13, audio=2)
    step(stopwatch, 13, 15, audio=2, batch_size=2)
    step(stopwatch, 17, 18, audio=2)
    stopwatch.ended()
    assert notes.all == [("waited", 1), ("first audio", 5), "underrun", ("spoke", 6, 4)]


def test_waiting_for_the_client_is_not_held_against_the_model():
    stopwatch = Stopwatch(notes := Notes(), 0)
    stopwatch.resumed(50)
    step(stopwatch, 51, 52, audio=1)
    stopwatch.resumed(100)
    step(stopwatch, 100, 101, audio=1)
    assert notes.all == [("waited", 1), ("first audio", 2)]
    stopwatch.resumed(101.5)
    step(stopwatch, 102, 103, audio=1)
    assert notes.all[2:] == ["underrun"]


def test_a_use_of_the_fallback_voice_is_logged_and_counted(tmp_path, caplog):
    metrics = Metrics()
    with (
        fake_synthesizer(tmp_path, observer=metrics, fallback_voice="ben") as synthesizer,
        Server(synthesizer, IsolatedSettings(listen="127.0.0.1:0"), metrics) as server,
        httpx.Client(base_url=server.url, trust_env=False, verify=False) as http,
    ):
        for name in ("am_adam", "cleo"):
            http.post("/v1/tts", json={"text": "Hi.", "reference_id": name}).raise_for_status()
        assert measured(http, "voice_substitutions_total") == 1
    assert "The fallback voice 'ben' speaks in place of 'am_adam'" in caplog.text
