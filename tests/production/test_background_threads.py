"""The threads that prepare voices, refine them and load models go on after any exception."""

import sys
import threading

import pytest

from sonorant.engines.loading import load_in_background
from sonorant.voices.store import Recording, VoiceStore
from tests.support.fakes import DEADLINE, fake_synthesizer, reference_wav, wait_until

ANNA, BERT = Recording(reference_wav(210), "Anna."), Recording(reference_wav(110), "Bert.")


def fail_once_in_the_background(monkeypatch, owner, name):
    """Returns an event that is set when the method has raised `MemoryError`."""
    method, failed, here = getattr(owner, name), threading.Event(), threading.current_thread()

    def failing(*arguments, **options):
        if threading.current_thread() is not here and not failed.is_set():
            failed.set()
            raise MemoryError
        return method(*arguments, **options)

    monkeypatch.setattr(owner, name, failing)
    return failed


def state(voices, voice_id):
    return voices.refinement(voices.get(voice_id)).state


def test_voices_are_prepared_after_one_has_failed(tmp_path, monkeypatch, caplog):
    VoiceStore(tmp_path).add("anna", [ANNA])
    failed = fail_once_in_the_background(monkeypatch, VoiceStore, "recordings")
    with fake_synthesizer(tmp_path) as synthesizer:
        assert failed.wait(DEADLINE)
        synthesizer.voices.add("bert", [BERT])
        wait_until(lambda: any(spec.references for spec in synthesizer.engine.prepared))
    assert "Preparing voice 'anna' failed" in caplog.text


def test_a_refinement_that_fails_says_so_and_can_be_tried_again(tmp_path, monkeypatch):
    with fake_synthesizer(tmp_path) as synthesizer:
        voices = synthesizer.voices
        voices.add("anna", [ANNA])
        wait_until(lambda: any(spec.references for spec in synthesizer.engine.prepared))
        fail_once_in_the_background(monkeypatch, VoiceStore, "recordings")
        for outcome in ("failed", "refined"):
            voices.refine("anna")
            wait_until(lambda outcome=outcome: state(voices, "anna") == outcome)


def test_both_threads_outlive_a_folder_that_cannot_be_listed(tmp_path, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(VoiceStore, "list", lambda store: 1 / 0)
        synthesizer = fake_synthesizer(tmp_path)
        wait_until(lambda: caplog.text.count("ZeroDivisionError") == 1)
    with synthesizer:
        synthesizer.voices.add("anna", [ANNA], refine=True)
        wait_until(lambda: state(synthesizer.voices, "anna") == "refined")
        wait_until(lambda: any(spec.references for spec in synthesizer.engine.prepared))


def test_a_load_that_exits_or_gets_no_thread_fails(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(threading.Thread, "start", lambda thread: 1 / 0)
        load_in_background(sys.exit)
    with pytest.raises(RuntimeError, match="SystemExit"):
        load_in_background(sys.exit).result(DEADLINE)
    assert load_in_background(lambda: "the model").result(DEADLINE) == "the model"
