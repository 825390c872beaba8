"""Waiting for room, through a real socket. The policy itself is tested on a simulated clock."""

import time

import httpx
import pytest

from sonorant.server import Server
from sonorant.server.metrics import Metrics
from sonorant.synthesis.request import SpeechRequest
from tests.production.scraping import measured
from tests.support.fakes import SECONDS_PER_WORD, FakeEngine, wait_until
from tests.support.serving import IsolatedSettings, calling

TEXT = "The night was long and the road went on. " * 20


class SlowEngine(FakeEngine):
    """Slower than real time, so that there is room for one listener."""

    lag = 0.0

    def _tone(self, utterance, word, seconds):
        time.sleep(self.lag)
        return super()._tone(utterance, word, seconds)


@pytest.fixture
def at_capacity(serve, threads):
    def start(**settings):
        synthesizer = serve(engine=SlowEngine(), background_work=False, **settings)
        synthesizer.engine.lag = 3 * SECONDS_PER_WORD
        playing = synthesizer.speak(SpeechRequest(), TEXT)
        threads.submit(playing.whole)
        wait_until(lambda: playing.seconds >= 3 * SECONDS_PER_WORD)
        return synthesizer, playing

    return start


def test_a_newcomer_waits_for_room_and_the_metrics_show_it(at_capacity, threads):
    metrics = Metrics()
    synthesizer, playing = at_capacity(observer=metrics)
    newcomer = threads.submit(synthesizer.speak(SpeechRequest(), TEXT).whole)
    heard = playing.seconds
    wait_until(lambda: playing.seconds > heard + 1.5 * SECONDS_PER_WORD)
    assert len(synthesizer.engine.utterances) == 1
    settings = IsolatedSettings(listen="127.0.0.1:0")
    with (
        Server(synthesizer, settings, metrics) as server,
        httpx.Client(base_url=server.url, trust_env=False, verify=False) as http,
    ):
        assert (measured(http, "listeners"), measured(http, "listeners_waiting")) == (1, 1)
        assert measured(http, "capacity_streams") > 0
    synthesizer.engine.lag = 0.0
    assert newcomer.result()


def test_a_wait_past_the_limit_is_a_503_with_retry_after(at_capacity):
    synthesizer, _ = at_capacity(max_wait=0.1)
    with calling(synthesizer) as http:
        refused = http.post("/v1/tts", json={"text": TEXT, "streaming": True})
    assert (refused.status_code, "Retry-After" in refused.headers) == (503, True)
    assert "no room within 0.1 s" in refused.text
    assert synthesizer.queue_depth == 1, "the one who was playing goes on"


def test_the_limit_on_waiting_does_not_cut_a_slow_stream(serve):
    synthesizer = serve(engine=SlowEngine(), background_work=False, max_wait=0.05)
    synthesizer.engine.lag = 0.15
    assert synthesizer.speak(SpeechRequest(), "One two.").whole()
