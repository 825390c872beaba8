"""The real Kokoro on one port with a small Sopro checkpoint, and on any number of workers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import pytest

from sonorant.engines.catalogue import MIB
from sonorant.models.choice import served_models
from sonorant.synthesis.synthesizer import Synthesizer
from sonorant_client import APIError, Client
from tests.support.fakes import reference_wav
from tests.support.serving import IsolatedSettings, serving
from tests.support.sopro.small_checkpoint import save_small_checkpoint

ENGLISH = "The light is on."
GERMAN = "Das Licht im Wohnzimmer ist eingeschaltet."


@contextmanager
def client_of(kokoro, voices, loads, **options):
    """`loads` collects the name of each model that is loaded."""

    def load(model):
        loads.append(model.name)
        return kokoro if model.name == "kokoro" else model.load("cpu", "auto", True)

    settings = IsolatedSettings(voices=voices, refinement_cache_bytes=0, **options)
    with closing(Synthesizer(served_models(settings), load, settings)) as synthesizer:
        synthesizer.start(background_work=False)
        synthesizer.wait_until_ready()
        with serving(synthesizer) as url, Client(url) as client:
            yield client


def test_routing_eviction_and_a_model_that_cannot_load(engine, tmp_path_factory):
    sopro, broken, voices = map(tmp_path_factory.mktemp, ("sopro", "broken", "voices"))
    (broken / "llm.pt").touch()
    models, loads = ["kokoro", save_small_checkpoint(sopro), broken], []
    with client_of(engine, voices, loads, model=models, memory_bytes=2048 * MIB) as client:

        def say(text, **fields):
            return client.tts(text, seed=1, format="pcm", **fields)

        assert client.list_models() == ["kokoro", "sopro", "cosyvoice2"]
        english = say(ENGLISH)
        assert loads == ["kokoro"]
        german = say(GERMAN)
        assert np.frombuffer(german, "<i2").std() > 300
        assert german == say(GERMAN, model="sopro")
        references = [reference_wav()]
        clone = say(ENGLISH, references=references)
        assert clone == say(ENGLISH, references=references, model="sopro")
        assert say(ENGLISH, model="sopro") != english

        with pytest.raises(APIError, match="has no CosyVoice-BlankEN") as refusal:
            say(ENGLISH, model="cosyvoice2")
        assert refusal.value.status == 503
        assert (say(ENGLISH), say(GERMAN)) == (english, german)
    assert loads == ["kokoro", "sopro", "cosyvoice2", "sopro"], "Sopro made way, and came back"


def test_a_seed_gives_the_same_bytes_with_any_number_of_workers(engine, tmp_path):
    texts = [ENGLISH, "Heavy snow has closed the road.", "Take the next left, please."]
    spoken = []
    for workers, callers in ((1, 1), (4, 3)):
        with (
            client_of(engine, tmp_path, [], workers=workers, threads=workers) as client,
            ThreadPoolExecutor(callers) as pool,
        ):
            spoken.append(list(pool.map(lambda text: client.tts(text, seed=5), texts)))
    assert spoken[0] == spoken[1]
