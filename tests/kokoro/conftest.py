"""The real model, loaded once, and a real server for it."""

import re
from functools import cache
from unittest.mock import patch

import pytest
import torch

from sonorant.engines.catalogue import find_model, load_recogniser
from sonorant.engines.interface import LoadOptions
from sonorant.engines.kokoro.engine import Kokoro
from sonorant.engines.kokoro.g2p import Phonemiser
from sonorant.engines.kokoro.matching import matcher
from sonorant.engines.kokoro.pipeline import Pipeline
from sonorant.synthesis.synthesizer import Synthesizer
from sonorant.text.segment import Segment, Word
from sonorant_client import Client
from tests.support.serving import IsolatedSettings, serving

KOKORO = find_model("kokoro")


@pytest.fixture(scope="package")
def options():
    return LoadOptions(KOKORO.source, KOKORO.revision, "cpu")


@pytest.fixture(scope="package")
def pipeline(options):
    return Pipeline.load(options)


@pytest.fixture(scope="package")
def engine(pipeline, options):
    return Kokoro(pipeline, options)


@pytest.fixture(scope="package")
def url(engine, tmp_path_factory):
    synthesizer = Synthesizer(
        [KOKORO],
        lambda model: engine if model is KOKORO else load_recogniser(model.source, "cpu"),
        IsolatedSettings(voices=tmp_path_factory.mktemp("voices"), refinement_cache_bytes=0),
    )
    synthesizer.start()
    synthesizer.wait_until_ready()
    with serving(synthesizer, api_key="secret") as url:
        yield url
    synthesizer.close()


@pytest.fixture(scope="package")
def client(url):
    with Client(url, "secret") as client:
        yield client


@pytest.fixture(scope="package", autouse=True)
def one_wav2vec2():
    """Each refinement would otherwise spend seconds loading and packing its own."""
    with patch.object(matcher, "load_wav2vec2", cache(matcher.load_wav2vec2)):
        yield


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="session")
def phonemiser():
    phonemiser = Phonemiser()
    phonemiser.warm_up()
    return phonemiser


@pytest.fixture(scope="session")
def read(phonemiser):
    """Phonemise text cut at its spaces, or a list of words, with IPA for some by position."""

    def read(text, language="en", ipa=()):
        texts = re.findall(r"\S+\s*", text) if isinstance(text, str) else text
        words = tuple(Word(t, t.strip(), 0, dict(ipa).get(i)) for i, t in enumerate(texts))
        return phonemiser.phonemise(Segment(words, language))

    return read
