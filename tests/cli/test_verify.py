from pathlib import Path

import pytest
from typer.testing import CliRunner

from sonorant.cli import app, verify
from sonorant.cli.verify import SENTENCES, word_error_rate
from sonorant.engines.machine import usable_cores
from tests.support import fakes


@pytest.mark.parametrize(
    ("heard", "errors"),
    [("One, TWO three four!", 0), ("one three four", 1), ("so one to three four", 2), ("", 4)],
)
def test_word_errors_are_edits(heard, errors):
    assert word_error_rate(["one two three four", "five"], [heard, "five"]) == errors / 5


def test_wrong_words_fail_after_the_report(here):
    result = CliRunner().invoke(app, ["verify"])
    assert here.engine.spoken == 2 * ["Hello.", *SENTENCES]
    assert result.exit_code == 1
    assert all(label in result.stdout for label in ("heard", "WER", "first audio", "RTF", "timbre"))
    assert "kokoro is not understood" in result.stderr


def test_it_clones_the_users_clip_and_saves_what_it_spoke(here):
    flags = ["--reference", "me.wav", "--reference-text", "It is me.", "--save", "heard"]
    CliRunner().invoke(app, ["verify", *flags])
    (reference,) = here.engine.prepared[-1].references
    assert reference.transcript[0].text == "It is me."
    assert Path("heard/default.wav").read_bytes() != Path("heard/cloned.wav").read_bytes()


def test_a_model_that_ignores_the_reference_fails(here, monkeypatch):
    monkeypatch.setattr(verify, "word_error_rate", lambda *_: 0.0)
    monkeypatch.setattr(fakes, "timbre", lambda voice: 0)
    result = CliRunner().invoke(app, ["verify"])
    assert (result.exit_code, "no nearer" in result.stderr) == (1, True)


@pytest.mark.parametrize("command", [["verify"], ["serve"], ["say", "Hi.", "-o", "hi.wav"]])
def test_quantize_is_checked_before_anything_loads(fail, here, command):
    assert "kokoro cannot take --quantize" in fail(*command, "--quantize", "int8")
    assert "--quantize: " in fail(*command, "--model", "fish-agent", "--quantize", "int3")
    assert here.loads == []


def test_quantize_reaches_the_model(run, here):
    run("say", "Hi.", "-o", "hi.wav", "--model", "fish-speech-1.5", "--quantize", "int8")
    assert here.loads == [("auto", "auto", True, "int8", usable_cores())]
