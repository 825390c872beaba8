"""`listen`, in both clients."""

import time

import numpy as np
import pytest

import sonorant_client as sc
from sonorant.errors import ModelError
from tests.support.fakes import HEARD, fake_synthesizer
from tests.support.serving import serving
from tests.support.turns import RATE, opening, silence


@pytest.fixture
def synthesizer(tmp_path):
    with fake_synthesizer(tmp_path) as synthesizer:
        yield synthesizer


@pytest.fixture
def url(synthesizer):
    with serving(synthesizer) as url:
        yield url


def test_each_turn_is_announced_and_the_last_ends_with_the_audio(connect, url, synthesizer):
    audio = [silence(1), opening(), silence(1), np.frombuffer(opening(), "<i2")]
    events = list(connect(url).listen(audio, sample_rate=RATE, language="fr", prompt="Ada"))
    starts = [each.start for each in events if isinstance(each, sc.SpeechStarted)]
    first, second = (each for each in events if isinstance(each, sc.Turn))
    assert starts == [first.start, second.start]
    assert 0.5 < first.start < first.end - 1.5 < second.start < second.end - 1.5
    assert [(each.text, each.language_code) for each in (first, second)] == [(HEARD, "fr")] * 2
    assert synthesizer.recogniser.asked[-1].prompt == "Ada"


def test_the_format_and_the_silence_reach_the_server(connect, url):
    audio = [opening(8_000, "mulaw"), b"\xff" * 8_000] * 2
    _, turn = connect(url).listen(audio, format="mulaw", silence=2)
    assert turn.end - turn.start > 4
    assert list(connect(url).listen([], format="alaw")) == []


def test_a_failing_source_is_raised_after_what_it_gave(connect, url):
    def audio():
        yield opening()
        raise OSError("unplugged")

    events = connect(url).listen(audio(), sample_rate=RATE)
    assert [type(next(events)), next(events).text] == [sc.SpeechStarted, HEARD]
    with pytest.raises(OSError, match="unplugged"):
        next(events)


def test_failures_are_those_of_any_call(connect, url, synthesizer):
    with pytest.raises(TypeError, match="sample_rate"):
        connect(url).listen([])
    with pytest.raises(TypeError, match="floats"):
        list(connect(url).listen([np.zeros(160, np.float32)], sample_rate=RATE))
    with pytest.raises(sc.InvalidRequest, match="rate"):
        list(connect(url).listen([], sample_rate=1))
    synthesizer.recogniser.load_error = ModelError("no weights")
    with pytest.raises(sc.Unavailable, match="no weights"):
        list(connect(url).listen([opening()], sample_rate=RATE))


def test_the_timeout_counts_only_while_text_is_owed(connect, url, synthesizer):
    def quiet_at_first():
        for _ in range(30):
            time.sleep(0.02)
            yield silence(0.02)
        yield opening()

    synthesizer.recogniser.load_gate.close()
    events = connect(url, timeout=0.25).listen(quiet_at_first(), sample_rate=RATE)
    assert isinstance(next(events), sc.SpeechStarted)
    with pytest.raises(sc.StreamCut, match="fell silent"):
        next(events)


def test_closing_the_generator_hangs_up(connect, synthesizer):
    def endless():
        yield opening()
        while True:
            time.sleep(0.02)
            yield opening()[:960]

    with serving(synthesizer, live_max_sockets=1) as url:
        for _ in range(2):
            events = connect(url).listen(endless(), sample_rate=RATE)
            assert isinstance(next(events), sc.SpeechStarted)
            events.close()
