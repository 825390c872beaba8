"""`--threads`, on every command that loads a model."""

import pytest

from sonorant.engines import catalogue


@pytest.mark.parametrize(
    "command", [["say", "Hi.", "-o", "hi.wav"], ["voices", "add", "me", "me.wav", "--refine"]]
)
def test_the_flag_wins_over_the_variable(run, here, command):
    run(*command, "--threads", "3", env={"SONORANT_THREADS": "5"})
    assert [options[-1] for options in here.loads] == [3]


def test_transcribe_sets_them_without_a_speech_model(run, here, monkeypatch):
    asked = []

    def load(*options):
        asked.append(options[-1])
        return here.recogniser

    monkeypatch.setattr(catalogue, "load_recogniser", load)
    run("transcribe", "me.wav", "--threads", "3")
    assert asked == [3]


@pytest.mark.parametrize("command", [["serve"], ["cluster"], ["verify"], ["transcribe", "me.wav"]])
def test_a_count_below_one_is_refused(fail, command):
    assert "--threads: " in fail(*command, "--threads", "0")
