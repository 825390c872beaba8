import os
import shutil
from dataclasses import replace
from functools import partial

import pytest
from playwright.sync_api import expect, sync_playwright

from sonorant.voices.store import Details, Recording
from tests.playground.visit import Visit
from tests.support.fakes import DEADLINE, FAKE_MODEL, fake_synthesizer, reference_wav
from tests.support.serving import serving

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--use-fake-device-for-media-stream",
)


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """A recording of a voice, which is also what the browser's microphone hears."""
    path = tmp_path_factory.mktemp("clips") / "me.wav"
    path.write_bytes(reference_wav())
    return path


# Playwright keeps an event loop running in this thread, which tests of async code cannot share.
@pytest.fixture(scope="module")
def browser(clip):
    executable = next(filter(None, map(shutil.which, BROWSERS)), None)
    if not executable:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("the playground's tests need Chromium on PATH (apt-get install chromium)")
    expect.set_options(timeout=DEADLINE * 1000)
    with sync_playwright() as playwright:
        flags = [*FLAGS, f"--use-file-for-fake-audio-capture={clip}"]
        with playwright.chromium.launch(executable_path=executable, args=flags) as browser:
            yield browser


@pytest.fixture
def refine_voices():
    """A test turns this on by taking it as a parameter."""
    return False


@pytest.fixture
def synthesizer(tmp_path, refine_voices):
    model = replace(FAKE_MODEL, follows=(*FAKE_MODEL.follows, "pitch"))
    with fake_synthesizer(
        tmp_path / "voices", model=model, refine_voices=refine_voices
    ) as synthesizer:
        yield synthesizer


@pytest.fixture
def engine(synthesizer):
    return synthesizer.engine


@pytest.fixture
def url(synthesizer, refine_voices):
    with serving(synthesizer, refine_voices=refine_voices) as url:
        yield url


@pytest.fixture
def store(synthesizer):
    """Adds a voice as another client would."""

    def add(voice_id, title="", description="", audio=None):
        recordings = [Recording(audio or reference_wav(), "Hi.")]
        synthesizer.voices.add(voice_id, recordings, Details(title, description))

    return add


@pytest.fixture(scope="module")
def tab(browser):
    """A module's tests share one, since a new window costs more than most of them do."""
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture
def visit(tab):
    """Opens the page. Every visit must end with a clean console and no call to another origin."""
    return partial(Visit, tab)


@pytest.fixture
def ui(url, visit):
    """The page of a server that is ready."""
    with visit(url) as ui:
        yield ui.ready()
