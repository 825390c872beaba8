"""The small checkpoint folder, served over a real socket."""

import json
from base64 import b64decode

import httpx
import numpy as np
import pytest

import sonorant_client as sc
from tests.support.fakes import reference_wav
from tests.support.serving import serving_checkpoint

TEXT = "Hello there, my friend."
VOICES = [
    sc.ServeReferenceAudio(audio=reference_wav(pitch, 1.5), text="This is how I sound.")
    for pitch in (120, 220)
]


@pytest.fixture(scope="module")
def url(folder, tmp_path_factory):
    with serving_checkpoint(folder, tmp_path_factory.mktemp("voices")) as (_, url):
        yield url


@pytest.fixture(scope="module")
def client(url):
    with sc.Client(url) as client:
        yield client


def test_a_dialogue_is_the_same_whole_streamed_and_live(client):
    text = "[SPEAKER0] Hello. [SPEAKER1] 你好。"
    request = {"format": "pcm", "seed": 1, "references": VOICES, "instructions": "In a café."}
    whole = client.tts(text, **request)
    assert np.frombuffer(whole, "<i2").std() > 500
    assert b"".join(client.stream(text, **request)) == whole
    assert b"".join(client.live([text[:4], text[4:]], **request)) == whole


def test_each_field_changes_the_speech(client):
    changes = [{}, {"seed": 2}, {"references": VOICES[:1]}, {"instructions": "In a cave."}]
    changes += [{"temperature": 1.0}, {"top_p": 0.1}, {"top_k": 2}]
    assert len({client.tts(TEXT, **{"seed": 1} | change) for change in changes}) == len(changes)


def test_instructions_design_the_voice_only_if_none_is_named(client):
    def say(**fields):
        return client.tts(TEXT, seed=1, **fields)

    assert say() == say(reference_id="wren")
    assert say(instructions="An old man.") != say(instructions="An old man.", reference_id="wren")


def test_openai_events_end_with_the_usage(url):
    body = {"input": TEXT, "response_format": "pcm", "seed": 1, "stream_format": "sse"}
    reply = httpx.post(f"{url}/v1/audio/speech", json=body, trust_env=False, verify=False)
    *deltas, done = (json.loads(line[5:]) for line in reply.text.splitlines() if line)
    usage = done["usage"]
    assert 2 * 960 * usage["output_tokens"] == sum(len(b64decode(d["audio"])) for d in deltas)
    assert usage["input_tokens"] > len(TEXT)
    assert usage["total_tokens"] == usage["input_tokens"] + usage["output_tokens"]


def test_instructions_that_do_not_fit_are_refused(client):
    with pytest.raises(sc.InvalidRequest, match="the instructions take"):
        client.tts(TEXT, instructions="x" * 1100)
