"""No caller, port or kind of wait can lock out another. The policy has its own simulated tests."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import ormsgpack
import pytest
from wyoming.event import read_event

from sonorant.errors import Unavailable
from sonorant.scheduling.caller import Caller
from sonorant.server.metrics import Metrics
from sonorant.server.wyoming import WyomingServer
from sonorant.synthesis.request import SpeechRequest
from sonorant.voices.store import Recording
from tests.support import live
from tests.support.fakes import DEADLINE, FakeEngine, fake_synthesizer, reference_wav, wait_until
from tests.support.serving import IsolatedSettings, calling

CHAPTER = "The night was long and the road went on. " * 100
MICROPHONE = {"rate": 16_000, "width": 2, "channels": 1}


class SteadyEngine(FakeEngine):
    """One core keeps four streams playing."""

    def _tone(self, utterance, word, seconds):
        time.sleep(seconds / 4)
        return super()._tone(utterance, word, seconds)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def threads(stack):
    return stack.enter_context(ThreadPoolExecutor(16))


@pytest.fixture
def serve(tmp_path, stack, threads):
    def serve(**options):
        observer = options["observer"] = Metrics()
        synthesizer = fake_synthesizer(tmp_path, background_work=False, **options)
        synthesizer.metrics = observer
        return stack.enter_context(synthesizer), stack.enter_context(calling(synthesizer))

    return serve


def gauge(synthesizer, name):
    return synthesizer.metrics._registry.get_sample_value(f"sonorant_{name}")


def test_a_conversation_and_brief_work_are_served_while_a_crowd_waits(serve, threads):
    synthesizer, http = serve(engine=SteadyEngine())
    with live.connect(str(http.base_url)) as conversation:
        live.send(conversation, live.start())
        for _ in range(8):
            threads.submit(synthesizer.speak(SpeechRequest(), CHAPTER).whole)
        wait_until(lambda: gauge(synthesizer, "listeners_waiting") >= 4)
        live.send(conversation, live.text("Turn left here."), live.FLUSH)
        assert live.receive(conversation)["event"] == "audio"
        for path in ("/v1/reading", "/v1/tts"):
            assert http.post(path, json={"text": "Hello there."}).status_code == 200
        assert gauge(synthesizer, "listeners_waiting") >= 4, "the crowd is still there"


def test_requests_that_wait_for_refinement_take_only_their_own_places(serve, threads):
    synthesizer, http = serve(max_queue=3)
    synthesizer.engine.hold_refinement = True
    body = {"text": "Hi.", "references": [{"audio": reference_wav(), "text": "Hi."}]}
    refining = {"content": ormsgpack.packb(body | {"refine": True})}
    waiting = [threads.submit(http.post, "/v1/tts", **refining) for _ in range(3)]
    wait_until(lambda: synthesizer.queue_depth == 3)
    assert http.post("/v1/tts", **refining).status_code == 503
    assert http.post("/v1/tts", content=ormsgpack.packb(body)).status_code == 200
    synthesizer.engine.hold_refinement = False
    assert [each.result(DEADLINE).status_code for each in waiting] == [200] * 3


def test_a_caller_who_fills_the_queue_leaves_another_an_equal_share(serve):
    synthesizer, _ = serve(max_queue=4)
    synthesizer.engine.gate.close()

    def places_for(name):
        for count in range(9):
            try:
                synthesizer.speak(SpeechRequest(), CHAPTER, caller=Caller(name=name))
            except Unavailable:
                return count
        return None

    assert [places_for(name) for name in ("first", "second", "third")] == [4, 2, 1]


def test_pauses_are_not_work(serve):
    synthesizer, _ = serve(engine=SteadyEngine())
    synthesizer.speak(SpeechRequest(), "Wait. [pause:10s] " * 10).whole()
    assert gauge(synthesizer, "capacity_streams") < 4.1


def test_a_reading_prepares_no_voice(serve):
    synthesizer, http = serve()
    synthesizer.voices.add("anna", [Recording(reference_wav(), "Hello.")])
    before = len(synthesizer.engine.prepared)
    text = "[voice:ada+ben]One. [voice:anna(2)+cleo]Two."
    assert http.post("/v1/reading", json={"text": text, "reference_id": "anna"}).is_success
    assert len(synthesizer.engine.prepared) == before
    assert http.post("/v1/reading", json={"text": "[voice:nobody]Hi."}).status_code == 404


@pytest.fixture
def wyoming(stack):
    def connect(synthesizer, count, **limits):
        settings = IsolatedSettings(wyoming="127.0.0.1:0", shutdown_timeout=0, **limits)
        server = stack.enter_context(WyomingServer(synthesizer, settings, Metrics()))
        address = "127.0.0.1", int(server.url.rpartition(":")[2])
        clients = (socket.create_connection(address, DEADLINE) for _ in range(count))
        return [stack.enter_context(client) for client in clients]

    return connect


def send(client, kind, data=None, payload=b""):
    header = {"type": kind, "data": data, "payload_length": len(payload)}
    client.sendall(json.dumps(header).encode() + b"\n" + payload)


def test_microphones_hold_only_what_they_sent_and_no_upload_waits_for_them(serve, wyoming):
    synthesizer, http = serve(memory_bytes=64 * 2**20)
    for client in wyoming(synthesizer, 8):
        send(client, "audio-chunk", MICROPHONE, bytes(200_000))
    wait_until(lambda: synthesizer.memory.held > 8 * 4 * 200_000)
    assert synthesizer.memory.held < 8 * 5 * 200_000
    upload = ormsgpack.packb({"text": "Hi.", "padding": bytes(9 * 2**20)})
    assert http.post("/v1/tts", content=upload).status_code == 200


def test_pings_do_not_keep_a_recordings_room(serve, wyoming):
    synthesizer, _ = serve()
    (client,) = wyoming(synthesizer, 1, upload_timeout=0.1)
    send(client, "audio-chunk", {"rate": 384_000, "width": 4, "channels": 8}, bytes(2**20))
    wait_until(lambda: synthesizer.memory.held)
    with client.makefile("rb") as replies:

        def refused():
            send(client, "ping", {})
            return read_event(replies).data.get("code")

        assert wait_until(refused) == "408"
    wait_until(lambda: not synthesizer.memory.held)


def test_the_keyless_ports_streams_do_not_lock_out_live_sockets(serve, wyoming):
    synthesizer, http = serve(live_max_sockets=2, max_queue=2)
    synthesizer.engine.gate.close()
    for client in wyoming(synthesizer, 4):
        send(client, "synthesize-start", {})
        send(client, "synthesize-chunk", {"text": "Hello there. And then"})
    wait_until(lambda: synthesizer.queue_depth == 2)
    with live.connect(str(http.base_url)) as conversation:
        live.send(conversation, live.start(text="Hello."), live.STOP)
        wait_until(lambda: synthesizer.queue_depth == 3)
        synthesizer.engine.gate.open()
        assert live.until_finish(conversation)[1] == live.FINISHED


def test_two_workers_step_two_jobs_at_once(serve):
    synthesizer, _ = serve(threads=1, workers=2)
    engine = synthesizer.engine
    engine.prepare_gate.close()
    with ThreadPoolExecutor(1) as pool:
        held = pool.submit(synthesizer.speak, SpeechRequest("ben"), "Hello.")
        wait_until(engine.prepare_gate.reached.is_set)
        assert synthesizer.speak(SpeechRequest(), "Served meanwhile.").whole()
        engine.prepare_gate.open()
        assert held.result(DEADLINE).whole()
