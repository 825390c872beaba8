"""`serve` in a process of its own, with real signals."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.support import raw
from tests.support.fakes import DEADLINE

SCRIPT = """
import _thread, sys, time
from sonorant.errors import ModelError
from sonorant.server import serve
from sonorant.settings import Settings
from tests.support.fakes import FakeSynthesizer

class Scripted(FakeSynthesizer):
    def _load(self):
        line = sys.stdin.readline()
        if line == "fail\\n":
            raise ModelError("the weights are missing")
        if line == "interrupt\\n":
            time.sleep(0.2)  # for the main thread to begin its wait
            _thread.interrupt_main()
        return self.engine

settings = Settings()
try:
    serve(settings, Scripted(settings.voices))
except ModelError as error:
    sys.exit(f"error: {error}")
"""


class Child(subprocess.Popen):
    def tell(self, line):
        print(line, file=self.stdin, flush=True)

    def url_after(self, words):
        line = next(line for line in self.stderr if words in line)
        return re.search(r"http://127.0.0.1:[1-9]\d*", line)[0]


@contextmanager
def launched(folder, shutdown_timeout=600):
    env = {name: value for name, value in os.environ.items() if not name.startswith("SONORANT_")}
    env |= {
        "SONORANT_LISTEN": "127.0.0.1:0",
        "SONORANT_VOICES": str(folder),
        "SONORANT_SHUTDOWN_TIMEOUT": str(shutdown_timeout),
    }
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    root = Path(__file__).parents[2]
    with Child([sys.executable, "-c", SCRIPT], env=env, cwd=root, **pipes) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def unread_stream(child):
    """A reply too long for the socket's buffers, so it lasts until it is read."""
    child.tell("load")
    with raw.connect(child.url_after("Ready on")) as client:
        client.sendall(raw.tts(text="Go on and on. " * 300, streaming=True))
        yield raw.reply_on(client)


def test_the_port_opens_first_and_a_failed_load_ends_the_process(tmp_path):
    with launched(tmp_path) as child:
        health = httpx.get(child.url_after("Listening on") + "/v1/health", trust_env=False)
        assert health.json()["status"] == "warming_up"
        child.tell("fail")
        assert child.wait(DEADLINE) == 1
        assert child.stderr.read() == "error: the weights are missing\n"


def test_a_signal_while_loading_ends_the_process(tmp_path):
    with launched(tmp_path) as child:
        child.url_after("Listening on")
        child.send_signal(signal.SIGINT)
        assert child.wait(DEADLINE) == 0
        assert "Traceback" not in child.stderr.read()


def test_ctrl_c_ends_the_process_where_it_does_not_interrupt_a_wait(tmp_path):
    """As on Windows. `interrupt_main` likewise only schedules the signal's handler."""
    with launched(tmp_path) as child:
        child.tell("interrupt")
        assert child.wait(DEADLINE) == 0


def test_a_signal_lets_a_stream_finish(tmp_path):
    with launched(tmp_path) as child, unread_stream(child) as reply:
        child.terminate()
        assert any("Stopping" in line for line in child.stderr)
        assert len(reply.read()) > 10**7
        assert child.wait(DEADLINE) == 0


@pytest.mark.parametrize(("timeout", "signals", "status"), [(0.1, 1, 0), (600, 2, 143)])
def test_the_deadline_or_a_second_signal_ends_the_wait(tmp_path, timeout, signals, status):
    with launched(tmp_path, timeout) as child, unread_stream(child):
        child.terminate()
        assert any("Stopping" in line for line in child.stderr)
        if signals == 2:
            child.terminate()
        assert child.wait(DEADLINE) == status
