"""`sonorant.Local`: the client's methods with no server."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import sonorant
import sonorant_client as sc
from sonorant.engines import catalogue
from tests.support.fakes import (
    FAKE_MODEL,
    HEARD,
    FakeEngine,
    FakeRecogniser,
    reference_wav,
    wait_until,
)
from tests.support.turns import RATE, opening, silence

TEXT = "One two three."


@pytest.fixture
def engine(monkeypatch):
    engine = FakeEngine()
    monkeypatch.setattr(catalogue, "MODELS", (replace(FAKE_MODEL, name="kokoro"),))
    monkeypatch.setattr(catalogue.Model, "load", lambda *_: engine)
    monkeypatch.setattr(catalogue, "load_recogniser", lambda *_: FakeRecogniser())
    return engine


@pytest.fixture
def local(engine, tmp_path):
    with sonorant.Local(voices=tmp_path, refinement_cache_bytes=0) as local:
        yield local


def test_it_listens(local):
    events = local.listen([opening(), silence(1)] * 2, sample_rate=RATE)
    assert [each.text for each in events if isinstance(each, sc.Turn)] == [HEARD] * 2


def test_speech_is_the_same_whole_streamed_live_and_saved(local, tmp_path):
    fields = {"format": "pcm", "seed": 1, "references": [reference_wav()]}
    whole = local.tts(TEXT, **fields)
    local.save(TEXT, tmp_path / "out.pcm", **fields)
    assert b"".join(local.stream(TEXT, **fields)) == whole != b""
    assert b"".join(local.live(iter(TEXT), **fields)) == whole
    assert (tmp_path / "out.pcm").read_bytes() == whole
    assert [word.text for word in local.tts_with_timestamps(TEXT).words] == TEXT.split()


def test_voices_and_transcription(local):
    local.add_voice("me", reference_wav())
    assert local.list_voices() == ["me"]
    assert local.tts(TEXT, reference_id="me", refine=True)
    assert local.voice_state("me").state == "refined"
    assert local.transcribe(reference_wav()).text == HEARD


def test_errors_are_the_clients(local, engine):
    with pytest.raises(sc.NotFound, match="did you mean 'ben'"):
        local.tts(TEXT, reference_id="benn")
    engine.fail_on_block = 3
    with pytest.raises(sc.StreamCut):
        b"".join(local.stream(TEXT))


def test_closing_a_stream_ends_its_work(local, engine):
    stream = local.stream("Go on. " * 2000)
    next(stream)
    stream.close()
    wait_until(lambda: engine.utterances[-1].closed)
    assert engine.utterances[-1].blocks < 1000


def test_streams_may_be_read_in_turn_or_on_several_threads(local):
    expected = local.tts(TEXT, format="pcm")
    pairs = list(zip(*(local.stream(TEXT, format="pcm") for _ in range(2)), strict=True))
    assert [b"".join(each) for each in zip(*pairs, strict=True)] == [expected] * 2
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: local.tts(TEXT, format="pcm"), range(4))) == {expected}


def test_a_servers_key_and_limits_do_not_apply(engine, tmp_path, monkeypatch):
    monkeypatch.setenv("SONORANT_API_KEY", "for a server")
    with sonorant.Local(voices=tmp_path) as local:
        assert local.tts(f"First.{' ' * 200_000}Last.")


def test_a_wrong_setting_or_model_is_explained(engine):
    with pytest.raises(TypeError, match="Did you mean threads"):
        sonorant.Local(thread=2)
    with pytest.raises(sc.SonorantError, match="neither a folder nor a known model"):
        sonorant.Local("kokorro")


def test_it_needs_no_extra():
    code = "import sys; sys.modules['websockets'] = None; from sonorant import Local"
    subprocess.run([sys.executable, "-c", code], check=True)
