"""The small checkpoint folder, served over a real socket."""

import numpy as np
import ormsgpack
import pytest
from websockets.sync.client import connect

import sonorant_client as sc
from tests.support.fakes import DEADLINE, reference_wav
from tests.support.serving import serving_checkpoint

TEXT = "Hello, friend."
VOICE = sc.ServeReferenceAudio(audio=reference_wav(seconds=1.2), text="This is me.")
REQUEST = {"format": "pcm", "sample_rate": 24_000, "seed": 1, "references": [VOICE]}


@pytest.fixture(scope="module")
def url(cosyvoice_folder, tmp_path_factory):
    with serving_checkpoint(cosyvoice_folder, tmp_path_factory.mktemp("voices")) as (_, url):
        yield url


@pytest.fixture(scope="module")
def client(url):
    with sc.Client(url) as client:
        yield client


def test_speech_is_the_same_whole_and_streamed(client):
    whole = client.tts(TEXT, **REQUEST)
    assert np.frombuffer(whole, "<i2").std() > 500
    assert len(whole) % (2 * 960) == 0
    assert b"".join(client.stream(TEXT, **REQUEST)) == whole


def test_live_text_takes_bistream_however_it_is_divided(client):
    live = b"".join(client.live([TEXT], **REQUEST))
    assert np.frombuffer(live, "<i2").std() > 500
    assert live != client.tts(TEXT, **REQUEST)
    assert b"".join(client.live(iter(TEXT), **REQUEST)) == live


def test_a_flush_speaks_all_that_was_sent(url, client):
    request = REQUEST | {"references": []}
    expected, heard = b"".join(client.live(["Hello there"], **request)), b""
    with connect(url.replace("http", "ws") + "/v1/tts/live", proxy=None) as socket:
        socket.send(ormsgpack.packb({"event": "start", "request": {"text": ""} | request}))
        socket.send(ormsgpack.packb({"event": "text", "text": "Hello there"}))
        socket.send(ormsgpack.packb({"event": "flush"}))
        # Until `stop`, the socket and the limiter keep back a little PCM.
        while len(heard) < len(expected) - 2100:
            heard += ormsgpack.unpackb(socket.recv(DEADLINE)).get("audio", b"")
    assert heard and expected.startswith(heard)


def test_each_mode_and_setting_changes_the_speech(client):
    changes = [{}, {"references": []}, {"language": "ja"}, {"instructions": "Softly"}, {"top_k": 2}]
    assert len({client.tts("Hello.", **REQUEST | change) for change in changes}) == len(changes)


@pytest.mark.parametrize("normalize", [True, False])
def test_punctuation_alone_is_a_short_silence(client, normalize):
    assert client.tts("... ?! 。", normalize=normalize, **REQUEST) == bytes(2 * 4800)


def test_limits_get_4xx(client):
    long = sc.ServeReferenceAudio(audio=reference_wav(seconds=31), text="Long.")
    with pytest.raises(sc.InvalidRequest, match="30 s at most"):
        client.tts(TEXT, references=[long])
    with pytest.raises(sc.InvalidRequest, match="instructions"):
        client.tts(TEXT, instructions="1" * 501)
