import base64
import io

import fish_audio_sdk
import fishaudio
import httpx
import numpy as np
import ormsgpack
import pytest
import soundfile

from sonorant.audio.encode import open_encoder
from sonorant.engines.interface import Phrase, Result, Transcript
from sonorant.synthesis.tokens import MOST_CLIPS
from tests.support.fakes import HEARD, fake_synthesizer, reference_wav

CLIP = reference_wav(seconds=2)
SAMPLES = (np.frombuffer(CLIP[44:], "<i2") / 32768).astype("<f2").tobytes()


@pytest.fixture(scope="module")
def synthesizer(tmp_path_factory):
    with fake_synthesizer(
        tmp_path_factory.mktemp("voices"), max_transcription_seconds=10
    ) as synthesizer:
        yield synthesizer


@pytest.fixture(params=["fish_audio_sdk", "fishaudio"])
def transcribe(request, url):
    def new(audio, timestamps=True, **options):
        with fishaudio.FishAudio(api_key="any", base_url=url) as client:
            return client.asr.transcribe(
                audio=audio, include_timestamps=timestamps, model="transcribe-2-pro", **options
            )

    def old(audio, timestamps=None, **options):
        ignore = None if timestamps is None else not timestamps
        with fish_audio_sdk.Session("any", base_url=url) as session:
            return session.asr(
                fish_audio_sdk.ASRRequest(audio=audio, ignore_timestamps=ignore, **options)
            )

    return new if request.param == "fishaudio" else old


def post(url, **body):
    headers = {"Content-Type": "application/msgpack"}
    return httpx.post(f"{url}/v1/asr", content=ormsgpack.packb(body), headers=headers)


def test_the_sdk_transcribes(transcribe, synthesizer):
    heard = transcribe(CLIP, language="fr")
    assert (heard.text, heard.duration) == (HEARD, 2)
    assert [(part.text, part.start, part.end) for part in heard.segments] == [(HEARD, 0, 2)]
    assert synthesizer.recogniser.asked[-1].language == "fr"
    assert transcribe(CLIP, timestamps=False).segments == []


def test_silence_is_empty_text(transcribe):
    heard = transcribe(CLIP[:44] + bytes(len(CLIP) - 44))
    assert (heard.text, heard.duration, heard.segments) == ("", 2, [])


def test_the_sdk_shows_errors_as_messages(transcribe):
    errors = (fish_audio_sdk.HttpCodeErr, fishaudio.APIError)
    with pytest.raises(errors, match="not in a known format"):
        transcribe(b"junk")
    with pytest.raises(errors, match="limit of 10"):
        transcribe(reference_wav(seconds=11))


def test_a_file_may_come_as_a_form_or_in_json(url):
    form = httpx.post(f"{url}/v1/asr", files={"audio": CLIP}, data={"language": "de"}).json()
    assert (form["text"], form["language_code"]) == (HEARD, "de")
    body = {"audio": base64.b64encode(CLIP).decode(), "language": "de"}
    assert httpx.post(f"{url}/v1/asr", json=body).json() == form


def upload(url, path, audio, **fields):
    name = "audio" if path == "/v1/asr" else "file"
    fields["response_format"] = "verbose_json"
    return httpx.post(url + path, files={name: audio}, data=fields, verify=False)


UPLOADS = pytest.mark.parametrize("path", ["/v1/asr", "/v1/audio/transcriptions"])


@UPLOADS
@pytest.mark.parametrize(
    ("format", "rate"), [("pcm", 16_000), ("mulaw", None), ("alaw", None), ("mulaw", 16_000)]
)
def test_bare_samples_are_heard_as_their_file_is(url, synthesizer, path, format, rate):
    file = reference_wav(sample_rate=rate or 8_000)
    encoder = open_encoder(format, rate or 8_000, None)
    bare = encoder.push(soundfile.read(io.BytesIO(file), dtype="float32")[0]) + encoder.finish()
    fields = {"sample_rate": rate} if rate else {}
    assert upload(url, path, bare, audio_format=format, **fields).json()["duration"] == 2
    upload(url, path, file)
    from_bare, from_file = (spec.clip.samples for spec in synthesizer.recogniser.asked[-2:])
    assert np.abs(from_bare - from_file).max() < 0.02


@UPLOADS
@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "not in a known format"),
        ({"audio_format": "pcm"}, "sample_rate"),
        ({"audio_format": "pcm", "sample_rate": 10}, "rate"),
        ({"audio_format": "gsm"}, "audio_format"),
    ],
)
def test_bare_samples_must_say_what_they_are(url, path, fields, cause):
    response = upload(url, path, CLIP[44:], **fields)
    assert (response.is_client_error, cause in response.json()["detail"]) == (True, True)


@UPLOADS
def test_the_sides_of_a_call_are_heard_apart(url, synthesizer, monkeypatch, path):
    def hear_when_it_sounds(spec):
        start = float(np.flatnonzero(spec.clip.samples)[0] // 16_000)
        text = f"From {start:g}."
        yield [Result(Transcript(text, "en", (Phrase(text, start, start + 2),)))]

    monkeypatch.setattr(synthesizer.recogniser, "run", hear_when_it_sounds)
    call, file = np.zeros((64_000, 2), np.int16), io.BytesIO()
    call[32_000:, 0] = np.frombuffer(CLIP[44:], "<i2")
    call[:32_000, 1] = np.frombuffer(reference_wav(pitch=100)[44:], "<i2")
    soundfile.write(file, call, 16_000, format="WAV")
    heard = upload(url, path, file.getvalue()).json()
    assert (heard["text"], heard["duration"]) == ("From 0. From 2.", 4)


def test_a_batch_is_answered_in_msgpack(url, synthesizer):
    response = post(url, audios=[SAMPLES, bytes(16_000), b""], sample_rate=16_000, language="auto")
    assert ormsgpack.unpackb(response.content)["transcriptions"] == [
        {"text": HEARD, "duration": 2000, "huge_gap": False},
        {"text": "", "duration": 500, "huge_gap": False},
        {"text": "", "duration": 0, "huge_gap": False},
    ]
    heard = synthesizer.recogniser.asked[-1].clip.samples
    assert np.array_equal(heard, np.frombuffer(SAMPLES, "<f2"))


def test_a_long_pause_is_flagged(url, synthesizer, monkeypatch):
    def hear_a_pause(spec):
        yield [Result(Transcript("A. B.", "en", (Phrase("A.", 0, 1), Phrase("B.", 5.5, 6))))]

    monkeypatch.setattr(synthesizer.recogniser, "run", hear_a_pause)
    response = post(url, audios=[SAMPLES * 3], sample_rate=16_000)
    assert ormsgpack.unpackb(response.content)["transcriptions"][0]["huge_gap"] is True


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({}, 400, "either"),
        ({"audio": CLIP, "audios": [SAMPLES]}, 400, "either"),
        ({"audio": b""}, 400, "empty"),
        ({"audios": [SAMPLES, b"odd"]}, 400, "audios.1"),
        ({"audios": [CLIP]}, 400, "float16"),
        ({"audios": [np.full(8, np.nan, "<f2").tobytes()]}, 400, "float16"),
        ({"audios": [SAMPLES], "sample_rate": 0}, 422, "sample_rate"),
        ({"audios": [SAMPLES * 2], "sample_rate": 4000}, 413, "limit"),
        ({"audios": [b""] * (MOST_CLIPS + 1)}, 413, "limit"),
    ],
)
def test_bad_input_is_refused_with_its_cause(url, body, status, cause):
    response = post(url, **body)
    assert response.status_code == status
    assert cause in response.json()["detail"]
