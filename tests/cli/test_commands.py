"""`serve`, `transcribe`, `models`, and the command as a whole."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from sonorant import server
from sonorant.engines.catalogue import MODELS
from sonorant_client import __version__
from tests.support.fakes import HEARD, reference_wav


def test_help_imports_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "sonorant", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in result.stdout for name in ("serve", "say", "voices", "transcribe"))
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not {"torch", "transformers"} & imported


def test_version(run):
    assert run("--version").stdout == f"sonorant {__version__}\n"


def test_models_describes_the_catalogue(run):
    printed = run("models").stdout
    for model in MODELS:
        facts = (model.name, model.licence, model.size, model.verified, *model.capabilities)
        assert all(fact in printed for fact in facts)
    assert "pip install '.[cosyvoice]'" in printed


@pytest.fixture
def served(monkeypatch):
    """The settings of each call to the server's launcher."""
    calls = []
    monkeypatch.setattr(server, "serve", calls.append)
    return calls


def test_flags_override_the_environment_and_only_when_given(run, served):
    environment = {
        "SONORANT_LISTEN": "127.0.0.1:1234",
        "SONORANT_API_KEY": "old",
        "SONORANT_COMPILE": "0",
        "SONORANT_ALLOW_NO_KEY": "1",
        "SONORANT_MAX_TEXT_LENGTH": "9",
    }
    flags = ["--api-key", "a", "--api-key", "b", "--compile", "--max-text-length", "0"]
    run("serve", env=environment)
    run("serve", *flags, "--fallback-voice", "ada", env=environment)
    plain, flagged = served
    assert (plain.api_key, plain.compile, plain.max_text_length) == (("old",), False, 9)
    assert (flagged.api_key, flagged.compile, flagged.max_text_length) == (("a", "b"), True, 0)
    assert (flagged.listen, flagged.allow_no_key) == ("127.0.0.1:1234", True)
    assert flagged.fallback_voice == "ada"


def test_a_server_keeps_the_limits_that_other_commands_drop(run, served):
    run("serve")
    assert served[0].max_text_length == 200_000


def test_a_bad_setting_is_named_as_it_was_given(fail, served):
    assert "--listen: '8080' is not an address" in fail("serve", "--listen", "8080")
    assert "SONORANT_MAX_QUEUE" in fail("serve", env={"SONORANT_MAX_QUEUE": "many"})
    line = fail("serve", "--api-key", "top secret")
    assert "--api-key" in line
    assert "top secret" not in line
    assert served == []


def test_a_port_in_use_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        command = [sys.executable, "-m", "sonorant", "serve", "--listen", address]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert address in line


def test_a_server_that_is_not_there_is_one_line(fail):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        assert f"no answer from {address}" in fail("voices", "list", "--url", f"http://{address}")


def test_transcribe_prints_each_format_without_the_speech_model(run, place, here):
    def transcribe(*flags):
        return run("transcribe", "me.wav", *flags, *place.flags).stdout

    assert transcribe() == f"{HEARD}\n"
    assert transcribe("--format", "srt") == f"1\n00:00:00,000 --> 00:00:02,000\n{HEARD}\n"
    assert json.loads(transcribe("--format", "json", "--language", "fr")) == {
        "text": HEARD,
        "duration": 2,
        "segments": [{"text": HEARD, "start": 0, "end": 2}],
        "language_code": "fr",
    }
    place.recogniser.text = "[/laughter] :smile:"
    assert transcribe() == "[/laughter] :smile:\n"
    assert here.loads == []


def test_transcribe_takes_a_prompt_and_times_words(run, fail, place):
    flags = ["transcribe", "me.wav", "--words", "--prompt", "Ada", *place.flags]
    words = json.loads(run(*flags, "--format", "json").stdout)["words"]
    assert [word["text"] for word in words] == HEARD.split()
    assert place.recogniser.asked[-1].prompt == "Ada"
    assert run(*flags, "--format", "srt").stdout.count("-->") == len(words)
    assert "--format" in fail(*flags)


def test_silence_and_junk_do_not_load_the_recogniser(run, fail, place):
    Path("silence.wav").write_bytes(reference_wav()[:44] + bytes(64_000))
    Path("junk.wav").write_text("junk")
    assert run("transcribe", "silence.wav", *place.flags).stdout == "\n"
    assert "not in a known format" in fail("transcribe", "junk.wav", *place.flags)
    assert place.recogniser.loads == 0
