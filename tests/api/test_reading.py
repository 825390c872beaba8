"""`/v1/reading`, and text that has stray words or nothing to pronounce, on every route."""

import json
import logging
from dataclasses import replace

import numpy as np
import ormsgpack
import pytest

from sonorant.audio.decode import decode
from sonorant.engines.interface import NamedVoice
from sonorant.text.segment import Pronunciation
from sonorant_client.schema import DIRECTIONS
from tests.api import test_live as live
from tests.support.fakes import FAKE_MODEL, FakeEngine, fake_synthesizer
from tests.support.serving import calling

TEXT = 'Restart nginx for $3.50 today. <break time="2s"/> 我有12本书。'
STRAYS = "It was said before. The word λόγος means reason, and שלום is a greeting."


class PronouncingEngine(FakeEngine):
    """A word's phonemes are its language and its letters."""

    voices = NamedVoice("ada", "A woman", "en"), NamedVoice("ben", "A man", "en-gb")

    def pronounce(self, segment):
        pinyin = ("hang2",) if segment.language == "zh" else ()
        return [
            Pronunciation(f"{segment.language}:{word.spoken.strip()}", pinyin)
            for word in segment.words
        ]


@pytest.fixture(scope="module")
def synthesizer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reading")
    (lexicon := folder / "lexicon.txt").write_text("nginx = engine ex\n")
    settings = {"lexicon": lexicon, "max_text_length": 2000}
    settings["model"] = replace(FAKE_MODEL, capabilities=(*FAKE_MODEL.capabilities, "phonemes"))
    with fake_synthesizer(folder / "voices", engine=PronouncingEngine(), **settings) as synthesizer:
        yield synthesizer


@pytest.fixture(scope="module")
def http(synthesizer):
    with calling(synthesizer) as http:
        yield http


def read(http, text, **fields):
    return http.post("/v1/reading", json={"text": text, **fields}).raise_for_status().json()


def words_of(reading):
    return [word for segment in reading["segments"] for word in segment["words"]]


def test_a_reading_has_each_words_text_offset_and_sound(http):
    english, pause, mandarin = read(http, TEXT)["segments"]
    assert (english["language"], english["pause"]) == ("en", None)
    assert (pause["words"], pause["pause"]) == ([], 2.0)
    assert english["words"][1] == {
        "text": "nginx",
        "offset": 8,
        "spoken": "engine ex",
        "phonemes": "en:engine ex",
    }
    assert (mandarin["language"], mandarin["pause"]) == ("zh", None)
    assert all(word["pinyin"] == ["hang2"] for word in mandarin["words"])


@pytest.mark.parametrize("fields", [{}, {"normalize": False}, {"language": "fr"}])
def test_it_is_what_speech_then_says(http, synthesizer, fields):
    text = f"{TEXT} {STRAYS}"
    synthesizer.engine.utterances.clear()
    reading = read(http, text, **fields)
    assert synthesizer.engine.utterances == []

    events = http.post("/v1/tts/stream/with-timestamp", json={"text": text, **fields}).text
    timed = [
        (word["text"], word["offset"])
        for event in events.split("data: ")[1:]
        for word in json.loads(event)["alignment"]["segments"]
    ]
    assert [(word["text"], word["offset"]) for word in words_of(reading)] == timed
    assert [
        (segment["language"], [word["spoken"] for word in segment["words"]], segment["pause"])
        for segment in reading["segments"]
    ] == [
        (segment.language, [word.spoken.strip() for word in segment.words], segment.pause)
        for segment in synthesizer.engine.utterances[-1].segments
        if segment.words or segment.pause
    ]


def test_msgpack_gets_the_same_json(http):
    body, headers = ormsgpack.packb({"text": TEXT}), {"Content-Type": "application/msgpack"}
    assert http.post("/v1/reading", content=body, headers=headers).json() == read(http, TEXT)


def test_a_named_voice_reads_in_its_accent(http):
    (segment,) = read(http, "Tomato.", reference_id="ben")["segments"]
    assert (segment["language"], segment["words"][0]["phonemes"]) == ("en-gb", "en-gb:Tomato.")


def test_a_model_that_reads_text_has_no_phonemes(tmp_path):
    with fake_synthesizer(tmp_path) as synthesizer, calling(synthesizer) as http:
        assert words_of(read(http, "2")) == [
            {"text": "2", "offset": 0, "spoken": "two", "phonemes": None}
        ]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"text": ""}, 400),
        ({"text": "a " * 1001}, 413),
        ({"text": "Hi.", "language": "tlh"}, 400),
        ({"text": "Всё это написано по-русски, от начала и до конца."}, 400),
        ({"text": "Hi.", "reference_id": "nobody"}, 404),
        ({}, 422),
    ],
)
def test_it_refuses_what_speech_refuses(http, body, status):
    reading, speech = (http.post(path, json=body) for path in ("/v1/reading", "/v1/tts"))
    assert (reading.status_code, reading.json()) == (status, speech.json())


def test_stray_words_are_listed_and_the_log_only_counts_them(http, caplog):
    assert read(http, STRAYS)["strays"] == [
        {"text": "λόγος", "offset": STRAYS.index("λόγος"), "spoken": "logos"},
        {"text": "שלום", "offset": STRAYS.index("שלום"), "spoken": ""},
    ]
    with caplog.at_level(logging.DEBUG, "sonorant"):
        http.post("/v1/tts", json={"text": STRAYS}).raise_for_status()
    assert "transliterated or skipped: 2" in caplog.text
    assert not any(word in caplog.text for word in ("λόγος", "logos", "שלום"))


@pytest.mark.parametrize("text", ["😊", "...", "---"])
def test_a_text_with_nothing_to_pronounce_is_a_short_silence(http, text):
    pcm = {"text": text, "format": "pcm", "sample_rate": 24_000}
    silence = http.post("/v1/tts", json=pcm).content
    assert 0.05 < len(silence) / 48_000 < 0.5
    assert not np.frombuffer(silence, "<i2").any()

    assert http.post("/v1/invoke", json=pcm).content == silence
    openai = {"input": text, "response_format": "pcm"}
    assert http.post("/v1/audio/speech", json=openai).content == silence
    assert http.post("/v1/tts/stream/with-timestamp", json=pcm).status_code == 200
    assert words_of(read(http, text)) == []
    with live.connect(str(http.base_url).rstrip("/")) as socket:
        live.send(socket, live.start(**pcm), live.STOP)
        audio, finish = live.until_finish(socket)
    assert (b"".join(audio), finish) == (silence, live.FINISHED)


@pytest.mark.parametrize("format", ["wav", "flac", "mp3", "opus", "aac"])
def test_the_silence_comes_in_every_format(http, format):
    reply = http.post("/v1/tts", json={"text": "😊", "format": format}).raise_for_status()
    assert 0.05 < decode(reply.content, max_seconds=9).seconds < 0.5


@pytest.mark.parametrize("stray", ["λόγος", "мир", "¯\\_(ツ)_/¯", "𠮷田", "😊"])
def test_a_stray_word_leaves_a_live_socket_open(http, synthesizer, stray):
    pieces = ["Here it comes. ", stray, " And there it went."]
    with live.connect(str(http.base_url).rstrip("/")) as socket:
        live.send(socket, live.start())
        for piece in pieces:
            live.send(socket, live.text(piece), live.FLUSH)
        live.send(socket, live.STOP)
        assert live.until_finish(socket)[1] == live.FINISHED
    spoken = synthesizer.engine.spoken[-1]
    assert spoken.startswith("Here it comes.") and spoken.endswith("And there it went.")


def test_an_edit_of_the_lexicon_counts_at_once_unless_it_is_broken(tmp_path):
    (lexicon := tmp_path / "lexicon.txt").write_text("nginx = engine ex\n")
    with fake_synthesizer(tmp_path, lexicon=lexicon) as synthesizer, calling(synthesizer) as http:
        for content in ("nginx = en jinx\n", "nginx\n"):
            lexicon.write_text(content)
            assert words_of(read(http, "nginx"))[0]["spoken"] == "en jinx"


def test_a_reading_shows_direction_with_the_requests_pitch_added(http):
    words = words_of(read(http, "I *never* did, [pitch:-3][volume:-6]no.", prosody={"pitch": 2}))
    shown = [{key: word[key] for key in DIRECTIONS if key in word} for word in words]
    plain = {"pitch": 2}
    assert shown == [plain, plain | {"emphasis": 1}, plain, {"pitch": -1, "volume": -6}]
