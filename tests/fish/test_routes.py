"""Small checkpoint folders, served over a real socket."""

import io
from contextlib import contextmanager

import numpy as np
import pytest
import soundfile

import sonorant_client as sc
from sonorant.synthesis.request import SpeechRequest
from tests.support.fakes import reference_wav, wait_until
from tests.support.fish.small_checkpoint import VARIANTS, save_small_checkpoint
from tests.support.fish.small_codec import RECORDED, seeded_clip, seeded_codes
from tests.support.serving import serving_checkpoint

TEXT = "Hello there, my friend."
VOICE = sc.ServeReferenceAudio(audio=reference_wav(seconds=1.5), text="This is how I sound.")
SPEECH = sc.ServeVQPart(codes=seeded_codes(6).tolist())
QUESTION = [
    sc.ServeMessage(role="system", parts=[sc.ServeTextPart(text="Be brief."), SPEECH]),
    sc.ServeMessage(role="user", parts=[sc.ServeTextPart(text="What is the time?")]),
]
EXPECTED = dict(np.load(RECORDED))

on_agent = pytest.mark.parametrize("served", ["agent"], indirect=True)
on_latest = pytest.mark.parametrize("served", ["1.5"], indirect=True)


@contextmanager
def serving_folder(folder, **settings):
    with (
        serving_checkpoint(folder, folder / "voices", **settings) as (synthesizer, url),
        sc.Client(url) as client,
    ):
        yield synthesizer, client


@pytest.fixture(scope="module", params=VARIANTS)
def served(request, tmp_path_factory):
    folder = save_small_checkpoint(tmp_path_factory.mktemp("fish"), request.param)
    with serving_folder(folder, precision="fp32") as both:
        yield both


@pytest.fixture
def client(served):
    return served[1]


def test_speech_is_the_same_whole_streamed_and_live(client):
    fields = {"format": "pcm", "seed": 1, "references": [VOICE]}
    whole = client.tts(TEXT, **fields)
    assert np.frombuffer(whole, "<i2").std() > 500
    assert len(whole) % (2 * 2048) == 0
    assert b"".join(client.stream(TEXT, **fields)) == whole
    assert b"".join(client.live([TEXT[:4], TEXT[4:]], **fields)) == whole


@on_latest
def test_the_voice_the_seed_and_the_sampling_each_change_the_speech(client):
    changes = [{}, {"seed": 2}, {"references": [VOICE]}, {"temperature": 0.1}, {"top_p": 1.0}]
    changes += [{"top_k": 2}]
    assert len({client.tts(TEXT, **{"seed": 1} | change) for change in changes}) == len(changes)


def test_speech_cut_by_max_new_tokens_is_an_error(client):
    with pytest.raises(sc.InvalidRequest, match="used up max_new_tokens"):
        client.tts(TEXT, seed=1, max_new_tokens=1)


@on_latest
def test_chunk_length_is_the_longest_segment(client):
    def longest(chunk_length):
        request = sc.ServeTTSRequest(text="and on we go " * 40, chunk_length=chunk_length)
        segments = client.reading(request).segments
        return max(len(" ".join(word.spoken for word in each.words)) for each in segments)

    assert longest(50) <= 50 < longest(None) <= 200 < longest(300) <= 300


@on_latest
def test_usage_counts_the_prompt_and_the_frames(served):
    speech = served[0].speak(SpeechRequest(seed=1, format="pcm"), TEXT)
    assert len(speech.whole()) == 2 * 2048 * speech.usage.output_tokens
    assert speech.usage.input_tokens > len(TEXT)


@on_latest
def test_the_codec_routes_give_the_references_values(client):
    file = io.BytesIO()
    soundfile.write(file, seeded_clip(44_100), 44_100, "FLOAT", format="WAV")
    assert client.encode_audio(file.getvalue()) == EXPECTED["codes_44100"][:, :21].tolist()
    samples = np.frombuffer(client.decode_codes(seeded_codes(20).tolist()), "<f2")
    np.testing.assert_allclose(samples[::7], EXPECTED["every_seventh_sample"], atol=3e-4)


@on_latest
def test_what_the_codec_cannot_take_gets_400(client):
    with pytest.raises(sc.InvalidRequest, match="one is 1000"):
        client.decode_codes([[1000]] * 8)
    with pytest.raises(sc.InvalidRequest, match="shorter than one frame"):
        client.encode_audio(reference_wav(seconds=0.02))
    assert client.decode_codes([[]] * 8) == b""


def test_only_the_agent_chats(served):
    synthesizer, client = served
    request = sc.ServeChatRequest(messages=QUESTION, max_new_tokens=2)
    if synthesizer.models[0].name == "fish-agent":
        assert client.chat(request).messages[0].role == "assistant"
    else:
        with pytest.raises(sc.InvalidRequest, match="these models can: fish-agent"):
            client.chat(request)


def text_and_codes(parts):
    text = "".join(part.text for part in parts if part.type == "text")
    codes = [part.codes for part in parts if part.type == "vq"]
    return text, np.concatenate(codes, axis=1).tolist()


@on_agent
def test_a_chat_is_the_same_whole_and_streamed(client):
    request = sc.ServeChatRequest(messages=QUESTION, num_samples=2, seed=3, max_new_tokens=40)
    whole = [text_and_codes(message.parts) for message in client.chat(request).messages]
    events = [event for event in client.stream_chat(request) if event.delta and event.delta.part]
    for sample, (text, codes) in enumerate(whole):
        parts = [event.delta.part for event in events if event.sample_id == sample]
        assert text_and_codes(parts) == (text, codes)
        assert len(client.decode_codes(codes)) == 2 * 2048 * len(codes[0])
    assert whole[0] != whole[1]
    assert any(text for text, _ in whole)


@on_agent
@pytest.mark.parametrize(
    ("part", "cause"), [({"codes": [[1]] * 7}, "8 codebooks"), ({"text": "x" * 3000}, "no room")]
)
def test_a_conversation_that_the_model_cannot_read_gets_4xx(client, part, cause):
    request = sc.ServeChatRequest(messages=[{"role": "user", "parts": [part]}], num_samples=2)
    with pytest.raises(sc.InvalidRequest, match=cause):
        next(client.stream_chat(request))


@on_agent
def test_batched_samples_each_end_and_free_their_place(served):
    synthesizer, client = served
    request = sc.ServeChatRequest(messages=QUESTION, num_samples=4, max_new_tokens=30)
    ends = [event.sample_id for event in client.stream_chat(request) if event.finish_reason]
    assert sorted(ends) == [0, 1, 2, 3]
    wait_until(lambda: synthesizer.queue.depth == 0)
