import io
from dataclasses import replace

import httpx
import ormsgpack
import pytest
import soundfile

from tests.support.fakes import FAKE_MODEL, HEARD, fake_synthesizer, reference_wav, wait_until
from tests.support.serving import serving

CLIP = reference_wav()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("references") / "voices"


@pytest.fixture(scope="module")
def synthesizer(folder):
    with fake_synthesizer(folder) as synthesizer:
        yield synthesizer


@pytest.fixture(autouse=True)
def no_voices(synthesizer):
    for voice in synthesizer.voices.stored():
        synthesizer.voices.delete(voice.id)


@pytest.fixture(scope="module")
def http(synthesizer):
    with serving(synthesizer) as url, httpx.Client(base_url=f"{url}/v1/references") as http:
        yield http


def add(http, voice_id, audio=CLIP, **fields):
    return http.post("/add", data={"id": voice_id, "text": "Hi.", **fields}, files={"audio": audio})


def delete(http, voice_id):
    return http.request("DELETE", "/delete", json={"reference_id": voice_id})


def rename(http, old, new):
    body = ormsgpack.packb({"old_reference_id": old, "new_reference_id": new})
    return http.post("/update", content=body, headers={"Content-Type": "application/msgpack"})


def state(http, voice_id):
    return http.get("/state", params={"reference_id": voice_id}).json()


def unpacked(response, status=200):
    assert response.status_code == status
    assert response.headers["Content-Type"] == "application/msgpack"
    reply = ormsgpack.unpackb(response.content)
    assert reply["success"] is (status == 200)
    return reply


@pytest.mark.parametrize("voice_id", ["my voice-1", "小明", "Ανδρέας 100% & co"])
def test_a_voice_is_added_spoken_renamed_and_deleted(http, folder, voice_id):
    def speak(name):
        body = {"text": "Hi.", "reference_id": name, "seed": 1}
        return http.post(http.base_url.join("/v1/tts"), json=body)

    assert unpacked(add(http, voice_id))["reference_id"] == voice_id
    assert [path.read_text() for path in (folder / voice_id).glob("*.lab")] == ["Hi."]
    assert unpacked(http.get("/list"))["reference_ids"] == [voice_id]
    assert state(http, voice_id)["state"] == "instant"
    before = speak(voice_id).raise_for_status().content

    renamed = unpacked(rename(http, voice_id, "other"))
    assert (renamed["old_reference_id"], renamed["new_reference_id"]) == (voice_id, "other")
    assert speak("other").content == before
    assert speak(voice_id).status_code == 404

    assert unpacked(delete(http, "other"))["reference_id"] == "other"
    assert unpacked(http.get("/list"))["reference_ids"] == []


@pytest.mark.parametrize(
    ("query", "accept", "kind"),
    [
        ("", "*/*", "msgpack"),
        ("", "application/json", "json"),
        ("", "application/json, application/msgpack", "msgpack"),
        ("?format=json", "application/msgpack", "json"),
        ("?format=msgpack", "application/json", "msgpack"),
    ],
)
def test_the_reply_is_msgpack_unless_json_is_asked_for(http, query, accept, kind):
    response = http.get(f"/list{query}", headers={"Accept": accept})
    assert response.headers["Content-Type"] == f"application/{kind}"
    reply = response.json() if kind == "json" else ormsgpack.unpackb(response.content)
    assert reply["reference_ids"] == []


def test_an_empty_transcript_is_filled_in(http, folder):
    unpacked(add(http, "me", text=""))
    assert [path.read_text() for path in (folder / "me").glob("*.lab")] == [HEARD]


def test_a_voice_takes_several_recordings_and_plays_them_back(http, folder):
    def send(*clips, **fields):
        return http.post("/add", data={"id": "me", **fields}, files=[("audio", c) for c in clips])

    assert unpacked(send(CLIP, append=True), 404)
    assert "2 recordings and 1 texts" in unpacked(send(CLIP, CLIP, text="Hi."), 400)["message"]
    assert unpacked(send(CLIP, CLIP, text=["Hi.", ""]))["transcripts"] == ["Hi.", HEARD]
    assert unpacked(send(CLIP, text="Later.", append=True))["transcripts"] == ["Later."]
    assert (folder / "me" / "sample-3.lab").read_text() == "Later."
    assert unpacked(send(*[CLIP] * 30, append=True), 413)
    reply = http.get("/audio", params={"reference_id": "me"})
    assert reply.headers["Content-Type"] == "audio/wav"
    assert soundfile.info(io.BytesIO(reply.content)).duration == pytest.approx(6, abs=0.01)
    assert http.get("/audio", params={"reference_id": "ada"}).status_code == 404


def test_refusals_name_their_cause_and_change_nothing(http, folder):
    add(http, "one"), add(http, "two")
    files = sorted(folder.parent.rglob("*"))
    for response, status, cause in [
        (add(http, "one"), 409, "already exists"),
        (add(http, "../out"), 400, "cannot be a voice id"),
        (add(http, ""), 400, "empty"),
        (add(http, "new", b""), 400, "empty"),
        (add(http, "new", b"twenty bytes of junk"), 400, "format"),
        (add(http, "new", reference_wav(seconds=0.1)), 400, "too short"),
        (delete(http, "nobody"), 404, "nobody"),
        (delete(http, ".."), 404, "no voice"),
        (delete(http, ""), 400, "empty"),
        (rename(http, "one", "one"), 400, "both"),
        (rename(http, "one", "two"), 409, "already exists"),
        (rename(http, "nobody", "new"), 404, "nobody"),
        (rename(http, "one", "../out"), 400, "cannot be a voice id"),
    ]:
        reply = unpacked(response, status)
        assert cause in reply["message"] == reply["detail"]
    assert sorted(folder.parent.rglob("*")) == files


def test_malformed_requests_get_the_usual_errors(http):
    no_file = http.post("/add", data={"id": "me", "audio": "me.wav"})
    assert (no_file.status_code, no_file.json()["detail"][:6]) == (422, "audio.")
    assert http.get("/state").status_code == 422
    assert http.post("/refine", json={"reference_id": "nobody"}).status_code == 404
    half_a_character = http.request("DELETE", "/delete", content=rb'{"reference_id": "\ud83d"}')
    assert half_a_character.status_code in (404, 422)


def test_refinement_reports_progress_while_the_voice_speaks(http, synthesizer):
    synthesizer.engine.hold_refinement = True
    unpacked(add(http, "me", refine="true"))
    wait_until(lambda: state(http, "me")["progress"] == 0.5)
    assert state(http, "me")["state"] == "refining"
    speech = http.post(http.base_url.join("/v1/tts"), json={"text": "Hi.", "reference_id": "me"})
    assert speech.status_code == 200
    synthesizer.engine.hold_refinement = False
    wait_until(lambda: state(http, "me")["state"] == "refined")


def test_a_failed_refinement_says_why_and_can_be_started_again(http, synthesizer):
    synthesizer.engine.refinement_error = RuntimeError("diverged")
    add(http, "me", reference_wav(150), refine="true")  # CLIP's refinement may be cached.
    assert wait_until(lambda: state(http, "me")["error"])
    assert state(http, "me")["state"] == "failed"
    synthesizer.engine.refinement_error = None
    assert http.post("/refine", json={"reference_id": "me"}).status_code == 202
    wait_until(lambda: state(http, "me")["state"] == "refined")


def test_a_model_that_cannot_refine_names_those_that_can(tmp_path):
    model = replace(FAKE_MODEL, capabilities=("speech",))
    with (
        fake_synthesizer(tmp_path, model=model) as synthesizer,
        serving(synthesizer) as url,
        httpx.Client(base_url=f"{url}/v1/references") as http,
    ):
        assert "kokoro" in unpacked(add(http, "me", refine="true"), 400)["message"]
        assert synthesizer.voices.stored() == []
