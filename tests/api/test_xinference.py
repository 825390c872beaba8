"""Speech and transcription through the real `xinference-client` package."""

import httpx
import pytest
from xinference_client import RESTfulClient

from sonorant.engines.interface import Sampling
from sonorant.synthesis.request import SpeechRequest
from sonorant.voices.store import Recording
from tests.support.fakes import HEARD, reference_wav
from tests.support.serving import serving

TEXT = "Hello there."


@pytest.fixture(scope="module")
def url(synthesizer):
    with serving(synthesizer, api_key="key") as url:
        yield url


@pytest.fixture(scope="module")
def model(url):
    return RESTfulClient(url, api_key="key").get_model("FishSpeech-1.5")


def said(synthesizer, format="mp3", **how):
    return synthesizer.speak(SpeechRequest(format=format, sample_rate=24_000, **how), TEXT).whole()


def test_the_defaults_give_mp3_in_the_default_voice(model, synthesizer):
    assert model.speech(TEXT) == said(synthesizer)


def test_voice_speed_and_kwargs(model, synthesizer):
    audio = model.speech(TEXT, "ben", "wav", speed=1.2, seed=3, instruct_text="Calm.", top_p=0.7)
    assert audio == said(synthesizer, "wav", voice_id="ben", speed=1.2, seed=3)
    model.speech("12", language="fr")
    assert "douze" in synthesizer.engine.spoken[-1]


def test_the_kwargs_of_fish_speech(model, synthesizer):
    sampling = {"temperature": 0.5, "top_p": 0.6, "repetition_penalty": 1.3, "max_new_tokens": 99}
    audio = model.speech(TEXT, "ben", reference_id="cleo", **sampling)
    assert synthesizer.engine.utterances[-1].spec.sampling == Sampling(**sampling)
    assert audio == said(synthesizer, voice_id="cleo")
    model.speech(TEXT, prompt_speech=reference_wav(150), reference_text="My words.")
    assert synthesizer.engine.prepared[-1].references[0].transcript[0].text == "My words."


@pytest.mark.parametrize("stream", [False, True])
def test_prompt_speech_sets_the_voice(model, synthesizer, stream):
    clip, heard_before = reference_wav(180), len(synthesizer.recogniser.asked)
    reply = model.speech(TEXT, "ben", "wav", stream=stream, prompt_speech=clip, prompt_text="Hi.")
    audio = b"".join(reply) if stream else reply
    expected = said(synthesizer, "wav", references=(Recording(clip, "Hi."),))
    assert audio[44:] == expected[44:]
    assert audio[40:44] == (b"\xff" * 4 if stream else expected[40:44])
    assert len(synthesizer.recogniser.asked) == heard_before


def test_prompt_speech_without_its_text_is_accepted(model, synthesizer):
    clip = reference_wav(220)
    audio = model.speech(TEXT, prompt_speech=clip)
    assert audio == said(synthesizer, references=(Recording(clip),))


def test_transcription(model):
    assert model.transcriptions(reference_wav()) == {"text": HEARD}


def test_a_server_without_a_key_says_so(synthesizer):
    with serving(synthesizer) as url:
        assert httpx.get(url + "/v1/cluster/auth", trust_env=False).json() == {"auth": False}
        client = RESTfulClient(url)
        assert client.list_models()["fake"]["model_type"] == "audio"
        client.close()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"voice": "nobody"}, "there is no voice 'nobody'"),
        ({"prompt_speech": b"twenty bytes of junk"}, "audio"),
        ({"prompt_latent": b"tensor"}, "send a recording"),
        ({"seed": "lucky"}, "kwargs.seed"),
    ],
)
def test_errors_are_shown_as_messages(model, fields, cause):
    with pytest.raises(RuntimeError, match=f"detail: (?!4\\d\\d Client Error).*{cause}"):
        model.speech(TEXT, **fields)


def test_a_wrong_key_is_shown_as_a_message(url):
    with pytest.raises(RuntimeError, match="key is not valid"):
        RESTfulClient(url, api_key="wrong").get_model("fake")


@pytest.mark.parametrize("kwargs", ["{", "[]", "[" * 30, 5], ids=["cut", "list", "deep", "number"])
def test_kwargs_that_are_not_an_object_are_refused(url, kwargs):
    reply = httpx.post(
        url + "/v1/audio/speech",
        json={"input": TEXT, "kwargs": kwargs},
        headers={"Authorization": "Bearer key"},
        trust_env=False,
    )
    assert (reply.status_code, reply.json()["detail"][:6]) == (422, "kwargs")
