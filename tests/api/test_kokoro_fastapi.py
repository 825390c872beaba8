"""What Kokoro-FastAPI's clients send: its fields on OpenAI's route, and its own routes."""

import json
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pytest

from sonorant.engines.catalogue import find_model
from sonorant.engines.interface import NamedVoice
from sonorant.voices.store import Recording
from tests.support.fakes import (
    FAKE_MODEL,
    STOCK_VOICE,
    FakeSynthesizer,
    fake_synthesizer,
    reference_wav,
)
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
    ("fields", "status"),
    [
        ({"lang_code": "q"}, 400),
        ({"volume_multiplier": -1}, 422),
        ({"voice_aliases": {"ben": "nobody"}}, 404),
        ({"voice_aliases": {"ben": "ada][pause:1s"}}, 422),
        ({"voice_aliases": {"ben": {"voice": "ada", "rate": 5}}}, 422),
    ],
)
def test_bad_fields_are_refused(http, fields, status):
    assert speech(http, **fields).status_code == captions(http, **fields).status_code == status


ALIASES = {"Narrator": "ada(2)+ben", "fast": {"voice": "cleo", "rate": 2}, "ben": {"voice": "ada"}}


@pytest.mark.parametrize(
    ("voice", "text", "meant"),
    [
        ("NARRATOR", "One.", "[voice:ada(2)+ben]One."),
        ("ben", "One.", "[voice:ada]One."),
        ("fast", "One. [rate:0.75]Two.", "[voice:cleo][rate:2]One. [rate:1.5]Two."),
        ("ada", "[Voice: Fast ]One. [voice:cleo]Two.", "[voice:cleo][rate:2]One. [rate:1]Two."),
        ("fast", "[voice:ada]One. [voice:]Two.", "[voice:ada]One. [voice:cleo][rate:2]Two."),
        (
            "fast",
            "<speak><voice name='ben'>One.</voice> <prosody rate='75%'>Two.</prosody></speak>",
            "[voice:ada]One. [voice:cleo][rate:1.5]Two.",
        ),
        ("ada", '<voice name="fast">One.</voice> Two.', "[voice:cleo][rate:2]One. [voice:ada]Two."),
    ],
)
def test_an_alias_is_its_voice_at_its_rate(http, voice, text, meant):
    fields = {"voice": voice, "input": text, "voice_aliases": ALIASES, "ssml": "<" in text}
    expected = speech(http, input=meant).raise_for_status().content
    assert speech(http, **fields).content == expected
    assert b64decode(captions(http, **fields, stream=False).json()["audio"]) == expected


def dialogue(http, **fields):
    return http.post("/dev/dialogue", json={"response_format": "pcm"} | fields)


@pytest.mark.parametrize(
    ("turns", "voice", "pause"), [("turns", "voice", 0), ("inputs", "voice_id", 0.5)]
)
def test_a_dialogue_is_its_turns_with_pauses_between(http, turns, voice, pause):
    lines = {"ada": "Hello there.", "narrator": "Good morning.", "fast": "And you?"}
    fields = {turns: [{voice: name, "text": text} for name, text in lines.items()]}
    reply = dialogue(http, **fields, pause_between_turns=pause, voice_aliases=ALIASES)
    apart = [
        speech(http, voice=name, input=text, voice_aliases=ALIASES, response_format="pcm").content
        for name, text in lines.items()
    ]
    assert reply.content.startswith(apart[0])
    assert reply.content.endswith(apart[-1])
    seconds = (len(reply.content) - sum(map(len, apart))) / 48_000
    assert seconds == pytest.approx(2 * pause, abs=0.02)


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"turns": []}, 422, "turns"),
        ({"turns": [{"voice": "ada", "text": " "}]}, 422, "turns.0.text"),
        ({"turns": [{"voice": "ada]", "text": "Hi."}]}, 422, "turns.0.voice"),
        ({"turns": [{"voice": "nobody", "text": "Hi."}]}, 404, "nobody"),
        ({"turns": [{"voice": "ada", "text": "Hi."}], "pause_between_turns": 11}, 422, "pause"),
    ],
)
def test_a_bad_dialogue_is_explained(http, fields, status, cause):
    reply = dialogue(http, **fields)
    assert (reply.status_code, cause in reply.json()["detail"]) == (status, True)


def listed(http):
    return http.get("/v1/audio/voices", params={"legacy": "true"})


def test_a_client_with_no_key_detects_the_server_and_lists_names_during_warm_up(tmp_path):
    with FakeSynthesizer(tmp_path) as synthesizer, calling(synthesizer, api_key="key") as http:
        assert http.get("/v1/test").json() == {"status": "ok"}
        assert listed(http).json() == {"voices": ["ada", "ben", "cleo", STOCK_VOICE]}


def test_voices_of_a_language_that_is_not_served_are_not_listed(tmp_path):
    stock = [NamedVoice("jf_alpha", "A woman", "ja"), NamedVoice("zf_xiaoni", "A woman", "zh")]
    without_japanese = replace(
        find_model("kokoro"), language_extras={"ja": "missing"}, stock_voices=lambda *_: stock
    )
    for model, shown, hidden in [
        (without_japanese, {"oriole", "zf_xiaoni"}, {"egret", "jf_alpha"}),
        (find_model("sopro"), {"wren", "rook", "pipit", "tanager"}, {"oriole", "avocet", "myna"}),
    ]:
        with FakeSynthesizer(tmp_path, model=model) as synthesizer, calling(synthesizer) as http:
            assert set(listed(http).json()["voices"]) & (shown | hidden) == shown


def test_a_stock_voice_is_listed_once_its_file_is_at_hand(tmp_path, monkeypatch):
    monkeypatch.setenv("SONORANT_STOCK_VOICES", str(tmp_path))
    kokoro = replace(find_model("kokoro"), source=tmp_path)
    (tmp_path / "af_jadzia.pt").touch()
    (tmp_path / "voices").mkdir()
    (tmp_path / "voices/af_heart.bin").touch()
    with FakeSynthesizer(tmp_path / "none", model=kokoro) as service, calling(service) as http:
        stock = [name for name in listed(http).json()["voices"] if "_" in name]
    assert stock == ["af_heart", "af_jadzia"]


def test_a_damaged_voice_is_a_warning_and_not_a_choice(tmp_path):
    with fake_synthesizer(tmp_path) as synthesizer, calling(synthesizer) as http:
        synthesizer.voices.add("ben", [Recording(reference_wav(), "Hi.")], shadow=True)
        (tmp_path / "ben/voice.json").write_text("{")
        reply = listed(http)
    assert reply.json() == {"voices": ["ada", "cleo", STOCK_VOICE]}
    assert "voice.json" in reply.headers["X-Warning"]


def test_a_browser_extension_may_call_once_its_origin_is_named(http, synthesizer):
    origin = "chrome-extension://abcdefgh"
    with calling(synthesizer, cors_origins=origin) as allowing:
        refused, allowed = (
            each.post("/v1/audio/speech", json=BODY, headers={"Origin": origin})
            for each in (http, allowing)
        )
    assert (refused.status_code, allowed.status_code) == (403, 200)
    assert f"{origin} may not call: add it to SONORANT_CORS_ORIGINS" in refused.text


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
