"""Which voice speaks: a built-in one of the text's language, or one that is refined on request."""

import base64
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import unquote

import pytest

from sonorant.engines.interface import NamedVoice
from sonorant.errors import NoImprovement
from sonorant.voices.store import Recording
from tests.api import test_live as live
from tests.support.fakes import (
    FAKE_MODEL,
    FakeEngine,
    fake_synthesizer,
    reference_wav,
    timbre,
    wait_until,
)
from tests.support.serving import calling, serving

FRENCH = "Je voudrais un café, et je suis très content de vous voir."
ENGLISH = "I would like a coffee, and it is good to see you."


class ManyLanguages(FakeEngine):
    voices = (
        NamedVoice("ada", "A woman", "en"),
        NamedVoice("ben", "A man", "en-gb"),
        NamedVoice("colette", "A woman", "fr"),
        NamedVoice("denis", "A man", "fr"),
        NamedVoice("mei", "A woman", "zh"),
    )

    @property
    def last_speaker(self):
        names = {timbre(self.find_style(voice.name)): voice.name for voice in self.voices}
        return names.get(timbre(self.utterances[-1].spec.voice))


@pytest.fixture
def engine():
    return ManyLanguages()


@pytest.fixture
def synthesizer(tmp_path, engine):
    with fake_synthesizer(tmp_path, engine=engine, background_work=False) as synthesizer:
        yield synthesizer


@pytest.fixture
def http(synthesizer):
    with calling(synthesizer) as http:
        yield http


@pytest.fixture
def url(http):
    return str(http.base_url).rstrip("/")


def speak(http, text="Hello there.", path="/v1/tts", **fields):
    return http.post(path, json={"text": text, "seed": 1, **fields}).raise_for_status()


def test_a_request_with_no_voice_gets_one_of_its_language(http, engine):
    for text, fields, speaker in [
        (ENGLISH, {}, "ada"),
        (FRENCH, {}, "colette"),
        ("今天天气很好。", {}, "mei"),
        (f"{FRENCH} {ENGLISH} {ENGLISH}", {}, "colette"),
        (f"{ENGLISH} {FRENCH} {FRENCH}", {}, "ada"),
        (f"# Candide\n\n{FRENCH}", {}, "colette"),
        (f'<break time="1s"/> {FRENCH}', {}, "colette"),
        (ENGLISH, {"language": "fr-CA"}, "colette"),
        (ENGLISH, {"language": "en-GB"}, "ben"),
        ("Hola.", {"language": "es"}, "ada"),
        (FRENCH, {"reference_id": "ada"}, "ada"),
        (FRENCH, {"references": [{"audio": ""}]}, "colette"),
    ]:
        speak(http, text, **fields)
        assert engine.last_speaker == speaker, (text, fields)
    http.post("/v1/audio/speech", json={"input": FRENCH}).raise_for_status()
    assert engine.last_speaker == "colette"


def test_a_stored_voice_does_not_take_its_place(http, synthesizer, engine):
    synthesizer.voices.add("colette", [Recording(reference_wav(), "Hello.")], shadow=True)
    speak(http, FRENCH)
    assert engine.last_speaker == "colette"


def test_live_text_gets_its_voice_from_its_first_clause_and_keeps_it(url, engine):
    with live.connect(url) as socket:
        live.send(socket, live.start(), *map(live.text, FRENCH[:30]))
        assert live.receive(socket)["event"] == "audio"
        live.send(socket, live.text(f"{FRENCH[30:]} {ENGLISH}"), live.STOP)
        assert live.until_finish(socket)[1] == live.FINISHED
    assert (len(engine.utterances), engine.last_speaker) == (1, "colette")


def test_live_text_of_only_pauses_does_not_wait_for_words_for_ever(url):
    with live.connect(url) as socket:
        live.send(socket, live.start(), *[live.text('<break time="100ms"/>'), live.FLUSH] * 20)
        assert live.receive(socket)["event"] == "audio"


@pytest.fixture
def references():
    return [{"audio": base64.b64encode(reference_wav()).decode(), "text": "Hello."}]


def test_refine_waits_for_the_refined_voice_and_pays_once(http, engine, references):
    instant = speak(http, references=references)
    assert (engine.refined, instant.headers["X-Refinement"]) == ([], "instant")

    engine.hold_refinement = True
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(speak, http, references=references, refine=True)
        wait_until(lambda: engine.refined)
        speak(http)
        assert not waiting.done()
        engine.hold_refinement = False
    refined = waiting.result()
    assert (refined.headers["X-Refinement"], refined.content != instant.content) == (
        "refined",
        True,
    )

    for path in ("/v1/tts/stream/with-timestamp", "/v1/invoke"):
        reply = speak(http, path=path, references=references, refine=True)
        assert reply.headers["X-Refinement"] == "refined"
    assert (reply.content, len(engine.refined)) == (refined.content, 1)
    assert speak(http, references=references).content == instant.content


def test_refine_refines_a_stored_voice_for_good(http, synthesizer):
    synthesizer.voices.add("me", [Recording(reference_wav(), "Hello.")])
    instant = speak(http, reference_id="me").content
    refined = speak(http, reference_id="me", refine=True).content
    assert instant != refined == speak(http, reference_id="me").content


def test_the_reply_says_why_the_instant_voice_stayed(http, engine, references):
    engine.refinement_error = NoImprovement("no nearer: 声 at 100%")
    reply = speak(http, references=references, refine=True)
    assert "no nearer: 声 at 100%" in unquote(reply.headers["X-Refinement"])
    assert reply.content == speak(http, references=references).content


def test_a_live_socket_is_not_idle_while_its_voice_is_refined(synthesizer, engine):
    engine.hold_refinement = True
    with serving(synthesizer, live_idle_timeout=0.3) as url, live.connect(url) as socket:
        start = live.start(text="Hello there.", references=[live.REFERENCE], refine=True)
        live.send(socket, start, live.FLUSH)
        wait_until(lambda: engine.refined)
        time.sleep(0.8)
        live.send(socket, live.STOP)
        engine.hold_refinement = False
        assert live.until_finish(socket)[1] == live.FINISHED | {"refinement": "refined"}


def test_a_model_that_cannot_refine_names_those_that_can(tmp_path, references):
    model = replace(FAKE_MODEL, capabilities=("speech",))
    with fake_synthesizer(tmp_path, model=model) as synthesizer, calling(synthesizer) as http:
        reply = http.post("/v1/tts", json={"text": "Hi.", "references": references, "refine": True})
    assert reply.status_code == 400
    assert reply.json()["detail"].endswith("these models can: kokoro")
