"""A front and two replicas, in order. test_cluster.py runs these beside a private Ray cluster."""

import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from itertools import count
from types import SimpleNamespace

import httpx
import psutil
import pytest

import sonorant_client as sc
from tests.api import test_live as live
from tests.cluster.fake_front import MAX_TEXT_LENGTH, MODEL, QUEUE, REPLICAS, REQUESTS
from tests.support.fakes import DEADLINE, HEARD, fake_synthesizer, reference_wav, wait_until
from tests.support.serving import serving

URL = "http://127.0.0.1:8080"  # the network is ours alone
TEXT = "It costs $3.50, and it ships today. Is that all right?"
WORDS = 400
CHAPTER = {"text": "One more word for you. " * (WORDS // 5), "sample_rate": 192_000}
"""At this rate its audio, 15 MB, is more than the sockets and the queues on the way can hold."""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cluster")


@pytest.fixture(scope="module")
def front(folder):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these through private_ray"
    env = {name: value for name, value in os.environ.items() if not name.startswith("SONORANT_")}
    env["SONORANT_VOICES"] = str(folder / "voices")
    with subprocess.Popen([sys.executable, "-m", "tests.cluster.fake_front"], env=env) as process:
        yield process
        process.kill()


@pytest.fixture(scope="module")
def client(front):
    with sc.Client(URL, max_retries=0, timeout=DEADLINE) as client:
        client.wait_until_ready(180)
        yield client


@pytest.fixture(scope="module")
def alone(folder):
    """A plain server on the same voices, whose replies the cluster's must equal."""
    with (
        fake_synthesizer(folder / "voices", model=MODEL, background_work=False) as synthesizer,
        serving(synthesizer) as url,
        sc.Client(url) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def seeds():
    return count(100)


@pytest.fixture
def journal(folder):
    def read(seed):
        pid, _, rest = (folder / str(seed)).read_text().partition(" ")
        return SimpleNamespace(pid=int(pid), blocks=rest.count("."), ended=rest.endswith("end"))

    return read


def begin_live(stack, seed):
    """A socket that has had some audio, and whose replica waits for more text."""
    connection = stack.enter_context(live.connect(URL))
    live.send(connection, live.start(text="Hello there, you.", seed=seed), live.FLUSH)
    assert live.receive(connection)["event"] == "audio"
    return connection


@pytest.mark.parametrize("format", ["wav", "flac", "mp3"])
def test_speech_is_what_one_server_makes(client, alone, format):
    options = {"seed": 1, "format": format, "reference_id": "ben"}
    assert client.tts(TEXT, **options) == alone.tts(TEXT, **options)
    assert b"".join(client.stream(TEXT, **options)) == b"".join(alone.stream(TEXT, **options))


def test_live_text_and_timestamps_are_too(client, alone):
    pieces = [TEXT[start : start + 7] for start in range(0, len(TEXT), 7)]
    assert b"".join(client.live(pieces, seed=1)) == b"".join(alone.live(pieces, seed=1))
    assert client.tts_with_timestamps(TEXT, seed=1) == alone.tts_with_timestamps(TEXT, seed=1)


def test_so_are_readings_and_refinement_on_request(client, alone):
    assert client.reading(TEXT) == alone.reading(TEXT)
    options = {"seed": 1, "references": [{"audio": reference_wav(90), "text": "Hello."}]}
    refined = client.tts(TEXT, refine=True, **options)
    assert refined == alone.tts(TEXT, refine=True, **options) != client.tts(TEXT, **options)
    with pytest.warns(sc.NotRefinedWarning, match="built-in voice"):
        client.tts(TEXT, refine=True, reference_id="ben")


def test_recognition_codes_chat_and_openai(client):
    assert client.transcribe(reference_wav()).text == HEARD
    codes = client.encode_audio(reference_wav(seconds=1))
    assert len(client.decode_codes(codes)) == 2 * 24_000
    message = {"role": "user", "parts": [{"type": "text", "text": "Hi"}]}
    reply = client.chat(sc.ServeChatRequest(messages=[message]))
    assert reply.messages[0].parts[0].text == "Hi"
    body = {"model": "tts-1", "input": TEXT, "voice": "ada", "stream_format": "sse"}
    assert "speech.audio.done" in httpx.post(f"{URL}/v1/audio/speech", json=body).text


def test_a_voice_is_added_refined_renamed_and_deleted(client, alone):
    client.add_voice("dora", reference_wav(180), refine=True)
    wait_until(lambda: client.voice_state("dora").state == "refined")
    client.rename_voice("dora", "erin")
    assert client.list_voices() == ["erin"]
    options = {"seed": 1, "reference_id": "erin"}
    assert client.tts(TEXT, **options) == alone.tts(TEXT, **options)
    client.delete_voice("erin")
    with pytest.raises(sc.APIError, match="no voice 'erin'") as refusal:
        client.tts(TEXT, **options)
    assert refusal.value.status == 404


def test_live_text_past_a_limit_is_refused(client, seeds):
    with ExitStack() as stack:
        connection = begin_live(stack, next(seeds))
        live.send(connection, live.text("a" * MAX_TEXT_LENGTH))
        assert live.until_finish(connection)[1]["statusCode"] == 413


def test_a_voice_returns_to_the_replica_that_has_it(client, journal, seeds):
    def replica_for(references):
        seed = next(seeds)
        client.tts("Hi.", seed=seed, references=references)
        return journal(seed).pid

    def a_new_voice_stays():
        references = [{"audio": reference_wav(next(pitches)), "text": "Hello."}]
        first = replica_for(references)
        time.sleep(0.5)  # nothing shows when the router has heard; if it has not, try another voice
        return all(replica_for(references) == first for _ in range(16))

    pitches = count(110)
    wait_until(a_new_voice_stays)


def test_a_slow_reader_holds_the_engine_back_and_a_hang_up_ends_the_job(client, journal, seeds):
    def stalled():
        before = journal(seed).blocks
        time.sleep(0.5)
        return journal(seed).blocks == before

    seed = next(seeds)
    with closing(client.stream(**CHAPTER, seed=seed)) as chunks:
        next(chunks)
        wait_until(stalled)
        assert not journal(seed).ended
    wait_until(lambda: journal(seed).ended)
    assert journal(seed).blocks < WORDS


def test_requests_wait_for_room_until_the_queue_is_full(client, seeds):
    body = {"text": "Hi."}
    with ThreadPoolExecutor(QUEUE + 1) as pool:
        with ExitStack() as stack:
            for _ in range(REPLICAS * REQUESTS):
                begin_live(stack, next(seeds))
            sent = [
                pool.submit(httpx.post, f"{URL}/v1/tts", json=body, timeout=DEADLINE)
                for _ in range(QUEUE + 1)
            ]
            assert "every replica is busy" in next(as_completed(sent)).result().text
        assert sorted(one.result().status_code for one in sent) == [200] * QUEUE + [503]


def test_a_killed_replica_fails_its_own_streams_and_no_others(client, alone, journal, seeds):
    def one_on_each_replica(begin):
        found = {}
        while len(found) < REPLICAS:
            seed = next(seeds)
            stream = begin(seed)
            if found.setdefault(journal(seed).pid, (seed, stream))[0] != seed:
                stream.close()
        return found

    def begin_chapter(seed):
        chunks = stack.enter_context(closing(client.stream(**CHAPTER, seed=seed)))
        first_chunks[seed] = next(chunks)
        return chunks

    first_chunks = {}
    with ExitStack() as stack:
        chapters = one_on_each_replica(begin_chapter)
        sockets = one_on_each_replica(lambda seed: begin_live(stack, seed))
        victim, survivor = chapters
        os.kill(victim, signal.SIGKILL)

        for _ in range(4):
            assert client.tts(TEXT, seed=1) == alone.tts(TEXT, seed=1)
        with pytest.raises(sc.StreamCut):
            b"".join(chapters[victim][1])
        finish = live.until_finish(sockets[victim][1])[1]
        assert (finish["statusCode"], "was lost" in finish["message"]) == (503, True)

        live.send(sockets[survivor][1], live.text(" Goodbye."), live.STOP)
        assert live.until_finish(sockets[survivor][1])[1] == live.FINISHED
        seed, chunks = chapters[survivor]
        heard = first_chunks[seed] + b"".join(chunks)
        assert heard == b"".join(alone.stream(**CHAPTER, seed=seed))


def test_stopping_the_front_removes_its_replicas(front, client, journal, seeds):
    seed = next(seeds)
    client.tts("Hi.", seed=seed)
    front.terminate()
    assert front.wait(DEADLINE) == 0
    wait_until(lambda: not psutil.pid_exists(journal(seed).pid))
