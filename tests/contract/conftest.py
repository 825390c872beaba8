"""Every engine in turn: Kokoro with its real weights, and the others on small seeded folders."""

from contextlib import closing
from importlib import import_module

import pytest

from sonorant.engines.catalogue import find_model
from sonorant.synthesis.synthesizer import Synthesizer
from tests.support.driving import prepared
from tests.support.fakes import FakeRecogniser
from tests.support.serving import IsolatedSettings

# Kokoro is last so that each other engine has one index in every test's parameters. pytest groups
# tests by that index, and would otherwise load an engine twice.
ENGINES = ("fish", "cosyvoice", "higgs", "sopro", "kokoro")
TURN_LENGTH_OPTION = {
    "fish": "turn_frames",
    "cosyvoice": "turn_tokens",
    "higgs": "turn_frames",
    "sopro": "turn_tokens",
}


def small_model(name, folders, **options):
    save = import_module(f"tests.support.{name}.small_checkpoint").save_small_checkpoint
    return find_model(str(save(folders.mktemp(name), **options)))


@pytest.fixture(scope="module", params=ENGINES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def model(name, tmp_path_factory):
    return find_model(name) if name == "kokoro" else small_model(name, tmp_path_factory)


@pytest.fixture(scope="module")
def engine(model):
    return model.load("cpu", "auto", True)


@pytest.fixture(scope="module")
def voice(engine):
    return prepared(engine)


@pytest.fixture(scope="module")
def synthesizer(model, engine, tmp_path_factory):
    options = IsolatedSettings(voices=tmp_path_factory.mktemp("voices"))

    def load(wanted):
        return engine if wanted is model else FakeRecogniser()

    with closing(Synthesizer([model], load, options)) as synthesizer:
        synthesizer.start(background_work=False)
        synthesizer.wait_until_ready()
        yield synthesizer


@pytest.fixture
def endless_engine(name, tmp_path_factory):
    """A model that never ends a turn."""
    model = small_model(name, tmp_path_factory, **{TURN_LENGTH_OPTION[name]: None})
    return model.load("cpu", "auto", True)
