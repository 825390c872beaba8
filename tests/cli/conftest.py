"""The real commands, with fake models behind them."""

import os
from dataclasses import replace
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from sonorant.cli import app, options
from sonorant.engines import catalogue
from tests.support.fakes import (
    FAKE_MODEL,
    FakeEngine,
    FakeRecogniser,
    fake_synthesizer,
    reference_wav,
)
from tests.support.serving import serving


@pytest.fixture(autouse=True)
def clean_slate(tmp_path, monkeypatch):
    """An empty folder with one clip in it, and no settings from the environment."""
    for name in list(os.environ):
        if name.startswith(("SONORANT_", "FISH_")) or name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SONORANT_REFINEMENT_CACHE", str(tmp_path / "refinements"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "me.wav").write_bytes(reference_wav())


@pytest.fixture(autouse=True)
def here(monkeypatch):
    """The models that a command loads in its own process, and the options of each load."""
    here = SimpleNamespace(engine=FakeEngine(), recogniser=FakeRecogniser(), loads=[])

    def load(model, *given):
        here.loads.append(given)
        return here.engine

    kokoro = replace(FAKE_MODEL, name="kokoro")
    monkeypatch.setattr(catalogue, "MODELS", (kokoro, *catalogue.MODELS[1:]))
    monkeypatch.setattr(catalogue.Model, "load", load)
    # The commands set these for their process, which here is that of the tests.
    monkeypatch.setattr(options, "keep_freed_memory", lambda: None)
    monkeypatch.setattr(options, "spin_briefly", lambda: None)
    monkeypatch.setattr(catalogue, "load_recogniser", lambda *_: here.recogniser.load())
    return here


@pytest.fixture(params=["in-process", "--url"])
def place(request, here, tmp_path):
    """Where the work is done: the flags that choose it, and the fake models there."""
    if request.param == "in-process":
        yield SimpleNamespace(flags=[], engine=here.engine, recogniser=here.recogniser)
        return
    with (
        fake_synthesizer(tmp_path / "references") as synthesizer,
        serving(synthesizer, api_key="secret") as url,
    ):
        flags = ["--url", url, "--api-key", "secret"]
        yield SimpleNamespace(
            flags=flags, engine=synthesizer.engine, recogniser=synthesizer.recogniser
        )
    assert here.loads == []


def _invoke(arguments, options):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False, **options)


@pytest.fixture
def run():
    """Run a command that must succeed."""

    def run(*arguments, **options):
        result = _invoke(arguments, options)
        assert result.exit_code == 0, result.stderr
        return result

    return run


@pytest.fixture
def fail():
    """Run a command that must fail with one line, and return that line."""

    def fail(*arguments, **options):
        result = _invoke(arguments, options)
        assert (result.exit_code, result.stdout) == (1, "")
        (line,) = result.stderr.splitlines()
        assert line.startswith("Error: ")
        return line

    return fail
