"""The memory budget and awkward uploads, through a socket."""

import errno
import gc
import io
import tempfile
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import numpy as np
import ormsgpack
import pytest
import soundfile
import soxr

from sonorant.audio import decode
from sonorant.errors import InvalidInput
from sonorant.scheduling.caller import Priority
from sonorant.synthesis.recogniser import WINDOWS_BYTES
from tests.audio.signals import melody, soundfile_bytes, tone
from tests.production.scraping import measured
from tests.support import live, raw
from tests.support.fakes import DEADLINE, HEARD, Gate, fake_synthesizer, reference_wav, wait_until
from tests.support.serving import calling

MSGPACK = {"Content-Type": "application/msgpack"}
WAV = reference_wav()
SPEECH = soundfile.read(io.BytesIO(WAV), dtype="float32")[0]
LONG = soundfile_bytes(np.append(SPEECH, np.zeros(200 * 16_000, np.float32)), 16_000, "FLAC")


def post(http, path, **body):
    return http.post(path, content=ormsgpack.packb(body), headers=MSGPACK)


def say(http, *audios, **fields):
    references = [{"audio": audio, "text": "Hello."} for audio in audios]
    return post(http, "/v1/tts", text="Hi.", references=references, **fields)


def add(http, name, audio):
    fields = {"id": name, "text": "Hello."}
    return http.post("/v1/references/add?format=json", data=fields, files={"audio": audio})


def send(connection, path, **fields):
    body = ormsgpack.packb(fields)
    head = f"POST {path} HTTP/1.1\r\nHost: a\r\nContent-Type: application/msgpack\r\n"
    connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)


@pytest.fixture
def synthesizer(tmp_path):
    """Its budget is so small that each priority holds one claim at a time."""
    with fake_synthesizer(tmp_path, memory_bytes=1000, max_reference_seconds=700) as synthesizer:
        yield synthesizer


@pytest.fixture
def http(synthesizer):
    with calling(synthesizer, upload_timeout=0.5, max_queue=2) as http:
        yield http
        wait_until(lambda: measured(http, "memory_held_bytes") == 0)


@pytest.fixture
def clients():
    with ThreadPoolExecutor(8) as pool:
        yield pool


def waiting(http, count):
    wait_until(lambda: measured(http, "memory_waiting") == count)


def test_long_uploads_take_turns_and_hold_up_nothing_short(synthesizer, http, clients):
    synthesizer.recogniser.load_gate.close()
    replies = [clients.submit(post, http, "/v1/asr", audio=LONG) for _ in range(3)]
    waiting(http, 2)
    assert measured(http, "memory_held_bytes") == 4 * 202 * 16_000 + WINDOWS_BYTES
    assert say(http, WAV).status_code == 200
    synthesizer.recogniser.load_gate.open()
    assert [reply.result(DEADLINE).json()["text"] for reply in replies] == [HEARD] * 3


def test_an_upload_is_never_resampled_whole(http, monkeypatch):
    monkeypatch.delattr(soxr, "resample")
    heard = post(http, "/v1/asr", audio=reference_wav(sample_rate=48_000)).json()
    assert (heard.get("text"), heard.get("duration")) == (HEARD, 2)


def test_decoding_stops_at_a_hang_up(synthesizer, http, monkeypatch):
    gate, frames = Gate(), []

    def counted(frames_so_far, *_):
        gate.pass_through()
        frames.append(frames_so_far)

    monkeypatch.setattr(decode, "_check_length", counted)
    gate.close()
    with raw.connect(str(http.base_url)) as connection:
        send(connection, "/v1/asr", audio=LONG)
        wait_until(gate.reached.is_set)
    gate.open()
    wait_until(lambda: synthesizer.queue_depth == 0)
    assert max(frames) < 100 * 16_000


@pytest.mark.parametrize("path", ["/v1/asr", "/v1/tts"])
@pytest.mark.parametrize("ending", [200, 400, 500, "hang-up"])
def test_a_clip_is_freed_without_the_garbage_collector(
    synthesizer, http, monkeypatch, path, ending
):
    clips = []

    def run(spec):
        clips.append(weakref.ref(spec.clip.samples))
        while ending == "hang-up":
            yield []
        if ending != 200:
            raise InvalidInput("no") if ending == 400 else MemoryError
        yield from type(synthesizer.recogniser).run(synthesizer.recogniser, spec)

    monkeypatch.setattr(synthesizer.recogniser, "run", run)
    monkeypatch.setattr("logging.Logger.handle", lambda *_: None)  # pytest keeps tracebacks
    gc.disable()
    try:
        with raw.connect(str(http.base_url)) as connection:
            send(connection, path, audio=WAV, text="Hi.", references=[{"audio": WAV}])
            wait_until(lambda: clips)
            if ending != "hang-up":
                assert raw.reply_on(connection).status == ending
        synthesizer.recogniser.asked.clear()
        synthesizer.engine.prepared.clear()
        wait_until(lambda: clips[0]() is None)
    finally:
        gc.enable()


def test_a_refinement_is_counted_and_holds_up_no_long_upload(synthesizer, http, clients):
    synthesizer.engine.hold_refinement = True
    refined = clients.submit(say, http, WAV, refine=True)
    wait_until(lambda: synthesizer.engine.refined)
    assert measured(http, "memory_held_bytes") > 800 * 2**20
    assert post(http, "/v1/asr", audio=LONG).json()["text"] == HEARD
    synthesizer.engine.hold_refinement = False
    assert refined.result(DEADLINE).status_code == 200


def test_every_kind_of_request_at_once_ends_without_deadlock(http, clients):
    replies = [
        clients.submit(post, http, "/v1/tts", text="Hi.", references=[{"audio": audio}], refine=on)
        for audio, on in ((LONG, False), (WAV, True), (reference_wav(200), False))
    ]
    replies += [clients.submit(post, http, "/v1/asr", audio=audio) for audio in (LONG, WAV)]
    replies.append(clients.submit(add, http, "new", LONG))
    assert [reply.result(DEADLINE).status_code for reply in replies] == [200] * 6


def test_bodies_wait_off_the_upload_clock_until_the_queue_is_full(synthesizer, http, clients):
    body = ormsgpack.packb({"text": "Hi.", "padding": bytes(300_000)})
    synthesizer.engine.gate.close()
    replies = []
    for count, content in enumerate([body, body, iter([body])]):  # The last is sent in chunks.
        replies.append(clients.submit(http.post, "/v1/tts", content=content, headers=MSGPACK))
        wait_until(synthesizer.engine.gate.reached.is_set)
        waiting(http, count)
    assert measured(http, "memory_held_bytes") == 2 * len(body)
    assert http.post("/v1/tts", content=body, headers=MSGPACK).status_code == 503
    assert http.post("/v1/tts", json={"text": ""}).status_code == 400
    with pytest.raises(TimeoutError):
        replies[1].result(0.6)
    synthesizer.engine.gate.open()
    assert [reply.result(DEADLINE).status_code for reply in replies] == [200] * 3


def test_a_stream_does_not_keep_its_body(synthesizer, http):
    synthesizer.engine.free_blocks = 3
    synthesizer.engine.gate.close()
    fields = {"text": "Go on. " * 10, "streaming": True, "references": [{"audio": WAV}]}
    body = ormsgpack.packb(fields | {"padding": bytes(2**22)})
    tracemalloc.start()
    try:
        with http.stream("POST", "/v1/tts", content=body, headers=MSGPACK) as reply:
            assert (reply.status_code, measured(http, "memory_held_bytes")) == (200, 0)
            assert max(each.size for each in tracemalloc.take_snapshot().traces) < len(body)
    finally:
        tracemalloc.stop()


def test_a_live_start_is_counted_until_its_voice_is_prepared(synthesizer, http):
    synthesizer.engine.prepare_gate.close()
    with live.connect(str(http.base_url)) as socket:
        live.send(
            socket, live.start(references=[{"audio": reference_wav(seconds=9), "text": "Hi."}])
        )
        wait_until(lambda: synthesizer.memory.work.held)
        assert synthesizer.memory.bodies.held > 2 * 9 * 32_000
        synthesizer.engine.prepare_gate.open()
        wait_until(lambda: synthesizer.memory.held == 0)
        live.send(socket, live.text("Hi."), live.STOP)
        assert live.until_finish(socket)[1] == live.FINISHED


def test_half_a_live_message_does_not_keep_its_room(synthesizer, http):
    with live.connect(str(http.base_url)) as socket:
        socket.socket.sendall(b"\x82\xff" + (2**20).to_bytes(8) + bytes(4 + 2**19))
        wait_until(lambda: synthesizer.memory.held)
        assert "did not arrive in time" in str(live.receive(socket))


def test_a_wait_for_memory_ends_at_the_bound_on_waiting(tmp_path):
    with (
        fake_synthesizer(tmp_path, memory_bytes=1000, max_wait=0.05) as synthesizer,
        calling(synthesizer) as http,
        synthesizer.memory.work.try_claim(1, Priority.BRIEF),
    ):
        reply = post(http, "/v1/asr", audio=WAV)
    assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
    assert "no memory free" in reply.text


def test_a_body_of_unknown_length_is_served_however_small_the_budget(http):
    body = ormsgpack.packb({"text": "Hi.", "padding": bytes(5 * 2**20)})
    assert http.post("/v1/tts", content=iter([body]), headers=MSGPACK).status_code == 200


@pytest.mark.parametrize("path", ["/v1/asr", "/v1/audio/transcriptions", "/v1/references/add"])
def test_an_upload_that_the_temporary_folder_cannot_hold(http, monkeypatch, path):
    class FullDisk(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: io.BufferedRandom(FullDisk(), 2**21))
    reply = http.post(path, files={"audio": bytes(2**22)})
    assert (reply.status_code, "No space left" in reply.text) == (507, True)
    assert http.post("/v1/asr", files={"audio": WAV}).status_code == 200


def test_a_reference_with_an_inverted_channel_is_the_same_voice(http):
    inverted = soundfile_bytes(np.stack([SPEECH, -SPEECH], axis=1), 16_000, subtype="FLOAT")
    assert say(http, inverted, seed=1).content == say(http, WAV, seed=1).content


@pytest.mark.parametrize("samples", [tone(3, 16_000), melody(16_000)], ids=["tone", "music"])
def test_a_reference_without_speech_is_used_with_a_warning(http, samples):
    audio = soundfile_bytes(samples, 16_000)
    for reply in (say(http, audio), say(http, audio)):  # The second finds the voice cached.
        assert reply.status_code == 200
        assert "the reference audio has no speech" in unquote(reply.headers.get("X-Warning", ""))
    assert "reference 2 has no speech" in unquote(say(http, WAV, audio).headers["X-Warning"])
    assert "has no speech" in add(http, "music", audio).json()["warnings"][0]
    assert "X-Warning" not in say(http, WAV).headers


@pytest.mark.parametrize("format", ["FLAC", "AIFF"])  # The second is converted to be stored.
def test_a_raised_limit_on_references_holds_for_stored_voices(http, format):
    samples = np.append(SPEECH[::4], np.zeros(650 * 4000, np.float32))
    assert add(http, "long", soundfile_bytes(samples, 4000, format)).status_code == 200
    assert post(http, "/v1/tts", text="Hi.", reference_id="long").status_code == 200


def test_no_audio_is_decoded_under_the_lock_on_adding(tmp_path, monkeypatch):
    locked, read = [], decode._blocks

    def noted(*arguments, **options):
        locked.append(synthesizer.voices._adding.locked())
        return read(*arguments, **options)

    vorbis = soundfile_bytes(SPEECH, 16_000, "OGG")
    monkeypatch.setattr(decode, "_blocks", noted)
    with (
        fake_synthesizer(tmp_path, background_work=False) as synthesizer,
        calling(synthesizer) as http,
    ):
        assert [add(http, "a", WAV).status_code, add(http, "b", vorbis).status_code] == [200, 200]
    assert set(locked) == {False}
