"""Files that a user of the first release has on disk keep working.

That release's server wrote `released_files/voices`, from recordings that Kokoro spoke.
`released_files/lexicon.txt` has every form of entry that it read. Never regenerate them.
The tests that need the real model are in test_released.py.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from sonorant.engines.catalogue import find_model
from tests.support.fakes import fake_synthesizer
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
