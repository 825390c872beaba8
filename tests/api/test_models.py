"""Several models on one port: which one speaks, and loading and evicting them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import ormsgpack
import pytest

from sonorant.engines.catalogue import MIB, find_model
from sonorant.errors import InvalidInput
from sonorant.models.choice import served_models
from tests.support import live
from tests.support.fakes import (
    DEADLINE,
    VOICES,
    FakeEngine,
    Gate,
    fake_synthesizer,
    reference_wav,
    wait_until,
)
from tests.support.serving import IsolatedSettings, calling

KOKORO, SOPRO, COSYVOICE = (
    replace(find_model(name), voices=VOICES, weight_bytes=600 * MIB, cache_bytes=0, job_bytes=0)
    for name in ("kokoro", "sopro", "cosyvoice2")
)
GERMAN = "Das Licht im Wohnzimmer ist eingeschaltet."
SPANISH = "La luz de la cocina está encendida, y la puerta también."
REFERENCES = [{"audio": reference_wav(), "text": "Hello."}]


class Lazy:
    """A model that is loaded anew each time."""

    def __init__(self):
        self.engines, self.gate, self.error = [], Gate(), None

    def __call__(self):
        self.gate.pass_through()
        if self.error:
            raise self.error
        self.engines.append(engine := FakeEngine())
        engine.side_by_side = False
        engine.close = lambda: setattr(engine, "closed", True)
        return engine


class Served:
    def __init__(self, stack, folder, **settings):
        self.sopro, self.cosyvoice = Lazy(), Lazy()
        others = {SOPRO: self.sopro, COSYVOICE: self.cosyvoice}
        synthesizer = fake_synthesizer(folder, model=KOKORO, others=others, **settings)
        self.synthesizer = stack.enter_context(synthesizer)
        self.http = stack.enter_context(calling(synthesizer))

    def say(self, text="Hello there.", headers=None, **fields):
        body = ormsgpack.packb({"text": text, **fields})
        return self.http.post("/v1/tts", content=body, headers=headers)

    def speakers(self):
        engines = {"sopro": self.sopro.engines, "cosyvoice2": self.cosyvoice.engines}
        engines["kokoro"] = [self.synthesizer.engine]
        return [name for name, each in engines.items() for one in each for _ in one.spoken]


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:
        yield lambda **settings: Served(stack, tmp_path, **settings)


@pytest.mark.parametrize(
    ("fields", "model"),
    [
        ({}, "kokoro"),
        ({"model": "sopro"}, "sopro"),
        ({"headers": {"model": "cosyvoice2"}}, "cosyvoice2"),
        ({"model": "tts-1", "headers": {"model": "s1"}}, "kokoro"),
        ({"references": REFERENCES}, "sopro"),
        ({"references": REFERENCES, "model": "kokoro"}, "kokoro"),
        ({"references": REFERENCES, "text": SPANISH}, "kokoro"),
        ({"references": REFERENCES, "language": "zh"}, "cosyvoice2"),
        ({"references": REFERENCES, "refine": True}, "kokoro"),
        ({"text": GERMAN}, "sopro"),
        ({"text": "안녕하세요, 오늘 날씨가 정말 좋네요."}, "cosyvoice2"),
        ({"instructions": "Whisper."}, "cosyvoice2"),
    ],
)
def test_which_model_speaks(serve, fields, model):
    served = serve()
    assert served.say(**fields).status_code == 200
    assert served.speakers() == [model]
    assert len(served.sopro.engines + served.cosyvoice.engines) == (model != "kokoro")


@pytest.mark.parametrize(("text", "model"), [(GERMAN, "sopro"), (SPANISH, "kokoro")])
def test_live_text_chooses_by_its_first_words(serve, text, model):
    served = serve()
    with live.connect(str(served.http.base_url)) as socket:
        live.send(
            socket, live.start(), *(live.text(f"{word} ") for word in text.split()), live.STOP
        )
        assert live.until_finish(socket)[1] == live.FINISHED
    assert served.speakers() == [model]


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"model": "higgs-audio-v2"}, 404, "it serves kokoro, sopro, cosyvoice2"),
        ({"model": "kokoro", "text": GERMAN}, 400, "German"),
        ({"model": "sopro", "references": REFERENCES, "refine": True}, 400, "cannot refine"),
        ({"text": "Привет, как у тебя сегодня дела?"}, 400, "Cyrillic"),
    ],
)
def test_what_no_model_can_do_is_refused_before_any_loads(serve, fields, status, cause):
    served = serve()
    reply = served.say(**fields)
    assert (reply.status_code, cause in reply.text, served.sopro.engines) == (status, True, [])


def test_the_lists_name_every_model(serve):
    http, names = serve().http, ["kokoro", "sopro", "cosyvoice2"]
    assert [card["id"] for card in http.get("/v1/models").json()["data"]][:3] == names
    assert [each["id"] for each in http.get("/v1/audio/models").json()["models"]] == names
    assert http.get("/v1/models/higgs-audio-v2").status_code == 404


def test_a_model_that_loads_slowly_or_not_at_all_costs_the_others_nothing(serve):
    served = serve()
    served.sopro.gate.close()
    served.sopro.error = OSError("the hub is down")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(served.say, model="sopro")
        wait_until(served.sopro.gate.reached.is_set)
        assert served.say().status_code == 200
        served.sopro.gate.open()
        reply = waiting.result(DEADLINE)
    assert (reply.status_code, "the hub is down" in reply.text) == (503, True)
    assert served.http.get("/v1/health").status_code == served.say().status_code == 200
    served.sopro.error = None
    assert served.say(model="sopro").status_code == 200


def test_a_long_step_of_a_slow_model_does_not_hold_up_the_default(serve):
    served = serve()
    served.say(model="sopro")
    (engine,) = served.sopro.engines
    engine.gate.close()
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(served.say, model="sopro")
        wait_until(engine.gate.reached.is_set)
        assert served.say(streaming=True).status_code == 200
        engine.gate.open()
        assert slow.result(DEADLINE).status_code == 200


@pytest.mark.parametrize(("mebibytes", "loads"), [(1024, 2), (4096, 1)])
def test_an_idle_model_is_evicted_only_when_memory_is_short(serve, mebibytes, loads):
    served = serve(memory_bytes=mebibytes * MIB)
    replies = [served.say(model=name, seed=1) for name in ("sopro", "cosyvoice2", "sopro")]
    assert replies[0].content == replies[2].content
    assert len(served.sopro.engines) == loads
    assert hasattr(served.sopro.engines[0], "closed") == (loads == 2)


def test_a_model_that_cannot_load_evicts_another_only_once(serve):
    served = serve(memory_bytes=1024 * MIB)
    served.cosyvoice.error = OSError("it is damaged")
    for _ in range(3):
        assert served.say(model="sopro").status_code == 200
        reply = served.say(model="cosyvoice2")
        assert (reply.status_code, "it is damaged" in reply.text) == (503, True)
    assert len(served.sopro.engines) == 2


def test_a_model_in_use_is_never_evicted(serve):
    served = serve(memory_bytes=1024 * MIB)
    with live.connect(str(served.http.base_url)) as socket:
        live.send(socket, live.start(model="sopro", text="Hello there."), live.FLUSH)
        assert live.receive(socket)["event"] == "audio"
        reply = served.say(model="cosyvoice2")
        assert (reply.status_code, "while sopro is in use" in reply.text) == (503, True)
        live.send(socket, live.STOP)
        assert live.until_finish(socket)[1] == live.FINISHED
    assert served.say(model="cosyvoice2").status_code == 200


def test_the_setting_lists_models_once_each():
    assert [m.name for m in served_models(IsolatedSettings(model="sopro, kokoro"))] == [
        "sopro",
        "kokoro",
    ]
    with pytest.raises(InvalidInput, match="twice"):
        served_models(IsolatedSettings(model=["kokoro", "hexgrad/Kokoro-82M"]))
