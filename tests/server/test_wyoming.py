"""The Wyoming port, driven by the client that Home Assistant uses and in its order of events."""

import asyncio
import json
import logging
import socket
import sys
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from unittest.mock import ANY, create_autospec

import numpy as np
import pytest
import wyoming.zeroconf
from prometheus_client import generate_latest
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncClient
from wyoming.error import Error
from wyoming.event import Event, read_event
from wyoming.info import Describe, Info
from wyoming.ping import Ping, Pong
from wyoming.tts import (
    Synthesize,
    SynthesizeChunk,
    SynthesizeStart,
    SynthesizeStop,
    SynthesizeVoice,
)

from sonorant.engines.catalogue import find_model
from sonorant.engines.interface import NamedVoice
from sonorant.errors import InvalidInput, ModelError
from sonorant.server import launch
from sonorant.server.metrics import Metrics
from sonorant.server.wyoming import WyomingServer
from sonorant.synthesis.request import SpeechRequest
from sonorant.voices.store import Details, Recording, VoiceStore
from tests.support.fakes import (
    DEADLINE,
    HEARD,
    STOCK_VOICE,
    FakeEngine,
    FakeSynthesizer,
    fake_synthesizer,
    reference_wav,
    wait_until,
)
from tests.support.serving import IsolatedSettings

PCM = reference_wav()[44:]
FORMAT = {"rate": 16_000, "width": 2, "channels": 1}


class Polyglot(FakeEngine):
    voices = (
        NamedVoice("ada", "A woman", "en"),
        NamedVoice("ben", "A man", "en-gb"),
        NamedVoice("cleo", "A Spanish woman", "es"),
    )


def make_server(synthesizer, metrics=None, **settings):
    defaults = {"wyoming": "127.0.0.1:0", "shutdown_timeout": 0.1}
    return WyomingServer(synthesizer, IsolatedSettings(**defaults | settings), metrics or Metrics())


@pytest.fixture(scope="module")
def synthesizer(tmp_path_factory):
    with fake_synthesizer(tmp_path_factory.mktemp("voices"), engine=Polyglot()) as synthesizer:
        synthesizer.voices.add("me", [Recording(reference_wav(), "Hi.")], Details(title="My own"))
        yield synthesizer


@pytest.fixture
def engine(synthesizer):
    synthesizer.engine.utterances.clear()
    yield synthesizer.engine
    synthesizer.engine.fail_on_block = None
    synthesizer.engine.gate.open()
    synthesizer.engine.prepare_gate.open()


@pytest.fixture(scope="module")
def url(synthesizer):
    limits = {"max_body_bytes": 100_000, "max_transcription_seconds": 3}
    with make_server(synthesizer, **limits) as server:
        yield server.url


def run(test):
    @wraps(test)
    def blocking(*arguments, **fixtures):
        asyncio.run(asyncio.wait_for(test(*arguments, **fixtures), DEADLINE))

    return blocking


async def until(condition):
    return await asyncio.to_thread(wait_until, condition)


async def write(client, *events):
    for event in events:
        await client.write_event(event if isinstance(event, Event) else event.event())


async def read_until(client, last):
    """The events up to one of that type, or to the end of the stream."""
    events = []
    while (not events or events[-1].type != last) and (event := await client.read_event()):
        events.append(event)
    return events


async def ask(url, *events, last):
    async with AsyncClient.from_uri(url) as client:
        await write(client, *events)
        return await read_until(client, last)


def audio_of(events):
    return b"".join(event.payload for event in events if AudioChunk.is_type(event.type))


def spoken(synthesizer, text, voice):
    request = SpeechRequest(voice, format="pcm", sample_rate=24_000)
    return synthesizer.speak(request, text).whole()


def recording(pcm=PCM, **layout):
    layout = FORMAT | layout
    chunks = [AudioChunk(**layout, audio=pcm[at : at + 2048]) for at in range(0, len(pcm), 2048)]
    return AudioStart(**layout), *chunks, AudioStop()


def menus_of(info):
    """Each language's voices by name, in the order and with the words that Home Assistant shows."""
    menus = defaultdict(dict)
    for voice in sorted(info.tts[0].voices, key=lambda voice: voice.description):
        for language in voice.languages:
            menus[language][voice.name] = voice.description.strip()
    return dict(menus)


@run
async def test_describe_lists_every_voice_while_the_model_is_busy(url, synthesizer, engine):
    engine.gate.close()
    with synthesizer.speak(SpeechRequest(), "Busy."):
        await until(engine.gate.reached.is_set)
        (event,) = await ask(url, Describe(), last="info")
    info = Info.from_event(event)
    (tts,), (asr,) = info.tts, info.asr
    menus = menus_of(info)
    assert menus["en"] == {"ada": "ada: A woman (default)", "me": "My own", STOCK_VOICE: ANY}
    assert menus["en-GB"] == {"ben": "ben: A man (default)", "me/en-gb": "My own"}
    assert list(menus["zh"]) == ["ada/zh", "me/zh"]
    assert all(each.installed for each in (tts, asr, *tts.voices, *asr.models))
    assert tts.supports_synthesize_streaming
    assert asr.models[0].name == "whisper-base"
    assert len({tag.partition("-")[0] for tag in asr.models[0].languages}) == 99
    assert {"zh", "zh-CN", "zh-HK", "zh-TW"} < set(asr.models[0].languages)


@run
async def test_describe_has_a_voice_for_each_language_of_every_model_before_any_loads(tmp_path):
    stock = [NamedVoice("ef_dora", "Spanish woman", "es")]
    kokoro = replace(find_model("kokoro"), stock_voices=lambda *_: stock)
    store = VoiceStore(tmp_path)
    store.add("me", [Recording(reference_wav(), "Hi.")], Details(title=' "Ann"'))
    store.add("damaged", [Recording(reference_wav(), "Hi.")], Details())
    (tmp_path / "damaged/voice.json").write_text("{")
    others = {find_model("sopro"): pytest.fail}
    with (
        FakeSynthesizer(tmp_path, model=kokoro, others=others) as synthesizer,
        make_server(synthesizer, asr_model="openai/whisper-tiny.en") as server,
    ):
        info = Info.from_event(*await ask(server.url, Describe(), last="info"))
    assert info.asr[0].models[0].languages == ["en"]
    menus = menus_of(info)
    assert list(menus["en"])[:3] == ["wren", "me", "finch"]
    assert list(menus["es"]) == ["avocet", "me/es", "ef_dora", "kestrel"]
    assert list(menus["pt-PT"]) == ["tanager/pt-pt", "me/pt-pt"]
    assert menus["de"] == {"wren/de": "wren: American woman (default)", "me/de": '"Ann"'}


@pytest.mark.parametrize(
    ("voice", "language"),
    [
        (None, "en"),
        (SynthesizeVoice("cleo"), "es"),
        (SynthesizeVoice("ada+cleo(2)"), "es"),
        (SynthesizeVoice("me/it"), "it"),
        (SynthesizeVoice(language="fr_FR"), "fr"),
    ],
)
@run
async def test_a_voice_reads_numbers_in_its_own_language(url, engine, voice, language):
    await ask(url, Synthesize("21", voice), last="audio-stop")
    assert engine.utterances[0].segments[0].language == language


@run
async def test_every_listed_voice_speaks_the_language_that_it_is_listed_under(url, engine):
    info = Info.from_event(*await ask(url, Describe(), last="info"))
    for voice in info.tts[0].voices:
        await ask(url, Synthesize("21", SynthesizeVoice(voice.name)), last="audio-stop")
        assert engine.utterances.pop().segments[0].language == voice.languages[0].lower()


@run
async def test_a_stream_speaks_before_its_text_ends_and_only_once(url, synthesizer, engine):
    pieces, voice = ["The lights are on. It is 2", "1 degrees."], SynthesizeVoice("ben")
    async with AsyncClient.from_uri(url) as client:
        await write(client, SynthesizeStart(voice), SynthesizeChunk(pieces[0]))
        events = await read_until(client, "audio-chunk")
        await write(client, SynthesizeChunk(pieces[1]), Synthesize("".join(pieces), voice))
        await write(client, SynthesizeStop())
        events += await read_until(client, "synthesize-stopped")
        await write(client, Ping())
        assert Pong.is_type((await client.read_event()).type)
    others = [event.type for event in events if not AudioChunk.is_type(event.type)]
    assert others == ["audio-start", "audio-stop", "synthesize-stopped"]
    assert engine.spoken == ["The lights are on. It is twenty-one degrees."]
    assert audio_of(events) == spoken(synthesizer, "".join(pieces), "ben")


@run
async def test_a_stream_with_no_text_ends_as_usual(url):
    events = await ask(url, SynthesizeStart(), SynthesizeStop(), last="synthesize-stopped")
    assert [event.type for event in events] == ["audio-start", "audio-stop", "synthesize-stopped"]


@run
async def test_recognition(url, synthesizer):
    request = Transcribe(language="de", transcript_names=["Zoë"], transcript_terms=["dimmer"])
    (event,) = await ask(url, request, *recording(), last="transcript")
    assert Transcript.from_event(event) == Transcript(HEARD, language="de")
    spec = synthesizer.recogniser.asked[-1]
    assert spec.prompt == "dimmer, Zoë"
    assert np.array_equal(spec.clip.samples, np.frombuffer(PCM, "<i2") / 32_768)


@run
async def test_recognition_of_stereo_with_no_request_and_of_nothing(url, synthesizer):
    stereo = np.frombuffer(PCM, "<i2")[:20_000].repeat(2).tobytes()
    (event,) = await ask(url, *recording(stereo, rate=20_000, channels=2), last="transcript")
    assert event.data["text"] == HEARD
    assert synthesizer.recogniser.asked[-1].clip.seconds == 1
    (event,) = await ask(url, Transcribe(), *recording(b""), last="transcript")
    assert event.data["text"] == ""


@pytest.mark.parametrize(
    ("events", "code", "cause"),
    [
        ([Synthesize("Hi.", SynthesizeVoice("nobody"))], "404", "nobody"),
        ([SynthesizeStart(SynthesizeVoice("nobody")), SynthesizeChunk("Hi.")], "404", "nobody"),
        ([Synthesize(" ")], "400", "nothing to say"),
        ([Event("synthesize", {"text": 5})], "422", "text"),
        ([SynthesizeStart(), Event("synthesize-chunk")], "422", "text"),
        ([Synthesize("a" * 100_000)], "413", "an event is over"),
        (recording(rate=0), "422", "rate"),
        (recording(rate=8000), "413", "limit of 3 s"),
        (recording(PCM * 2, rate=48_000), "413", "audio is over"),
        ([*recording()[:2], *recording(channels=2)], "400", "format changed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@run
async def test_a_mistake_is_explained_and_ends_the_connection(url, events, code, cause):
    error = Error.from_event((await ask(url, *events, last="none"))[-1])
    assert (error.code, cause in error.text) == (code, True)


@contextmanager
def raw_connection(url):
    host, port = url.removeprefix("tcp://").split(":")
    with socket.create_connection((host, port), DEADLINE) as client, client.makefile("rb") as file:
        yield client, file


@pytest.mark.parametrize(
    ("sent", "code"),
    [
        (b"POST / HTTP/1.1\r\n\r\n", "400"),
        (b"\xff\n", "400"),
        (b"{}\n", "422"),
        (b"[" * 1000 + b"\n", "413"),
        (b"x" * 200_000, "413"),
        (json.dumps({"type": "audio-chunk", "payload_length": 10**12}).encode() + b"\n", "413"),
        (b'{"type": "ping", "data_length": 2}\n[]', "400"),
    ],
    ids=["http", "binary", "no type", "deep", "endless line", "huge payload", "data"],
)
def test_bytes_that_are_no_event_are_refused(url, sent, code):
    with raw_connection(url) as (client, file):
        client.sendall(sent)
        assert read_event(file).data["code"] == code
        assert file.read() == b""


@pytest.mark.parametrize(
    "events",
    [
        [Synthesize("One two.")],
        [SynthesizeStart(), SynthesizeChunk("One two. Three")],
        [SynthesizeStart(), SynthesizeChunk("One two."), SynthesizeStop()],
    ],
    ids=["whole", "open stream", "stopped stream"],
)
@run
async def test_a_hang_up_frees_the_queue_within_the_step(url, synthesizer, engine, events):
    engine.gate.close()
    async with AsyncClient.from_uri(url) as client:
        await write(client, *events)
        await read_until(client, "audio-start")
        await until(engine.gate.reached.is_set)
        assert synthesizer.queue_depth == 1
    await until(lambda: synthesizer.queue_depth == 0)
    engine.gate.open()
    await until(lambda: engine.utterances[0].closed)
    assert engine.utterances[0].blocks == 1


@run
async def test_connections_and_idle_time_are_limited(synthesizer):
    limits = {"max_connections": 3, "idle_timeout": 0.6, "live_idle_timeout": 0.6}
    with (
        make_server(synthesizer, **limits) as server,
        raw_connection(server.url) as (_, silent),
        raw_connection(server.url) as (slow_client, slow),
        raw_connection(server.url) as (stream_client, stream),
    ):
        (refusal,) = await ask(server.url, last="none")
        assert refusal.data == {"text": "too many connections: the limit is 3", "code": "503"}
        slow_client.sendall(b'{"type": "desc')
        stream_client.sendall(b'{"type": "synthesize-start"}\n')
        assert silent.read() == b""
        assert read_event(slow).data["code"] == "408"
        assert [read_event(stream).data.get("code") for _ in range(2)] == [None, "408"]


@run
async def test_requests_are_logged_and_counted(synthesizer, engine, caplog):
    caplog.set_level(logging.INFO, "sonorant")
    metrics = Metrics()
    with make_server(synthesizer, metrics) as server:
        await ask(server.url, Describe(), Synthesize("A secret."), last="audio-stop")
        await ask(server.url, Synthesize("Hi.", SynthesizeVoice("nobody")), last="none")
        await ask(server.url, SynthesizeStart(), last="audio-start")
        engine.fail_on_block = 2
        assert (await ask(server.url, Synthesize("One two."), last="none"))[-1].type == "error"
    counts = generate_latest(metrics._registry).decode()
    for outcome, status in [
        ("complete", 200),
        ("complete", 404),
        ("abandoned", 200),
        ("failed", 200),
    ]:
        labels = f'outcome="{outcome}",route="wyoming/synthesize",status="{status}"'
        assert f"sonorant_requests_total{{{labels}}} 1.0" in counts
    assert "127.0.0.1 TCP wyoming/synthesize 200/500" in caplog.text
    assert "describe" not in caplog.text
    assert "secret" not in caplog.text


@run
async def test_a_stop_closes_idle_connections_and_lets_a_stream_finish(synthesizer):
    with make_server(synthesizer, shutdown_timeout=600) as server:
        async with (
            AsyncClient.from_uri(server.url) as idle,
            AsyncClient.from_uri(server.url) as busy,
        ):
            await write(busy, SynthesizeStart())
            await read_until(busy, "audio-start")
            server.begin_stop()
            assert await idle.read_event() is None
            await write(busy, SynthesizeChunk("Goodbye."), SynthesizeStop())
            assert (await read_until(busy, "none"))[-1].type == "synthesize-stopped"


def test_a_stream_that_outlasts_the_shutdown_timeout_is_cut_after_an_error(synthesizer):
    with make_server(synthesizer) as server, raw_connection(server.url) as (client, file):
        client.sendall(b'{"type": "synthesize-start"}\n')
        assert read_event(file).type == "audio-start"
        server.begin_stop()
        assert Error.from_event(read_event(file)) == Error("the server is shutting down", "503")
        assert file.read() == b""


def test_an_address_beyond_loopback_needs_its_own_flag(synthesizer, monkeypatch):
    bound = []

    def on_loopback(address, written):
        bound.append(address)
        return socket.create_server(("127.0.0.1", 0))

    monkeypatch.setattr("sonorant.server.wyoming.listener.listen_on", on_loopback)
    beyond = {"wyoming": "0.0.0.0:10200", "api_key": "k", "allow_no_key": True}
    with pytest.raises(InvalidInput, match=r"no keys.*--wyoming-allow-anyone"):
        make_server(synthesizer, **beyond)
    with make_server(synthesizer, **beyond, wyoming_allow_anyone=True):
        assert bound == [("0.0.0.0", 10200)]


def test_the_recogniser_is_warmed_up_before_any_request(tmp_path):
    with (
        FakeSynthesizer(tmp_path, wyoming="127.0.0.1:0") as synthesizer,
        launch._wyoming(synthesizer, synthesizer.settings, Metrics()),
    ):
        synthesizer.start()
        wait_until(lambda: synthesizer.recogniser.asked)


def test_a_recogniser_that_cannot_load_at_start_is_tried_again(tmp_path, caplog):
    with fake_synthesizer(tmp_path) as synthesizer, make_server(synthesizer) as server:
        synthesizer.recogniser.load_error = ModelError("the hub is down")
        server.warm_up_recogniser()
        assert "the hub is down" in caplog.text
        synthesizer.recogniser.load_error = None
        (event,) = asyncio.run(ask(server.url, *recording(), last="transcript"))
    assert (event.data["text"], synthesizer.recogniser.loads) == (HEARD, 2)


@pytest.fixture
def mdns(monkeypatch):
    """A stand-in for the responder, so that nothing is sent. Loopback passes for a network."""
    responder = create_autospec(wyoming.zeroconf.AsyncZeroconf)
    monkeypatch.setattr(wyoming.zeroconf, "AsyncZeroconf", responder)
    monkeypatch.setattr("sonorant.server.wyoming.listener.is_loopback", lambda host: False)
    return responder


def test_a_port_beyond_loopback_is_announced(synthesizer, mdns):
    with make_server(synthesizer, wyoming_allow_anyone=True) as server:
        (service,) = wait_until(lambda: mdns.return_value.async_register_service.call_args).args
    assert server.url == f"tcp://{service.parsed_addresses()[0]}:{service.port}"
    assert service.type == "_wyoming._tcp.local."


def test_a_port_on_loopback_is_not_announced(synthesizer, monkeypatch):
    monkeypatch.setattr(WyomingServer, "_announce", lambda *_: pytest.fail("it was announced"))
    with make_server(synthesizer, wyoming_allow_anyone=True):
        pass


@pytest.mark.parametrize("cause", ["no such device", "[discovery]"])
def test_a_port_that_cannot_be_announced_says_why_and_serves(
    synthesizer, mdns, monkeypatch, caplog, cause
):
    caplog.set_level(logging.INFO, "sonorant")
    mdns.side_effect = OSError("no such device")
    if cause == "[discovery]":
        monkeypatch.setitem(sys.modules, "zeroconf", None)
    with make_server(synthesizer, wyoming_allow_anyone=True) as server:
        wait_until(lambda: cause in caplog.text)
        assert asyncio.run(ask(server.url, Ping(), last="pong"))
