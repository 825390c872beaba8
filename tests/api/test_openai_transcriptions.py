"""Transcription through the real `openai` package."""

import io

import numpy as np
import openai
import pytest
import soundfile
from openai.types.audio import TranscriptionVerbose

from tests.support.fakes import HEARD, reference_wav
from tests.support.serving import serving


@pytest.fixture(scope="module")
def client(synthesizer):
    with (
        serving(synthesizer, api_key="key") as url,
        openai.OpenAI(base_url=url + "/v1", api_key="key", max_retries=0) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def transcribe(client):
    request = {"model": "whisper-1", "file": ("clip.wav", reference_wav())}
    return lambda **fields: client.audio.transcriptions.create(**request | fields)


def test_json_is_the_default(transcribe):
    assert transcribe(prompt="Names: Ada.", temperature=0.2).to_dict() == {"text": HEARD}


def test_the_end_of_the_prompt_reaches_the_recogniser(transcribe, synthesizer):
    transcribe(prompt="So. " * 10_000 + "Names: Ada.")
    transcribe()
    prompted, plain = (spec.prompt for spec in synthesizer.recogniser.asked[-2:])
    assert (prompted.endswith("So. Names: Ada."), len(prompted), plain) == (True, 4096, None)


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("text", f"{HEARD}\n"),
        ("srt", f"1\n00:00:00,000 --> 00:00:02,000\n{HEARD}\n"),
        ("vtt", f"WEBVTT\n\n00:00:00.000 --> 00:00:02.000\n{HEARD}\n"),
    ],
)
def test_the_plain_formats(transcribe, format, expected):
    assert transcribe(response_format=format) == expected


@pytest.mark.parametrize("granularities", [openai.omit, ["segment"]])
def test_verbose_json_has_every_field_that_the_sdk_requires(transcribe, granularities):
    reply = transcribe(
        response_format="verbose_json", language="fr", timestamp_granularities=granularities
    )
    verbose = TranscriptionVerbose.model_validate(reply.to_dict())
    assert (verbose.text, verbose.language, verbose.duration) == (HEARD, "fr", 2)
    assert [(each.id, each.text, each.start, each.end) for each in verbose.segments] == [
        (0, HEARD, 0, 2)
    ]


@pytest.mark.parametrize(
    "fields",
    [
        {"timestamp_granularities": ["segment", "word"]},
        {"extra_body": {"timestamp_granularities": "word"}},
    ],
)
def test_words_are_timed_only_on_request(transcribe, fields):
    reply = transcribe(response_format="verbose_json", **fields)
    words = TranscriptionVerbose.model_validate(reply.to_dict()).words
    assert [word.word for word in words] == HEARD.split()
    assert (words[0].start, words[-1].end) == (0, 2)
    assert transcribe(response_format="verbose_json").words is None


def test_a_choice_of_languages_reaches_the_recogniser(transcribe, synthesizer):
    transcribe(languages=["fr", "es"])
    assert synthesizer.recogniser.asked[-1].language == "fr,es"


def test_a_translation(client, synthesizer):
    file = "clip.wav", reference_wav()
    assert client.audio.translations.create(model="whisper-1", file=file).text == HEARD
    assert synthesizer.recogniser.asked[-1].translate


def test_an_uploaded_voice_speaks_by_its_id(client, synthesizer):
    sample = "me.wav", reference_wav(pitch=190)
    voice = client.audio.voices.create(name="Me", audio_sample=sample, consent="cons_1")
    assert (voice.object, synthesizer.voices.get(voice.id).details.title) == ("audio.voice", "Me")
    ours, default = (
        client.audio.speech.create(model="tts-1", input="Hi.", voice=each).content
        for each in ({"id": voice.id}, "ada")
    )
    assert ours != default


def test_silence_is_empty_text(transcribe):
    silence = io.BytesIO()
    soundfile.write(silence, np.zeros(16_000), 16_000, format="WAV")
    reply = transcribe(file=("silence.wav", silence.getvalue()), response_format="verbose_json")
    verbose = TranscriptionVerbose.model_validate(reply.to_dict())
    assert (verbose.text, verbose.segments) == ("", [])


def test_a_stream_has_the_text_and_then_its_end(transcribe):
    delta, done = transcribe(stream=True)
    assert (delta.type, delta.delta) == ("transcript.text.delta", HEARD)
    assert (done.type, done.text) == ("transcript.text.done", HEARD)


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"timestamp_granularities": ["letter"]}, 422, "timestamp_granularities"),
        ({"timestamp_granularities": ["segment"], "response_format": "json"}, 400, "verbose_json"),
        ({"stream": True}, 400, "json or text"),
        ({"include": ["logprobs"]}, 400, "probabilities"),
        ({"response_format": "diarized_json"}, 422, "response_format"),
        ({"file": ("clip.wav", b"twenty bytes of junk")}, 400, "audio"),
    ],
)
def test_unsupported_options_are_refused_with_the_cause(transcribe, fields, status, cause):
    with pytest.raises(openai.APIStatusError, match=cause) as raised:
        transcribe(**{"response_format": "verbose_json"} | fields)
    assert raised.value.status_code == status
