import os
import shutil
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from sonorant.errors import InvalidInput, StorageError, Unavailable, UnknownVoice, VoiceExists
from sonorant.voices import disk
from sonorant.voices.store import Details, Recording, VoiceStore
from tests.voices.folders import FIRST, REFINED, SECOND, STYLE, drop_in, ids, sound, tree


@pytest.fixture
def store(tmp_path):
    return VoiceStore(tmp_path / "voices")


def test_a_voice_is_stored_in_the_layout_of_fish(store):
    voice = store.add("ann", [FIRST, SECOND])
    assert tree(store.folder / "ann") == {
        "sample-1.wav": FIRST.audio,
        "sample-1.lab": FIRST.text.encode(),
        "sample-2.flac": SECOND.audio,
        "sample-2.lab": SECOND.text.encode(),
    }
    assert store.list() == [voice] == [VoiceStore(store.folder).get("ann")]
    assert store.recordings(voice) == [FIRST, SECOND]


def test_many_recordings_keep_their_order(store):
    recordings = [Recording(FIRST.audio, f"Clip {number}") for number in range(12)]
    assert store.recordings(store.add("ann", recordings)) == recordings


def test_other_formats_are_stored_as_flac(store):
    store.add("ann", [Recording(sound(format="OGG"))])
    info = soundfile.info(store.folder / "ann/sample-1.flac")
    assert (info.format, info.samplerate) == ("FLAC", 16_000)
    assert info.duration == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize(
    ("recordings", "details"),
    [
        ([], Details()),
        ([FIRST, Recording(b"twenty bytes of junk")], Details()),
        ([Recording(FIRST.audio, "\ud800")], Details()),
        ([FIRST], Details(title="\ud800")),
        ([FIRST], Details(visibility="secret")),
    ],
)
def test_bad_input_writes_nothing(store, recordings, details):
    with pytest.raises(InvalidInput):
        store.add("ann", recordings, details)
    assert not store.folder.exists()


@pytest.mark.parametrize("voice_id", ["bob", "", ".", "..", "../outside", "a\0b", "x" * 5000])
def test_an_unknown_id_finds_and_writes_nothing(store, tmp_path, voice_id):
    drop_in(tmp_path, {"outside/a.wav": FIRST.audio, "a.wav": FIRST.audio})
    before = tree(tmp_path)
    for act in (store.get, store.delete, store.request_refinement, lambda x: store.rename(x, "b")):
        with pytest.raises(UnknownVoice) as caught:
            act(voice_id)
        assert len(str(caught.value)) < 300
    assert store.list() == []
    assert tree(tmp_path) == before


def test_rename_keeps_everything_and_delete_leaves_nothing(store):
    store.save_outcome(store.add("ann", [FIRST], Details(title="Ann")), "kokoro", REFINED)
    before = store.get("ann")
    store.rename("ann", "Ann")
    after = store.get("Ann")
    assert ids(store) == ["Ann"]
    assert (after.fingerprint, after.details) == (before.fingerprint, before.details)
    with pytest.raises(UnknownVoice):
        store.recordings(before)
    store.delete("Ann")
    assert tree(store.folder) == {}


def test_conflicts_change_nothing(store):
    store.add("ann", [FIRST])
    store.add("bob", [SECOND])
    drop_in(store.folder, {"notes/plan.txt": b"keep", "README": b"keep"})
    before = tree(store.folder)
    for taken in ("ann", "ANN", "notes", "README"):
        with pytest.raises(VoiceExists):
            store.add(taken, [SECOND])
        with pytest.raises(VoiceExists):
            store.rename("bob", taken)
    with pytest.raises(InvalidInput, match="both"):
        store.rename("bob", "bob")
    for other in ("notes", "README"):
        with pytest.raises(UnknownVoice):
            store.delete(other)
    assert tree(store.folder) == before
    assert ids(store) == ["ann", "bob"]


def test_an_empty_folder_is_no_voice_and_no_conflict(store):
    for name in ("ann", "bob"):
        (store.folder / name).mkdir(parents=True)
    assert store.list() == []
    store.add("ann", [FIRST])
    store.rename("ann", "bob")
    assert ids(store) == ["bob"]


@pytest.mark.parametrize(
    "voice_id",
    ["小明", "مريم", "नमस्ते", "a b.c", "🎤", "声" * 85, "console", "علی\u200cرضا", "क्\u200dष",
     "👩\u200d🚀", "❤\ufe0f\u200d🔥", "葛\U000e0100"],
)  # fmt: skip
def test_ids_in_any_script(store, voice_id):
    store.add(voice_id, [FIRST])
    assert ids(store) == [store.get(voice_id).id] == [voice_id]


@pytest.mark.parametrize(
    "voice_id",
    ["", "..", "../a", "a/b", "a\\b", "C:a", ".sonorant-lock", "a.", " a", "a\nb", "\ud800",
     "声" * 86, "NUL", "com1.txt"],
)  # fmt: skip
def test_ids_that_some_disk_cannot_hold_are_refused(store, voice_id):
    with pytest.raises(InvalidInput, match="cannot be a voice id"):
        store.add(voice_id, [FIRST])


@pytest.mark.parametrize(
    "voice_id",
    ["\u200b", "a\u202eb", "\u2066a", "\ufeffa", "a\u00adb", "wr\u200den", "wren\ufe0f", "\u3164",
     "\u2800", "مريم\u200c", "a\U000e0041"],
)  # fmt: skip
def test_an_invisible_character_is_refused_in_a_new_id_and_an_old_one_still_opens(store, voice_id):
    store.add("ann", [FIRST])
    for take in (lambda: store.add(voice_id, [FIRST]), lambda: store.rename("ann", voice_id)):
        with pytest.raises(InvalidInput, match=r"the invisible character U\+"):
            take()
    drop_in(store.folder / voice_id, {"a.wav": FIRST.audio})
    assert store.update(voice_id, Details("Old")).id == store.get(voice_id).id == voice_id
    store.rename(voice_id, "bob")
    assert ids(store) == ["ann", "bob"]


def test_finding_a_voice_does_not_list_the_others(store, monkeypatch):
    store.add("ann", [FIRST])
    store.add("小明", [FIRST])
    monkeypatch.setattr(os, "listdir", lambda folder: pytest.fail("the folder was listed"))
    assert [store.get(voice_id).id for voice_id in ("ann", "小明")] == ["ann", "小明"]
    with pytest.raises(UnknownVoice):
        store.get("wren")


def test_an_id_keeps_its_case_on_a_disk_that_ignores_it(store, monkeypatch):
    store.add("ann", [FIRST])
    for spelling in ("Ann", "aNN", "ANN"):  # Each opens the folder, and none is listed.
        (store.folder / spelling).symlink_to("ann")
    monkeypatch.setattr(os, "listdir", lambda folder: ["ann"])
    assert store.get("ann").id == "ann"
    with pytest.raises(UnknownVoice):
        store.get("Ann")


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.text(st.characters() | st.sampled_from("./\\ e\u0301"), max_size=6))
def test_any_id_is_refused_or_names_one_folder_inside(tmp_path_factory, voice_id):
    parent = tmp_path_factory.mktemp("ids")
    store = VoiceStore(parent / "voices")
    try:
        voice = store.add(voice_id, [FIRST])
    except InvalidInput:
        assert tree(parent) == {}
    else:
        assert store.list() == [store.get(voice_id)]
        assert [path.parent for path in parent.rglob("*.wav")] == [store.folder / voice.id]


def test_composed_and_decomposed_ids_are_one(store):
    decomposed = unicodedata.normalize("NFD", "Zoé")
    drop_in(store.folder / decomposed, {"a.wav": FIRST.audio})
    assert store.get("Zoé").id == store.get(decomposed).id == "Zoé"
    with pytest.raises(VoiceExists):
        store.add("Zoé", [FIRST])


def test_a_folder_dropped_in_by_hand(store):
    assert store.list() == []
    files = {
        "CLIP.WAV": FIRST.audio,
        "clip.LAB": "The first\r\nclip.\r\n\r\n".encode("utf-16"),
        "._CLIP.WAV": b"resource fork",
        "notes.txt": b"not a recording",
        "take.2.flac": SECOND.audio,
        "take.2.lab": "第二\n段。\n".encode("utf-8-sig"),
        "unlabelled/take.ogg": sound(format="OGG"),
    }
    drop_in(store.folder / "ann", files)
    unlabelled = Recording(files["unlabelled/take.ogg"], "")
    assert store.recordings(store.get("ann")) == [FIRST, SECOND, unlabelled]
    assert os.listdir(store.folder) == ["ann"]  # noqa: PTH208


def test_deleting_a_linked_voice_keeps_its_target(store, tmp_path):
    target = drop_in(tmp_path / "elsewhere", {"a.wav": FIRST.audio})
    store.folder.mkdir()
    (store.folder / "ann").symlink_to(target)
    assert store.update("ann", Details(title="Ann")).details.title == "Ann"
    store.delete("ann")
    assert tree(store.folder) == {}
    assert set(tree(target)) == {"a.wav", "voice.json"}


def test_a_damaged_voice_is_named_and_spoils_no_other(store):
    store.add("ann", [FIRST])
    drop_in(store.folder, {"bob/a.wav": FIRST.audio, "bob/a.lab": bytes(range(256))})
    (store.folder / "cy").mkdir()
    (store.folder / "cy/gone.wav").symlink_to("nowhere")
    ann, bob, cy = store.list()
    assert ann.problem is None
    assert "a.lab" in bob.problem
    assert "gone.wav" in cy.problem
    with pytest.raises(StorageError, match=r"'bob'.*a\.lab"):
        store.get("bob")


def test_a_folder_name_that_is_not_unicode_is_reported_in_unicode(store):
    drop_in(store.folder / os.fsdecode("小明".encode("gbk")), {"a.wav": FIRST.audio})
    [voice] = store.list()
    assert b"UTF-8" in f"{voice.id}{voice.problem}".encode()


@pytest.mark.parametrize(
    "change", [{"sample-1.wav": sound(201)}, {"sample-1.lab": b"The FIRST clip."}, {"b.mp3": b"x"}]
)
def test_a_change_by_hand_changes_the_fingerprint_and_drops_styles(store, change):
    plain = store.add("ann", [FIRST])
    assert store.save_outcome(plain, "kokoro", REFINED)
    refined = store.get("ann")
    drop_in(store.folder / "ann", change)
    for name in change:  # As if the edit came a tick of the disk's clock later.
        os.utime(store.folder / "ann" / name, (1e9, 1e9))
    changed = store.get("ann")
    assert len({plain.fingerprint, refined.fingerprint, changed.fingerprint}) == 3
    assert changed.styles == {}
    assert not store.save_outcome(refined, "kokoro", REFINED)
    assert store.get("ann").styles == {}


def test_refinement_survives_new_details_and_a_copy(store, tmp_path):
    assert not store.add("ann", [FIRST, SECOND]).wants_refinement
    store.request_refinement("ann")
    [voice] = VoiceStore(store.folder).list()
    assert voice.wants_refinement
    details = Details("Ann", "Calm.\nLow.", ("warm", "温暖"), "public")
    assert store.update("ann", details).fingerprint == voice.fingerprint
    assert store.save_outcome(voice, "kokoro", REFINED)
    shutil.copytree(store.folder / "ann", tmp_path / "new/anna", copy_function=shutil.copyfile)
    (tmp_path / "new/anna/sample-1.lab").write_bytes(b"The first\r\nclip.\r\n")
    copy = VoiceStore(tmp_path / "new").get("anna")
    style = VoiceStore(tmp_path / "new").style(copy, "kokoro")
    assert (copy.details, copy.wants_refinement) == (details, False)
    np.testing.assert_array_equal(style["style"], STYLE["style"], strict=True)


def test_a_style_for_a_deleted_voice_does_not_bring_it_back(store):
    voice = store.add("ann", [FIRST])
    store.delete("ann")
    assert not store.save_outcome(voice, "kokoro", REFINED)
    assert tree(store.folder) == {}


def test_stores_that_share_a_folder_lose_no_write(store):
    def contribute(number):
        own = VoiceStore(store.folder)
        try:
            won = bool(own.add("ann", [Recording(FIRST.audio, str(number))]))
        except VoiceExists:
            won = False
        assert own.save_outcome(own.get("ann"), f"model-{number}", REFINED)
        return won

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(contribute, range(8))) == 1
    assert len(store.get("ann").styles) == 8


def test_a_held_lock_stops_writers_and_not_readers(store, monkeypatch):
    voice = store.add("ann", [FIRST])
    monkeypatch.setattr(disk, "LOCK_WAIT_SECONDS", 0.01)
    with disk.exclusive(store.folder), ThreadPoolExecutor(1) as pool:
        assert store.list() == [voice]
        with pytest.raises(Unavailable, match="locked"):
            pool.submit(store.delete, "ann").result()


def test_deleting_removes_only_the_files_that_are_the_voice(store):
    folder = store.folder / "work"
    (folder / "talks").mkdir(parents=True)
    (folder / "talks/a.wav").write_bytes(FIRST.audio)
    others = [folder / name for name in (".notes", "talks/slides.lab", "thesis.pdf")]
    for path in (folder / "talks/a.lab", *others):
        path.write_text("Words.")
    left = store.delete("work")
    assert sorted(path for path in folder.rglob("*") if path.is_file()) == others
    assert (left, store.list()) == (others, [])


def test_a_file_managers_litter_does_not_keep_a_deleted_voices_folder(store):
    store.add("ann", [FIRST])
    (store.folder / "ann/.DS_Store").touch()
    store.delete("ann")
    assert not (store.folder / "ann").exists()
