import logging
import re
from types import SimpleNamespace

import httpx
import ormsgpack
import pytest
from websockets.sync.client import connect

from sonorant.scheduling import queue
from sonorant.scheduling.observer import Observer
from sonorant.server import Server
from sonorant.server.metrics import Metrics
from sonorant.synthesis.request import SpeechRequest
from tests.production.scraping import measured, samples
from tests.support import raw
from tests.support.fakes import DEADLINE, FakeEngine, fake_synthesizer, reference_wav, wait_until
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
    ending = r"\S+s \d+B \(failed midway\) key=api-key-1"
    assert re.fullmatch(f"127.0.0.1 GET /v1/tts/live 101/400 {ending}", line)


class Notes(Observer):
    def __init__(self):
        self.all = []
        self.waited = lambda seconds: self.all.append(("waited", seconds))
        self.first_audio = lambda seconds: self.all.append(("first audio", seconds))
        self.underrun = lambda: self.all.append("underrun")
        self.spoke = lambda audio, work: self.all.append(("spoke", audio, work))


@pytest.fixture
def clocked(tmp_path, monkeypatch):
    """Each word is a tenth of a second of audio, and each letter takes 1/32 s."""
    clock, notes = SimpleNamespace(now=100.0), Notes()
    monkeypatch.setattr(queue, "time", SimpleNamespace(monotonic=lambda: clock.now))

    class Engine(FakeEngine):
        def _tone(self, utterance, word, seconds):
            clock.now += len(word) / 32
            return super()._tone(utterance, word, seconds)

    options = {"engine": Engine(), "observer": notes, "background_work": False}
    with fake_synthesizer(tmp_path, **options) as synthesizer:
        yield synthesizer, clock, notes.all


def test_the_queues_figures_on_a_fake_clock(clocked):
    synthesizer, _, notes = clocked
    synthesizer.speak(SpeechRequest(), "to go slowly").whole()
    spoke = "spoke", pytest.approx(0.3), 10 / 32
    assert notes == [("waited", 0), ("first audio", 2 / 32), "underrun", spoke]


def test_waiting_for_text_is_not_held_against_the_model(clocked):
    synthesizer, clock, notes = clocked
    with synthesizer.open(SpeechRequest("ada")) as speech:
        speech.start()
        for word in ("go", "on"):
            clock.now += 50
            speech.feed(f"{word} ")
            speech.flush()
            wait_until(lambda: synthesizer.queue_depth == 0)
    assert notes == [("waited", 0), ("first audio", 2 / 32), ("spoke", 0.2, 4 / 32)]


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
