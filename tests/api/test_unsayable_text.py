"""Text that the model cannot say, through a real socket, whole and live."""

import httpx
import pytest

from tests.api.test_live import FINISHED, FLUSH, STOP, connect, send, start, text, until_finish
from tests.support.fakes import SECONDS_PER_WORD

RATE = 24_000


def post(url, body):
    fields = {"text": body, "format": "pcm", "sample_rate": RATE, "seed": 1}
    return httpx.post(f"{url}/v1/tts", json=fields, trust_env=False)


def live(url, *messages):
    with connect(url) as socket:
        send(socket, start(sample_rate=RATE), *messages, STOP)
        audio, finish = until_finish(socket)
    return b"".join(audio), finish


@pytest.mark.parametrize("body", ["😊", "...", "---", r"¯\_(ツ)_/¯"])
def test_nothing_to_say_is_a_short_silence(url, body):
    silence = bytes(2 * RATE // 5)
    assert post(url, body).content == silence
    assert live(url, text(body), FLUSH) == (silence, FINISHED)


def test_a_long_text_of_punctuation_is_a_short_silence(url):
    assert post(url, "?! " * 6000).content == bytes(2 * RATE // 5)


def test_a_stray_word_is_spoken_with_the_rest(url):
    first, second = "Here it is. ", "The word λόγος means reason."
    whole = post(url, first + second).content
    assert len(whole) == 2 * round(8 * SECONDS_PER_WORD * RATE)
    assert live(url, text(first), text(second)) == (whole, FINISHED)


def test_a_foreign_text_is_refused_with_the_models_that_have_it(url):
    german = "Das Licht im Wohnzimmer ist eingeschaltet."
    reply = post(url, german)
    assert reply.status_code == 400
    assert all(part in reply.text for part in ("German", german, "higgs-audio-v2"))
    audio, finish = live(url, text(german), FLUSH)
    assert (audio, finish["reason"]) == (b"", "error")
