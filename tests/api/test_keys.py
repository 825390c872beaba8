"""The keys file: names, roles, and edits while the server runs."""

import logging

import pytest

from sonorant.api.app import ROUTES
from sonorant.errors import InvalidInput
from tests.production.scraping import measured
from tests.support import live
from tests.support.fakes import reference_wav, wait_until
from tests.support.serving import calling, make_server

KEYS = "# The team\nkiosk  speak  SECRET-1\n\nops\tadmin SECRET-2  # on call\n"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "keys").write_text(KEYS)
    return tmp_path / "keys"


@pytest.fixture
def http(synthesizer, file):
    with calling(synthesizer, keys=file, api_key="SECRET-3") as http:
        yield http


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def say(http, key):
    return http.post("/v1/tts", json={"text": "Hi."}, headers=bearer(key)).status_code


def test_only_an_admin_changes_voices(http):
    form = {"data": {"id": "anna", "text": "Hi."}, "files": {"audio": reference_wav()}}
    refused = http.post("/v1/references/add", **form, headers=bearer("SECRET-1"))
    assert (refused.status_code, "only admin" in refused.text) == (403, True)
    assert http.post("/v1/references/add", **form, headers=bearer("SECRET-2")).is_success
    assert http.get("/model/anna", headers=bearer("SECRET-1")).is_success
    assert http.delete("/model/anna", headers=bearer("SECRET-3")).is_success
    assert [say(http, key) for key in ("SECRET-1", "SECRET-2", "kiosk")] == [200, 200, 401]


def test_every_route_that_changes_voices_refuses_the_role_speak(http):
    prefixes = "/v1/references", "/model", "/v1/audio/voices"
    changing = [r for r in ROUTES if r.path.startswith(prefixes) and r.method != "GET"]
    replies = [http.request(r.method, r.path, headers=bearer("SECRET-1")) for r in changing]
    assert [reply.status_code for reply in replies] == [403] * 8


def test_an_edit_counts_at_once_and_a_broken_one_changes_nothing(http, file, caplog):
    file.write_text("guest speak SECRET-4\n")
    assert [say(http, "SECRET-1"), say(http, "SECRET-4")] == [401, 200]
    for break_it in (lambda: file.write_text("guest root SECRET-5\n"), file.unlink):
        break_it()
        assert [say(http, "SECRET-4"), say(http, "SECRET-5")] == [200, 401]
    assert "line 1" in caplog.text and "SECRET" not in caplog.text


def test_an_emptied_file_lets_nobody_in(synthesizer, file):
    with calling(synthesizer, keys=file) as http:
        file.write_text("")
        assert say(http, "SECRET-1") == http.get("/model").status_code == 401


def test_a_withdrawn_key_ends_its_open_socket(http, file):
    with live.connect(str(http.base_url), additional_headers=bearer("SECRET-1")) as socket:
        file.write_text("ops admin SECRET-2\n")
        live.send(socket, live.start(text="Hi."), live.STOP)
        assert live.until_finish(socket)[1]["statusCode"] == 401


def test_the_log_and_the_metrics_name_a_key_and_never_show_it(http, caplog):
    caplog.set_level(logging.INFO, "sonorant")
    say(http, "SECRET-1")
    wait_until(lambda: "key=kiosk" in caplog.text)
    http.headers.update(bearer("SECRET-3"))
    assert measured(http, "key_requests_total", key="kiosk", status="200") == 1
    assert "SECRET" not in http.get("/metrics").text + repr([vars(r) for r in caplog.records])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(synthesizer, file, encoding):
    file.write_text(KEYS, encoding, newline="\r\n")
    with calling(synthesizer, keys=file) as http:
        assert say(http, "SECRET-1") == 200


@pytest.mark.parametrize("text", ["SECRET", "a speak", "a speak SECRET\nb admin SECRET"])
def test_a_broken_file_stops_the_start(synthesizer, file, text):
    file.write_text(text)
    with pytest.raises(InvalidInput, match=r"keys, line \d") as refusal:
        make_server(synthesizer, keys=file)
    assert "SECRET" not in str(refusal.value)
