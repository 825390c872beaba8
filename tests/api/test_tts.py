import base64
import io
import json
import wave
from functools import partial

import av
import httpx
import ormsgpack
import pytest

from sonorant.scheduling.caller import Caller
from sonorant.synthesis.request import SpeechRequest
from sonorant_client.schema import ServeReferenceAudio, ServeTTSRequest
from tests.support.fakes import fake_synthesizer, reference_wav, wait_until
from tests.support.serving import calling

MSGPACK = {"Content-Type": "application/msgpack"}
TEXT = "One small step for a server."


@pytest.fixture
def synthesizer(tmp_path):
    with fake_synthesizer(tmp_path, max_queue=2, max_text_length=20_000) as synthesizer:
        yield synthesizer


@pytest.fixture
def http(synthesizer):
    with calling(synthesizer) as client:
        yield client


def tts(http, headers=None, **fields):
    return http.post("/v1/tts", json={"text": TEXT, "seed": 1} | fields, headers=headers)


def test_a_whole_wav_has_true_sizes(http):
    reply = tts(http)
    assert reply.headers["Content-Type"] == "audio/wav"
    assert reply.headers["Content-Disposition"] == "attachment; filename=audio.wav"
    assert int(reply.headers["Content-Length"]) == len(reply.content)
    with wave.open(io.BytesIO(reply.content)) as file:
        assert (file.getframerate(), file.getnchannels()) == (44_100, 1)
        assert 44 + 2 * file.getnframes() == len(reply.content) > 44_100


def test_a_streamed_wav_is_the_whole_one_with_open_sizes(http):
    text = "This is a sentence. " * 6
    whole, streamed = (tts(http, text=text, streaming=flag).content for flag in (False, True))
    assert streamed.count(b"RIFF") == 1
    assert streamed[4:8] == streamed[40:44] == b"\xff" * 4
    assert streamed[44:] == whole[44:]


@pytest.mark.parametrize(
    ("fields", "headers", "streams"),
    [
        ({}, {}, False),
        ({"streaming": None}, {"model": "s2-pro"}, True),
        ({"streaming": False}, {"model": "s2-pro"}, False),
        ({"format": "flac"}, {"model": "s2-pro"}, False),
        ({"format": "flac", "streaming": True}, {}, True),
        ({"format": "mp3", "streaming": False}, {}, False),
        *(({"format": name}, {}, True) for name in ("mp3", "opus", "aac", "pcm")),
    ],
)
def test_what_streams(http, fields, headers, streams):
    reply = tts(http, headers, **fields)
    assert reply.status_code == 200
    assert reply.headers["Content-Type"].startswith("audio/")
    assert ("Content-Length" not in reply.headers) == streams


@pytest.mark.parametrize("format", ["wav", "mp3", "opus", "flac", "aac"])
def test_every_streamed_format_decodes_to_the_full_length(http, format):
    seconds = len(tts(http, format="pcm").content) / 2 / 44_100
    with av.open(io.BytesIO(tts(http, format=format, streaming=True).content)) as file:
        decoded = sum(frame.samples / frame.sample_rate for frame in file.decode(audio=0))
    assert decoded == pytest.approx(seconds, abs=0.1)


def test_audio_arrives_before_the_rest_is_made(http, synthesizer):
    synthesizer.engine.free_blocks = 3
    synthesizer.engine.gate.close()
    with http.stream("POST", "/v1/tts", json={"text": TEXT, "streaming": True}) as reply:
        chunks = reply.iter_bytes()
        assert len(next(chunks)) > 44
        assert synthesizer.engine.utterances[0].blocks <= 3
        synthesizer.engine.gate.open()
        assert b"".join(chunks)


def test_a_reference_speaks_the_same_however_it_is_sent(http):
    audio = reference_wav()
    plain = {"text": TEXT, "seed": 1, "references": [{"audio": audio, "text": "Hello."}]}
    typed = ServeTTSRequest(
        text=TEXT, seed=1, references=[ServeReferenceAudio(audio=audio, text="Hello.")]
    )
    bodies = (
        ormsgpack.packb(plain),
        ormsgpack.packb(typed, option=ormsgpack.OPT_SERIALIZE_PYDANTIC),
    )
    as_json = tts(http, references=[{"audio": base64.b64encode(audio).decode(), "text": "Hello."}])
    assert as_json.status_code == 200
    assert as_json.content != tts(http).content
    for body in bodies:
        assert http.post("/v1/tts", content=body, headers=MSGPACK).content == as_json.content


@pytest.mark.parametrize(
    ("media_type", "encode"),
    [
        ("application/x-msgpack", ormsgpack.packb),
        (None, ormsgpack.packb),
        (None, json.dumps),
        ("Application/JSON; charset=UTF-8", json.dumps),
        ("application/json", lambda body: json.dumps(body).encode("utf-8-sig")),
        ("application/x-www-form-urlencoded", json.dumps),
        ("application/x-www-form-urlencoded", lambda body: f"seed=1&text={body['text']}"),
    ],
)
def test_bodies_as_people_send_them(http, media_type, encode):
    text = "A café for two."
    headers = {"Content-Type": media_type} if media_type else {}
    reply = http.post("/v1/tts", content=encode({"text": text, "seed": 1}), headers=headers)
    assert reply.content == tts(http, text=text).content


def test_a_multipart_body(http):
    reply = http.post("/v1/tts", files={"text": (None, TEXT), "seed": (None, "1")})
    assert reply.content == tts(http).content


def test_nulls_extras_and_empty_references_change_nothing(http):
    nulls = dict.fromkeys(("references", "reference_id", "prosody", "sample_rate", "format"))
    assert tts(http, **nulls, top_p=0, features=["x"]).content == tts(http).content
    assert tts(http, references=[{"audio": "", "text": ""}]).content == tts(http).content


def test_options_reach_the_audio(http, synthesizer):
    def size(**fields):
        return len(tts(http, **{"format": "pcm"} | fields).content)

    assert size(sample_rate=22_050) == pytest.approx(size() / 2, rel=0.02)
    assert size(prosody={"speed": 2}) == pytest.approx(size() / 2, rel=0.15)
    assert size(format="mp3", mp3_bitrate=192) > 2 * size(format="mp3", mp3_bitrate=64)
    assert size(format="opus", opus_bitrate=64_000) > size(format="opus", opus_bitrate=16)
    for change in ({"prosody": {"volume": -6}}, {"reference_id": "ben"}, {"seed": 2}):
        assert tts(http, **change).content != tts(http).content
    tts(http, text="I have 12.", normalize=False)
    assert synthesizer.engine.spoken[-1] == "I have 12."
    tts(http, language="fr")
    assert synthesizer.engine.utterances[-1].segments[0].language == "fr"


@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"text": "  "}, 400, "nothing to say"),
        ({"text": "a" * 20_001}, 413, "20000"),
        ({"reference_id": "no-such-voice"}, 404, "no-such-voice"),
        ({"references": [{"audio": "anVuayBqdW5r", "text": "Hi."}]}, 400, "audio"),
    ],
)
def test_refusals_are_error_replies(http, streaming, fields, status, cause):
    reply = tts(http, streaming=streaming, **fields)
    assert reply.status_code == status
    assert cause in reply.json()["detail"]


def test_a_failure_before_the_first_audio_is_an_error_reply(http, synthesizer):
    synthesizer.engine.fail_on_block = 1
    reply = tts(http, streaming=True)
    assert reply.status_code == 500
    assert "told to fail" in reply.json()["detail"]


def test_a_failure_later_cuts_the_stream_and_the_next_request_works(http, synthesizer):
    synthesizer.engine.fail_on_block = 4
    with pytest.raises(httpx.RemoteProtocolError):
        tts(http, streaming=True)
    synthesizer.engine.fail_on_block = None
    assert tts(http).status_code == 200


def test_a_full_queue_refuses_at_once_and_health_still_answers(http, synthesizer):
    synthesizer.engine.gate.close()
    speak = partial(synthesizer.speak, SpeechRequest(), TEXT, caller=Caller(name="127.0.0.1"))
    with speak(), speak():
        reply = tts(http)
        assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
        assert http.get("/v1/health").status_code == 200


def test_a_hang_up_mid_stream_ends_the_work(http, synthesizer):
    with http.stream("POST", "/v1/tts", json={"text": "Go on. " * 2000, "format": "pcm"}) as reply:
        next(reply.iter_bytes())
    (utterance,) = synthesizer.engine.utterances
    wait_until(lambda: utterance.closed)
    assert utterance.blocks < 4000
