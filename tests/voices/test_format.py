import json

import numpy as np
import pytest

from sonorant.errors import InvalidInput, StorageError
from sonorant.voices.outcome import Outcome
from sonorant.voices.store import Details, VoiceStore
from tests.voices.folders import REFINED, STYLE, drop_in, ids, tree

# Every later release must open this voice as it stands. Do not edit it.
VERSION_1 = {
    "a.wav": b"RIFF stands in for audio",
    "a.lab": b"Good morning.\n",
    "voice.json": """{
      "version": 1,
      "title": "Zoé",
      "description": "Reads the news.",
      "tags": ["calm", "news"],
      "visibility": "unlist",
      "wants_refinement": true,
      "styles": {
        "kokoro": {
          "fitted_to": "db2c0540222a4e451890c9dfdc10737be9f8385253bc1af6ab23815e1a79299a",
          "arrays": {"style": [[0.5, -1], [0.25, 2e-3]]},
          "steps": 300
        }
      },
      "owner": {"consent": [2031, null]}
    }""".encode(),
}


@pytest.fixture
def store(tmp_path):
    drop_in(tmp_path / "zoe", VERSION_1)
    return VoiceStore(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_opens(store, encoding):
    drop_in(store.folder, {"zoe/voice.json": VERSION_1["voice.json"].decode().encode(encoding)})
    voice = store.get("zoe")
    assert voice.details == Details("Zoé", "Reads the news.", ("calm", "news"), "unlist")
    assert voice.wants_refinement
    expected = np.array([[0.5, -1], [0.25, 0.002]], np.float32)
    np.testing.assert_array_equal(store.style(voice, "kokoro")["style"], expected, strict=True)


def test_a_rewrite_keeps_unknown_keys(store):
    store.update("zoe", Details(title="Zoë"))
    changed = {"title": "Zoë", "description": "", "tags": [], "visibility": "private"}
    written = json.loads((store.folder / "zoe/voice.json").read_bytes())
    assert written == json.loads(VERSION_1["voice.json"]) | changed


def test_refining_again_leaves_a_version_1_file_and_its_style_for_older_releases(store):
    assert store.save_outcome(store.get("zoe"), "kokoro", REFINED)
    written = json.loads((store.folder / "zoe/voice.json").read_bytes())
    assert written == json.loads(VERSION_1["voice.json"]) | {"wants_refinement": False}
    np.testing.assert_array_equal(store.style(store.get("zoe"), "kokoro")["style"], STYLE["style"])


@pytest.mark.parametrize("earlier", [None, REFINED], ids=["in voice.json", "in its own file"])
def test_a_refinement_that_gives_no_style_keeps_the_earlier_one(store, earlier):
    if earlier:
        store.save_outcome(store.get("zoe"), "kokoro", earlier)
    before = store.get("zoe")
    style = store.style(before, "kokoro")
    store.save_outcome(before, "kokoro", Outcome(reason="no nearer"))
    after = store.get("zoe")
    assert (after.not_refined, after.fingerprint) == ({"kokoro": "no nearer"}, before.fingerprint)
    np.testing.assert_equal(store.style(after, "kokoro"), style)


def test_a_style_takes_two_bytes_a_number_and_comes_back_exactly(store):
    norms = np.random.default_rng(0).normal(size=(100, 1000)).astype(np.float16).astype(np.float32)
    style = {"norms": norms.T, "pace": np.array(1 / 3, np.float32), "large": np.float32([1e9])}
    store.save_outcome(store.get("zoe"), "kokoro", Outcome(style))
    assert (store.folder / "zoe/refined-kokoro.safetensors").stat().st_size < 201_000
    loaded = store.style(store.get("zoe"), "kokoro")
    assert loaded.keys() == style.keys()
    for name, values in style.items():
        np.testing.assert_array_equal(loaded[name], values, strict=True)


def test_a_damaged_style_is_named_and_refining_again_replaces_it(store):
    path = store.folder / "zoe/refined-other.safetensors"
    store.save_outcome(store.get("zoe"), "other", REFINED)
    whole = path.read_bytes()
    path.write_bytes(whole[:-4] + bytes(4))
    with pytest.raises(StorageError, match=f"'zoe'.*{path.name} is damaged"):
        store.style(store.get("zoe"), "other")
    path.write_bytes(whole[:-4])
    voice = store.get("zoe")
    assert (store.style(voice, "other"), "damaged" in voice.not_refined["other"]) == (None, True)
    store.save_outcome(voice, "other", REFINED)
    assert store.style(store.get("zoe"), "other")


def with_array(values):
    return '{"version": 1, "styles": {"k": {"fitted_to": "", "arrays": {"s": ' + values + "}}}}"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"version": 2, "title": {"en": "Zoe"}}', "version 2 .* upgrade"),
        ('{"title": "Zoe"}', '"version": 1'),
        ("[1]", '"version": 1'),
        ("", "not valid JSON"),
        ('{"version": 1,\n"title": "Zo', "line 2"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
        ('{"version": 1, "tags": "calm"}', "tags"),
        ('{"version": 1, "title": "\\ud800"}', "not valid JSON"),
        (with_array("[NaN]"), "finite numbers"),
        (with_array("[1e300]"), "finite numbers"),
        (with_array('["1"]'), "finite numbers"),
        (with_array("[[1], [1, 2]]"), "styles.k.arrays"),
    ],
)
def test_a_newer_or_broken_file_is_reported_and_never_overwritten(store, content, cause):
    voice = store.get("zoe")
    drop_in(store.folder, {"zoe/voice.json": content.encode(), "ann/a.wav": b"RIFF"})
    before = tree(store.folder)
    for act in (
        lambda: store.get("zoe"),
        lambda: store.update("zoe", Details()),
        lambda: store.request_refinement("zoe"),
        lambda: store.save_outcome(voice, "kokoro", REFINED),
    ):
        with pytest.raises(StorageError, match=f"'zoe'.*voice.json.*{cause}"):
            act()
    assert tree(store.folder) == before
    assert [voice.problem is None for voice in store.list()] == [True, False]
    store.delete("zoe")
    assert ids(store) == ["ann"]


def test_a_style_that_diverged_is_not_stored(store):
    before = tree(store.folder)
    with pytest.raises(InvalidInput, match="finite"):
        store.save_outcome(store.get("zoe"), "kokoro", Outcome({"style": np.float32([np.nan])}))
    assert tree(store.folder) == before
