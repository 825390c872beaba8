"""One long text gives the same speech, to the byte, whichever route it takes."""

import base64
import json

import httpx
import openai
import ormsgpack
import pytest
from websockets.sync.client import connect
from xinference_client import RESTfulClient

from sonorant.engines.interface import Sampling
from sonorant.synthesis.request import SpeechRequest
from tests.support.fakes import DEADLINE

PARAGRAPH = (
    "# Day {n}\n\nDr. Lee paid $3.50 at gate {n} on 2031-03-05, at 9:05 PM. Is it **ready**? "
    'No. Try No. 4, or see https://example.com/a. <break time="300ms"/> “Café,” she said; '
    "我有12本书。 And then a long clause runs on and on without a mark to stop it\n\n"
)
TEXT = "".join(PARAGRAPH.format(n=n) for n in range(1, 10))[:1995] + " End."
VOICE, SEED, RATE = "ben", 11, 24_000
FISH = {"seed": SEED, "format": "pcm", "sample_rate": RATE}
STEERING = {"instructions": "Warmly.", "top_k": -1, "ras_win_len": 5, "ras_win_max_num_repeat": 3}
TTS = FISH | STEERING | {"text": TEXT, "reference_id": VOICE}


def post(url, **body):
    return httpx.post(url, **body, timeout=DEADLINE, trust_env=False).raise_for_status()


def audio_in_events(text, field):
    events = [json.loads(line.removeprefix("data: ")) for line in text.splitlines() if line]
    return b"".join(base64.b64decode(event.get(field, "")) for event in events)


def tts_whole_in_json(url):
    return post(url + "/v1/tts", json=TTS | {"streaming": False}).content


def tts_streamed_in_msgpack(url):
    headers = {"Content-Type": "application/msgpack"}
    return post(url + "/v1/tts", content=ormsgpack.packb(TTS), headers=headers).content


def with_timestamps(url):
    reply = post(url + "/v1/tts/stream/with-timestamp", json=TTS)
    return audio_in_events(reply.text, "audio_base64")


def invoke(url):
    body = FISH | STEERING | {"text": TEXT, "speaker": VOICE}
    return post(url + "/v1/invoke", json=body).content


def openai_audio(url, stream_format="audio"):
    with openai.OpenAI(base_url=url + "/v1", api_key="unused", max_retries=0) as client:
        return client.audio.speech.create(
            model="tts-1",
            input=TEXT,
            voice=VOICE,
            response_format="pcm",
            stream_format=stream_format,
            extra_body=STEERING | {"seed": SEED},
        ).content


def openai_events(url):
    return audio_in_events(openai_audio(url, "sse").decode(), "audio")


def xinference(url):
    model = RESTfulClient(url).get_model("fake")
    return model.speech(TEXT, VOICE, "pcm", seed=SEED, instruct_text="Warmly.")


def live(url, piece=2000):
    pieces = [{"event": "text", "text": TEXT[n : n + piece]} for n in range(0, len(TEXT), piece)]
    start, audio = {"event": "start", "request": TTS | {"text": ""}}, []
    with connect(url.replace("http", "ws") + "/v1/tts/live", proxy=None, max_queue=None) as socket:
        for message in (start, *pieces, {"event": "stop"}):
            socket.send(ormsgpack.packb(message))
        while (event := ormsgpack.unpackb(socket.recv(DEADLINE)))["event"] != "finish":
            audio.append(event.get("audio", b""))
    assert event == {"event": "finish", "reason": "stop"}
    return b"".join(audio)


def live_in_small_pieces(url):
    return live(url, piece=7)


@pytest.fixture(scope="module")
def expected(synthesizer):
    audio = synthesizer.speak(SpeechRequest(VOICE, **FISH), TEXT).whole()
    utterance = synthesizer.engine.utterances[-1]
    assert len(TEXT) == 2000
    assert utterance.text.endswith("End.")
    return utterance.segments, audio


@pytest.mark.parametrize(
    "route",
    [
        tts_whole_in_json,
        tts_streamed_in_msgpack,
        with_timestamps,
        invoke,
        openai_audio,
        openai_events,
        xinference,
        live,
        live_in_small_pieces,
    ],
)
def test_every_route_gives_the_same_speech(route, url, synthesizer, expected):
    segments, audio = expected
    same_audio = route(url) == audio  # compared apart, so that a failure prints no audio
    assert synthesizer.engine.utterances[-1].segments == segments
    assert same_audio
    spec = synthesizer.engine.utterances[-1].spec
    assert (spec.instructions, spec.live) == ("Warmly.", route in (live, live_in_small_pieces))
    if route is not xinference:  # its client has no place for them
        assert spec.sampling == Sampling(top_k=0, ras_win_len=5, ras_win_max_num_repeat=3)


def test_instructions_have_a_limit(url):
    with pytest.raises(httpx.HTTPStatusError, match="413"):
        post(url + "/v1/tts", json=TTS | {"instructions": "x" * 4097})
