import pytest

from sonorant.engines.interface import LoadOptions
from sonorant.engines.whisper import load
from sonorant.engines.whisper.checkpoint import find_checkpoint
from sonorant.engines.whisper.vocabulary import Vocabulary


@pytest.fixture(scope="session")
def base_folder():
    return find_checkpoint("openai/whisper-base", None)


@pytest.fixture(scope="session")
def base(base_folder):
    """The default model, with its shortcuts."""
    return load(LoadOptions(base_folder, device="cpu"))


@pytest.fixture(scope="session")
def vocabulary(base_folder):
    return Vocabulary(base_folder, 51_865)
