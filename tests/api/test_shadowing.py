"""A stored voice takes the place of the model's own voice of that name, and never silently."""

import pytest

from sonorant.voices.store import Recording, VoiceStore
from tests.support.fakes import fake_synthesizer, reference_wav, wait_until
from tests.support.serving import calling


@pytest.fixture(scope="module")
def http(synthesizer):
    with calling(synthesizer) as http:
        http.headers["Accept"] = "application/json"
        yield http


def add(http, voice_id):
    form = {"data": {"id": voice_id, "text": "Hi."}, "files": {"audio": reference_wav()}}
    return http.post("/v1/references/add", **form).json()


def test_the_reply_and_the_log_say_that_a_voice_is_replaced(http, caplog):
    reply = add(http, "ada")
    (warning,) = reply["warnings"]
    assert reply["success"] and "'ada' now replaces the built-in voice" in warning
    assert warning in reply["message"] and warning in caplog.messages


def test_renaming_warns_too_and_another_name_does_not(http):
    assert "warnings" not in add(http, "mine")
    names = {"old_reference_id": "mine", "new_reference_id": "ben"}
    (warning,) = http.post("/v1/references/update", json=names).json()["warnings"]
    assert "'ben' now replaces" in warning


def test_a_voice_that_was_stored_without_the_model_is_logged_at_the_start(tmp_path, caplog):
    VoiceStore(tmp_path).add("ada", [Recording(reference_wav(), "Hi.")])
    with fake_synthesizer(tmp_path):
        wait_until(lambda: "'ada' now replaces the built-in voice" in caplog.text)
