"""What Kokoro-FastAPI's clients send: its fields on OpenAI's route, and `/dev/captioned_speech`."""

import json
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pytest

from tests.support.fakes import FAKE_MODEL
from tests.support.serving import calling

TEXT = "Pay $3.50 now, please."
BODY = {"model": "fake", "input": TEXT, "voice": "ben", "response_format": "wav"}


@pytest.fixture(scope="module")
def http(synthesizer):
    with calling(synthesizer) as http:
        yield http


def speech(http, **fields):
    return http.post("/v1/audio/speech", json=BODY | fields)


def captions(http, **fields):
    return http.post("/dev/captioned_speech", json=BODY | fields)


@pytest.mark.parametrize(
    ("fields", "language", "said"),
    [
        ({"lang_code": "f"}, "fr", "douze"),
        ({"lang_code": "B"}, "en-gb", "twelve"),
        ({"lang_code": "pt-br"}, "pt", "doze"),
        ({"lang_code": "", "normalization_options": {"normalize": False}}, "en", "12"),
    ],
)
def test_the_fields_that_decide_a_reading(http, synthesizer, fields, language, said):
    speech(http, input="12", **fields).raise_for_status()
    [segment] = synthesizer.engine.utterances[-1].segments
    assert (segment.language, segment.text) == (language, said)


@pytest.mark.parametrize("factor", [0, 0.05, 0.5, 2])
def test_the_volume_multiplier(http, factor):
    usual, changed = (
        np.frombuffer(speech(http, volume_multiplier=each).content[44:], "<i2").std()
        for each in (1, factor)
    )
    assert changed / usual == pytest.approx(factor, abs=0.002)


@pytest.mark.parametrize(
    ("fields", "status"), [({"lang_code": "q"}, 400), ({"volume_multiplier": -1}, 422)]
)
def test_bad_fields_are_refused(http, fields, status):
    assert speech(http, **fields).status_code == captions(http, **fields).status_code == status


def test_captions_stream_as_lines_of_json(http):
    lines = [json.loads(line) for line in captions(http).iter_lines()]
    assert len(lines) > 1
    assert {(*line, line["audio_format"]) for line in lines} == {
        ("audio", "audio_format", "timestamps", "audio/wav")
    }
    assert b"".join(b64decode(line["audio"]) for line in lines) == speech(http, stream=True).content
    assert [word for line in lines for word in line["timestamps"]] == [
        {"word": word, "start_time": index / 10, "end_time": (index + 1) / 10}
        for index, word in enumerate(TEXT.split())
    ]


@pytest.mark.parametrize("words", [1, 30])
def test_captions_that_are_not_streamed_are_one_object(http, words):
    text = " ".join(["word"] * words)
    reply = captions(http, input=text, stream=False).json()
    assert b64decode(reply["audio"], validate=True) == speech(http, input=text).content
    assert len(reply["timestamps"]) == words


@pytest.mark.parametrize("stream", [True, False])
def test_a_model_without_timestamps_needs_them_turned_off(http, synthesizer, monkeypatch, stream):
    monkeypatch.setattr(synthesizer, "models", [replace(FAKE_MODEL, capabilities=("speech",))])
    assert "these models can: kokoro" in captions(http, stream=stream).json()["detail"]
    reply = captions(http, stream=stream, return_timestamps=False)
    assert {len(json.loads(line)["timestamps"]) for line in reply.iter_lines()} == {0}
