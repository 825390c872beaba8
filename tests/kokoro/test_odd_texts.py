"""No text, and no fault in espeak-ng, does more than fail its own request."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from sonorant.engines.kokoro.g2p import espeak_child, espeak_process
from sonorant.engines.kokoro.g2p.espeak_process import EspeakProcess
from sonorant.errors import InvalidInput, ModelError
from sonorant_client import InvalidRequest
from tests.kokoro.measures import seconds
from tests.support.fakes import wait_until
from tests.support.odd_texts import case_for, phonemise

CORRUPTING = ["\ua724t\u0904", "\ua71ff\u0908\u0927"]
"""espeak-ng overruns its buffers on these."""

FAULTY_CHILD = """
import ctypes, runpy, sys
child = runpy.run_path({path!r})
transcribe = child["_transcribe"]

def faulty(espeak, text):
    if "crash" in text:
        ctypes.string_at(0)
    if "hang" in text:
        ctypes.PyDLL(None).pause()
    return transcribe(espeak, text)

child["main"].__globals__["_transcribe"] = faulty
child["main"](sys.argv[1])
"""


@pytest.fixture
def faulty_children(tmp_path, monkeypatch):
    """From now on, a new child segfaults or hangs in C on a text with that word in it."""
    script = tmp_path / "faulty_child.py"
    script.write_text(FAULTY_CHILD.format(path=espeak_child.__file__))
    monkeypatch.setattr(espeak_child, "__file__", str(script))
    yield
    kill_children()


def children():
    """Of this process, the living ones that run espeak."""
    found = []
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            found += [child] if "espeak" in " ".join(child.cmdline()) else []
    return found


def kill_children():
    for child in children():
        child.kill()
        wait_until(lambda child=child: child.status() == psutil.STATUS_ZOMBIE)


def test_seeded_texts_in_every_script_give_phonemes_or_a_refusal(pipeline, caplog):
    spoken = 0
    for seed in range(60):
        with suppress(InvalidInput):
            spoken += bool(phonemise(case_for(seed), pipeline.phonemiser, pipeline.vocabulary))
    assert spoken > 30
    assert "espeak-ng ended" not in caplog.text


def test_letters_that_corrupt_espeak_get_speech_or_a_refusal(client, caplog):
    for text in CORRUPTING:
        with suppress(InvalidRequest):
            client.tts(text)
    assert seconds(client.tts("Hi.")) > 0.3
    assert "espeak-ng ended" not in caplog.text


def test_a_crash_fails_only_the_request_that_causes_it(client, faulty_children, caplog):
    expected = client.tts("Hola.", language="es", seed=0)
    kill_children()
    with pytest.raises(InvalidRequest, match="espeak-ng fails"):
        client.tts("Un crash.", language="es")
    assert f"status {-signal.SIGSEGV}" in caplog.text
    assert client.tts("Hola.", language="es", seed=0) == expected


def test_a_child_that_is_killed_while_idle_fails_nothing():
    espeak = EspeakProcess()
    expected = espeak.transcribe(["hola"], "es")
    kill_children()
    assert espeak.transcribe(["hola"], "es") == expected


@pytest.mark.parametrize("spaces", [0, 100_000], ids=["short", "more than the pipe holds"])
def test_a_child_that_is_stopped_is_replaced(monkeypatch, spaces):
    before, espeak = set(children()), EspeakProcess()
    espeak.transcribe(["a"], "es")
    (child,) = set(children()) - before
    child.suspend()
    monkeypatch.setattr(espeak_process, "TIMEOUT_SECONDS", 0.5)
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(espeak.transcribe, ["sol" + " " * spaces], "es")
        try:
            assert reply.result(timeout=10)[0].strip() == "s|ˈo|l"
            assert not child.is_running()
        finally:
            with suppress(psutil.NoSuchProcess):
                child.kill()


def test_a_hang_is_cut_short(faulty_children, monkeypatch):
    espeak = EspeakProcess()
    monkeypatch.setattr(espeak_process, "TIMEOUT_SECONDS", 0.5)
    with pytest.raises(InvalidInput, match="espeak-ng fails"):
        espeak.transcribe(["hang"], "es")
    assert espeak.transcribe(["sol"], "es") == ["s|ˈo|l"]


def test_a_broken_installation_is_not_blamed_on_the_text(monkeypatch):
    with pytest.raises(ModelError, match="no voice 'xx'"):
        EspeakProcess().transcribe(["a"], "xx")
    monkeypatch.setattr(espeak_process.espeakng_loader, "get_library_path", lambda: "missing.so")
    with pytest.raises(ModelError, match="does not run"):
        EspeakProcess().transcribe(["a"], "es")


def test_the_child_ends_with_its_owner():
    before, espeak = set(children()), EspeakProcess()
    espeak.transcribe(["a"], "es")
    (child,) = set(children()) - before
    del espeak
    assert not child.is_running()
