"""Speech, voices and models through the real `openai` package."""

import base64
import io
import json
import wave
from typing import get_args

import av
import httpx
import openai
import pytest
from openai.types.audio.speech_create_params import Voice

from sonorant.api.openai.speech import ALIASES
from sonorant.engines.interface import NamedVoice
from sonorant.synthesis.request import SpeechRequest
from sonorant.voices.store import Details, Recording
from tests.support.fakes import FakeEngine, fake_synthesizer, reference_wav
from tests.support.serving import calling

TEXT = "One two three four five six seven eight nine ten."
REQUEST = {"model": "tts-1", "voice": "alloy", "input": TEXT, "response_format": "pcm"}
BUILT_IN = ["wren", "heron", "osprey"]


class BirdEngine(FakeEngine):
    """It has some of the voices that stand in for OpenAI's."""

    voices = tuple(NamedVoice(name, "A voice", "en") for name in BUILT_IN)


@pytest.fixture(scope="module")
def synthesizer(tmp_path_factory):
    with fake_synthesizer(tmp_path_factory.mktemp("voices"), engine=BirdEngine()) as synthesizer:
        synthesizer.voices.add("onyx", [Recording(reference_wav(), "Hello.")])
        synthesizer.voices.add("v1", [Recording(reference_wav(200), "Hi.")], Details("Grandma"))
        yield synthesizer


@pytest.fixture(scope="module")
def http(synthesizer):
    with calling(synthesizer, api_key="key") as http:
        yield http


@pytest.fixture(scope="module")
def client(http):
    url = http.base_url.join("/v1")
    with openai.OpenAI(base_url=str(url), api_key="key", max_retries=0) as client:
        yield client


def speak(client, **fields):
    return client.audio.speech.create(**REQUEST | fields)


def stream(client, **fields):
    return client.audio.speech.with_streaming_response.create(**REQUEST | fields)


def said(synthesizer, **how):
    request = SpeechRequest(format="pcm", sample_rate=24_000, **how)
    return synthesizer.speak(request, TEXT).whole()


def events(reply):
    return (json.loads(line.removeprefix("data: ")) for line in reply.iter_lines() if line)


@pytest.mark.parametrize(
    ("format", "container"),
    [(openai.omit, "mp3"), ("opus", "ogg"), ("aac", "aac"), ("flac", "flac"), ("wav", "wav")],
)
def test_every_format_decodes_to_the_whole_speech(client, synthesizer, format, container):
    with av.open(io.BytesIO(speak(client, response_format=format).content)) as file:
        assert file.format.name == container
        frames = list(file.decode(audio=0))
    assert frames[0].sample_rate == (48_000 if format == "opus" else 24_000)  # as Opus decodes
    seconds = sum(frame.samples / frame.sample_rate for frame in frames)
    assert seconds == pytest.approx(len(said(synthesizer)) / 2 / 24_000, abs=0.1)


@pytest.mark.parametrize(
    ("format", "asked", "rate"),
    [("pcm", 16_000, 16_000), ("mulaw", None, 8_000), ("alaw", 16_000, 16_000)],
)
def test_the_sample_rate_and_the_telephone_formats(client, synthesizer, format, asked, rate):
    reply = speak(client, response_format=format, extra_body={"sample_rate": asked})
    request = SpeechRequest(format=format, sample_rate=rate)
    assert reply.content == synthesizer.speak(request, TEXT).whole()


def test_a_wav_that_is_read_whole_has_true_sizes(client, synthesizer):
    with wave.open(io.BytesIO(speak(client, response_format="wav").content)) as file:
        assert file.getnframes() == len(said(synthesizer)) // 2


@pytest.mark.parametrize(
    "fields",
    [
        {"response_format": "pcm"},
        {"response_format": "mp3"},
        {"response_format": "wav"},
        {"response_format": "flac", "stream_format": "audio"},
        {"stream_format": "sse"},
    ],
)
def test_audio_arrives_before_the_speech_is_over(client, synthesizer, monkeypatch, fields):
    engine = synthesizer.engine
    monkeypatch.setattr(engine, "free_blocks", 6)
    engine.gate.close()
    try:
        with stream(client, **fields) as reply:
            chunks = reply.iter_bytes()
            assert next(chunks)
            assert not engine.utterances[-1].closed
            engine.gate.open()
            assert b"".join(chunks)
    finally:
        engine.gate.open()


@pytest.mark.parametrize("speed", [0.25, 1.25, 4])
def test_speed_seed_and_instructions(client, synthesizer, speed):
    reply = speak(client, speed=speed, instructions="Warmly.", extra_body={"seed": 7})
    assert reply.content == said(synthesizer, speed=speed, seed=7)


def test_the_language_decides_how_numbers_are_read(client, synthesizer):
    speak(client, input="12", extra_body={"language": "fr"})
    assert "douze" in synthesizer.engine.spoken[-1]


def test_a_null_means_the_default(client, synthesizer):
    reply = speak(client, voice=None, speed=None, extra_body={"kwargs": None})
    assert reply.content == said(synthesizer)


@pytest.mark.parametrize(
    ("voice", "meant"),
    [
        ("echo", "heron"),
        ({"id": "echo"}, "heron"),
        ("onyx", "onyx"),  # a stored voice has the name
        ("英文男", "heron"),
        ("echo(2)+onyx", "heron(2)+onyx"),
        ("osprey", "osprey"),
        ({"id": "v1"}, "v1"),
    ],
)
def test_which_voice_a_name_means(client, synthesizer, voice, meant):
    assert speak(client, voice=voice).content == said(synthesizer, voice_id=meant)


def test_the_names_count_in_the_text_too(client, synthesizer):
    reply = speak(client, input=f"[voice:echo]{TEXT}")
    assert reply.content == said(synthesizer, voice_id="heron")


def test_every_voice_that_the_sdk_names_has_a_stand_in():
    named = {name for kind in get_args(Voice) for name in get_args(kind)}
    assert named == set(filter(str.isascii, ALIASES))


def test_events_carry_the_same_audio_in_short_lines(client, synthesizer):
    with stream(client, input=TEXT + '<break time="2s"/>End.', stream_format="sse") as reply:
        assert reply.headers["Content-Type"].startswith("text/event-stream")
        *deltas, done = events(reply)
    assert {delta["type"] for delta in deltas} == {"speech.audio.delta"}
    assert max(len(delta["audio"]) for delta in deltas) < 60_000
    audio = b"".join(base64.b64decode(delta["audio"]) for delta in deltas)
    assert audio == speak(client, input=TEXT + '<break time="2s"/>End.').content
    assert done["type"] == "speech.audio.done"


def test_a_failure_among_events_is_named_and_cuts_the_stream(http, synthesizer, monkeypatch):
    monkeypatch.setattr(synthesizer.engine, "fail_on_block", 5)
    body, key, seen = REQUEST | {"stream_format": "sse"}, {"Authorization": "Bearer key"}, []
    with (
        http.stream("POST", "/v1/audio/speech", json=body, headers=key) as reply,
        pytest.raises(httpx.TransportError),
    ):
        seen.extend(events(reply))
    assert (seen[0]["type"], seen[-1]["type"]) == ("speech.audio.delta", "error")
    assert seen[-1]["error"]["type"] == "server_error"


@pytest.mark.parametrize("stream_format", ["audio", "sse"])
def test_a_failure_before_any_audio_is_a_status(client, synthesizer, monkeypatch, stream_format):
    monkeypatch.setattr(synthesizer.engine, "fail_on_block", 1)
    with pytest.raises(openai.InternalServerError):
        speak(client, stream_format=stream_format)


@pytest.mark.parametrize(
    ("fields", "error", "cause"),
    [
        ({"voice": "nobody"}, openai.NotFoundError, "no voice 'nobody'"),
        ({"voice": "nobody", "stream_format": "sse"}, openai.NotFoundError, "no voice 'nobody'"),
        ({"input": " "}, openai.BadRequestError, "nothing to say"),
        ({"voice": {"name": "x"}}, openai.UnprocessableEntityError, "voice"),
        ({"extra_body": {"sample_rate": 100}}, openai.BadRequestError, "sample rate"),
        ({"speed": 5}, openai.UnprocessableEntityError, "speed"),
        ({"response_format": "wma"}, openai.UnprocessableEntityError, "response_format"),
        ({"extra_body": {"seed": 2**70}}, openai.UnprocessableEntityError, "seed"),
    ],
)
def test_errors_are_shown_as_messages(client, fields, error, cause):
    with pytest.raises(error, match=cause) as raised:
        speak(client, **fields)
    assert cause in raised.value.body["message"]


def test_a_wrong_key_is_shown_as_a_message(client):
    with pytest.raises(openai.AuthenticationError, match="key is not valid") as raised:
        speak(client.with_options(api_key="wrong"))
    assert raised.value.code == "invalid_api_key"


def test_models_are_listed_and_any_name_is_the_loaded_one(client, http):
    assert [model.id for model in client.models.list()] == ["fake", "tts-1", "whisper-1"]
    for name in ("fake", "team/some model"):
        model = client.models.retrieve(name)
        assert (model.id, model.object, model.model_name) == (name, "model", "fake")
    assert http.get("/v1/audio/models").json() == {"models": [{"id": "fake", "name": "fake"}]}


def test_stored_voices_are_listed_only_with_the_key(http):
    def listed(**headers):
        return http.get("/v1/audio/voices", headers=headers)

    about = {"kind": "built-in", "description": "A voice", "language": "en"}
    built_in = [{"id": name, "name": name, **about} for name in BUILT_IN]
    stored = [
        {"id": "onyx", "name": "onyx", "kind": "stored"},
        {"id": "v1", "name": "Grandma", "kind": "stored"},
    ]
    stock = [
        {"id": "af_stock", "name": "af_stock", "kind": "stock", "description": "A stock voice"}
    ]
    assert listed().json() == {"voices": built_in + stock}
    assert listed(Authorization="Bearer key").json() == {"voices": built_in + stored + stock}
    for header in ("Bearer wrong", ""):
        assert "Grandma" not in listed(Authorization=header).text
    assert listed(Authorization="Bearer wrong").status_code == 401


def test_a_server_without_a_key_lists_every_voice(synthesizer):
    with calling(synthesizer) as http:
        assert "Grandma" in http.get("/v1/audio/voices").text
