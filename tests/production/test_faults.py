"""A worker that sticks, a full disk, and starts after a crash or with no network."""

import errno
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sonorant.engines.catalogue import find_model
from sonorant.engines.hub import fetch_file
from sonorant.engines.interface import LoadOptions
from tests.production.scraping import measured
from tests.support import raw
from tests.support.fakes import DEADLINE, fake_synthesizer, wait_until
from tests.support.process import environment, running
from tests.support.serving import calling

COMMIT = "1" * 40
WEIGHTS = bytes(range(256)) * 4096
FETCH = f"""
from sonorant.engines.hub import fetch_file
from sonorant.engines.interface import LoadOptions
print(fetch_file(LoadOptions("some/model", "{COMMIT}", "cpu"), "weights.bin"))
"""


class HubHandler(BaseHTTPRequestHandler):
    """Has the same file at every path. The first download stalls half way."""

    def do_HEAD(self):
        self.server.asked.append(self.path)
        self.send_response(200)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", '"abc"')
        self.send_header("Content-Length", str(len(WEIGHTS)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        if self.server.stalled.is_set() or not self.path.endswith("weights.bin"):
            self.wfile.write(WEIGHTS)
            return
        self.wfile.write(WEIGHTS[: len(WEIGHTS) // 2])
        self.server.stalled.set()
        with suppress(OSError):
            self.rfile.read()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.asked, server.stalled = [], threading.Event()
        server.variables = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_XET": "1",
        }
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_stuck_worker_shows_in_health_and_takes_no_more_until_it_moves(tmp_path):
    with (
        fake_synthesizer(tmp_path, stuck_timeout=0.3) as synthesizer,
        calling(synthesizer) as http,
        raw.connect(str(http.base_url)) as first,
    ):
        synthesizer.engine.gate.close()
        first.sendall(raw.tts(text="Hi."))
        wait_until(synthesizer.engine.gate.reached.is_set)
        wait_until(lambda: http.get("/v1/health").json()["status"] == "stuck")
        assert measured(http, "healthy") == 0
        assert http.post("/v1/tts", json={"text": "Hi."}).status_code == 503
        synthesizer.engine.gate.open()
        assert raw.reply_on(first).status == 200
        wait_until(lambda: measured(http, "healthy") == 1)


@pytest.mark.parametrize(
    ("error", "status", "cause"),
    [(OSError, 507, "No space"), (MemoryError, 503, "no memory")],
)
def test_no_room_for_a_reply_fails_that_reply(tmp_path, monkeypatch, error, status, cause):
    def fail(*_):
        raise error(errno.ENOSPC, "No space")

    with fake_synthesizer(tmp_path) as synthesizer, calling(synthesizer) as http:
        monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", fail)
        reply = http.post("/v1/tts", json={"text": '<break time="10s"/> Hi. ' * 6})
        assert (reply.status_code, cause in reply.json()["detail"]) == (status, True)
        assert http.post("/v1/tts", json={"text": "Hi."}).status_code == 200


def test_a_download_that_was_killed_heals(hub, tmp_path):
    command = [sys.executable, "-c", FETCH]
    env = environment(HF_HOME=tmp_path, HF_HUB_CACHE=tmp_path / "hub", **hub.variables)
    with subprocess.Popen(command, env=env) as first:
        reached = hub.stalled.wait(3 * DEADLINE)
        first.kill()
    assert reached
    assert not list(tmp_path.glob("hub/*/snapshots/*/weights.bin"))
    second = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    assert (tmp_path / second.stdout.strip()).read_bytes() == WEIGHTS


def test_the_default_model_starts_offline_after_a_killed_conversion(hub, tmp_path):
    kokoro = find_model("kokoro")
    for name in ("onnx/model.onnx", "tokenizer.json"):
        fetch_file(LoadOptions(kokoro.source, kokoro.revision, "cpu"), name)
    cache = tmp_path / "cache"
    cache.mkdir()
    (cache / "kokoro.tmp").write_bytes(os.urandom(1000))
    arguments = ["-m", "sonorant", "serve"]
    with running(arguments, tmp_path, SONORANT_CACHE_DIR=cache, **hub.variables) as server:
        assert len(server.http.post("/v1/tts", json={"text": "Hi."}).content) > 10_000
    assert hub.asked == []
    assert not list(cache.glob("*.tmp"))
    for entry in cache.glob("kokoro-*.bin"):
        entry.unlink()
