"""Files that a user of the first release has on disk keep working.

That release's server wrote `released_files/voices`, from recordings that Kokoro spoke.
`released_files/lexicon.txt` has every form of entry that it read. Never regenerate them.
Version 0.1.0 refined `released_files/reader` into a file of its own, and spoke `reader.flac`.
"""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from sonorant.audio.decode import decode
from sonorant.audio.timbre import timbre_distance
from sonorant.engines.catalogue import find_model
from tests.support.fakes import fake_synthesizer
from tests.support.process import running
from tests.support.serving import calling

FILES = Path(__file__).with_name("released_files")
TRANSCRIPTS = {
    "narrator": (
        "The ferry left at dawn, and the harbour was quiet again until the boats came home."
    ),
    "plain": "She kept the café open late, for anyone who had missed the last train.",
}


def speech(http, text, **fields):
    return http.post("/v1/tts", json={"text": text, "seed": 1, **fields}).raise_for_status().content


@pytest.fixture
def voices(tmp_path):
    return shutil.copytree(FILES / "voices", tmp_path / "voices")


def fake_kokoro(voices):
    """Styles are stored by the model's name, so the fake engine takes Kokoro's."""
    return fake_synthesizer(voices, model=find_model("kokoro"), background_work=False)


def test_the_voices_open_whole(voices):
    with fake_kokoro(voices) as synthesizer, calling(synthesizer) as http:
        listed = {voice["_id"]: voice for voice in http.get("/model").json()["items"]}
        states = {
            name: http.get("/v1/references/state", params={"reference_id": name}).json()["state"]
            for name in listed
        }
    assert states == {"narrator": "refined", "plain": "instant"}
    for name, text in TRANSCRIPTS.items():
        assert [sample["text"] for sample in listed[name]["samples"]] == [text]
    details = {
        "title": "Narrator, première prise",
        "description": "Calm and low.",
        "tags": ["audiobook", "平静"],
        "visibility": "unlist",
        "train_mode": "full",
    }
    assert {key: listed["narrator"][key] for key in details} == details


def test_the_engine_gets_the_stored_style_and_the_recording(voices):
    with fake_kokoro(voices) as synthesizer, calling(synthesizer) as http:
        speech(http, "Hello.", reference_id="narrator")
        spec = synthesizer.engine.prepared[-1]
    stored = json.loads((voices / "narrator" / "voice.json").read_bytes())["styles"]["kokoro"]
    assert len(spec.references) == 1
    assert spec.style.keys() == stored["arrays"].keys()
    for name, values in stored["arrays"].items():
        np.testing.assert_array_equal(spec.style[name], np.float32(values), strict=True)


def snapshot(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in (folder, *folder.rglob("*"))
    }


@pytest.fixture(scope="module")
def kokoro(tmp_path_factory):
    """The real model, with the released files and copies of `narrator`, one without its style."""
    folder = tmp_path_factory.mktemp("released")
    voices = shutil.copytree(FILES / "voices", folder / "voices")
    for name in ("copy", "unrefined"):
        shutil.copytree(voices / "narrator", voices / name)
    shutil.copytree(FILES / "reader", voices / "reader")
    (voices / "unrefined" / "voice.json").unlink()
    before = snapshot(voices)
    serve = ["-m", "sonorant", "serve", "--lexicon", FILES / "lexicon.txt"]
    with running(serve, folder) as server:
        yield SimpleNamespace(http=server.http, voices=voices, before=before)


def test_kokoro_speaks_with_the_refined_style(kokoro):
    refined, copy, unrefined = (
        speech(kokoro.http, "The tide is out.", reference_id=name)
        for name in ("narrator", "copy", "unrefined")
    )
    assert refined == copy
    assert refined != unrefined


def test_a_voice_that_a_release_refined_sounds_the_same(kokoro):
    def spoken(**fields):
        text = "The tide is out, and the boats are late."
        return decode(speech(kokoro.http, text, reference_id="reader", **fields), max_seconds=9)

    then = decode((FILES / "reader.flac").read_bytes(), max_seconds=9)
    now = spoken()
    assert now.seconds == pytest.approx(then.seconds, rel=0.03)
    assert timbre_distance(now, then) < 0.5 < timbre_distance(spoken(refine=False), then)


def test_listing_and_speaking_change_no_file(kokoro):
    assert kokoro.http.get("/model").json()["total"] == 5
    for name in TRANSCRIPTS:
        speech(kokoro.http, "Hello.", reference_id=name)
    assert snapshot(kokoro.voices) == kokoro.before


@pytest.mark.parametrize(
    ("written", "sounds_like"),
    [
        ("NGINX", "engine ex"),
        ("San Jose", "san ho zay"),
        ("重庆", "虫庆"),
        ("US", "United States"),
        ("approx. ten", "roughly ten"),
        ("SQL", "sequel"),
        ("GIF", "jiff"),
        ("kubectl", "cube control"),
        ("PyPI", "pie pea eye"),
        ("Nguyen", "win"),
        ("C#", "see sharp"),
        ("Siobhán", "Chevonne"),  # The lexicon gives both the same IPA.
    ],
)
def test_each_form_of_lexicon_entry_is_obeyed(kokoro, written, sounds_like):
    assert speech(kokoro.http, written) == speech(kokoro.http, sounds_like)


def test_kokoro_reads_and_speaks_in_the_voice_of_the_language(kokoro):
    def first_segment(text, **fields):
        return kokoro.http.post("/v1/reading", json={"text": text, **fields}).json()["segments"][0]

    american, british = first_segment("Tomato."), first_segment("Tomato.", reference_id="rook")
    assert (american["language"], british["language"]) == ("en", "en-gb")
    assert american["words"][0]["phonemes"] != british["words"][0]["phonemes"]
    words = first_segment("银行")["words"]
    assert [syllable for word in words for syllable in word["pinyin"]] == ["yin2", "hang2"]
    assert speech(kokoro.http, "你好") == speech(kokoro.http, "你好", reference_id="oriole")
