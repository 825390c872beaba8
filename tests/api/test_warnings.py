"""What a reply leaves out or changes is reported on every route, and the clients show it."""

import warnings
from urllib.parse import unquote

import pytest

from sonorant_client import Client
from tests.audio.signals import soundfile_bytes, tone
from tests.support import live
from tests.support.fakes import fake_synthesizer, reference_wav
from tests.support.serving import calling

TEXT = "It was said before. The greeting שלום is short."


@pytest.fixture(scope="module")
def synthesizer(tmp_path_factory):
    with fake_synthesizer(tmp_path_factory.mktemp("voices"), fallback_voice="ben") as synthesizer:
        yield synthesizer


@pytest.fixture(scope="module")
def http(synthesizer):
    with calling(synthesizer) as http:
        yield http


@pytest.fixture(scope="module")
def client(url):
    with Client(url) as client:
        yield client


def warning(reply):
    return unquote(reply.raise_for_status().headers.get("X-Warning", ""))


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/v1/tts", {}),
        ("/v1/tts", {"streaming": True}),
        ("/v1/tts/stream/with-timestamp", {}),
        ("/v1/invoke", {}),
        ("/v1/reading", {}),
        ("/v1/audio/speech", {}),
        ("/v1/audio/speech", {"stream_format": "sse"}),
        ("/dev/captioned_speech", {}),
        ("/dev/captioned_speech", {"stream": False}),
    ],
)
def test_a_skipped_word_is_in_the_header(http, path, fields):
    assert "שלום" in warning(http.post(path, json={"text": TEXT, "input": TEXT, **fields}))
    assert warning(http.post(path, json={"text": "Fine.", "input": "Fine.", **fields})) == ""


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"instructions": "Whisper."}, "does not follow instructions"),
        ({"prosody": {"pitch": 2}}, "cannot change its pitch"),
        ({"reference_id": "nobody"}, "no voice 'nobody', so 'ben' speaks"),
        ({"reference_id": "ada", "references": [{"audio": "AAAA"}]}, "references are not used"),
    ],
)
def test_a_field_that_is_not_honoured_is_too(http, fields, cause):
    assert cause in warning(http.post("/v1/tts", json={"text": "Hi.", **fields}))


def test_the_header_stays_short_enough_for_a_proxy(http):
    text = " ".join(f"[voice:{'é' * 100}{n}]Hi." for n in range(20))
    assert 1000 < len(http.post("/v1/tts", json={"text": text}).headers["X-Warning"]) <= 2048


def test_live_text_gets_an_event_once(url):
    with live.connect(url) as socket:
        live.send(socket, live.start(text=f"{TEXT} "), live.FLUSH, live.text("More."), live.STOP)
        events = list(iter(lambda: live.receive(socket), live.FINISHED))
    (event,) = (event for event in events if event["event"] == "warning")
    assert "שלום" in event["message"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda client: client.tts(TEXT), "שלום"),
        (lambda client: list(client.live([TEXT])), "שלום"),
        (
            lambda client: client.add_voice("hum", soundfile_bytes(tone(3, 8000), 8000), "A."),
            "no speech",
        ),
    ],
)
def test_the_client_shows_them(client, call, cause):
    with pytest.warns(UserWarning, match=cause):
        call(client)


def test_deleting_says_which_files_are_left(client, synthesizer):
    with warnings.catch_warnings(action="error"):
        client.add_voice("anna", reference_wav(), "Hello.")
    (synthesizer.settings.voices / "anna/thesis.pdf").touch()
    with pytest.warns(UserWarning, match="thesis.pdf"):
        client.delete_voice("anna")
