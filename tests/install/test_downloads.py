"""What is fetched from a hub, when, and what a request gets while the hub is away."""

import socket
import sys
import threading
from contextlib import closing
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import constants
from typer.testing import CliRunner

from sonorant.cli import app
from sonorant.engines import catalogue
from sonorant.engines.catalogue import RECOGNISER, find_model
from sonorant.engines.hub import _why_unreachable, fetch_file
from sonorant.engines.interface import LoadOptions
from sonorant.engines.kokoro.matching import wav2vec2
from sonorant.engines.kokoro.stock import find_stock_style, read_stock_style
from sonorant.engines.kokoro.stock_names import STOCK_NAMES
from sonorant.errors import ModelError
from sonorant.models.loading import load_model
from sonorant.settings import LocalSettings
from tests.support.serving import IsolatedSettings

KOKORO = find_model("kokoro")
OPTIONS = LoadOptions(KOKORO.source, KOKORO.revision)
VOICE = np.random.default_rng(0).normal(0, 0.2, (510, 256)).astype("<f4").tobytes()


def load(options):
    """This module stands in for Kokoro's engine, and reads the same file."""
    return fetch_file(options, KOKORO.marker)


class Hub(BaseHTTPRequestHandler):
    """Has a voice at every path, but for those that the server's `status` refuses."""

    def do_HEAD(self):
        self.server.asked.append(self.path)
        self.send_response(status := self.server.status(self.path))
        self.send_header("X-Repo-Commit", KOKORO.revision)
        self.send_header("ETag", f'"{abs(hash(self.path))}"')
        self.send_header("Content-Length", str(len(VOICE) if status == 200 else 0))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(VOICE)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub_at(tmp_path, monkeypatch):
    """Points the hub's library at a port of this machine, with nothing in its cache."""
    _why_unreachable.cache_clear()
    monkeypatch.delenv("SONORANT_STOCK_VOICES", raising=False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)

    def point(port):
        endpoint = f"http://127.0.0.1:{port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)

    return point


@pytest.fixture
def hub(hub_at):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.socket.listen(64)
        server.asked, server.status = [], lambda path: 200
        hub_at(server.server_port)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def kokoro(monkeypatch):
    monkeypatch.setitem(sys.modules, "stand_in", SimpleNamespace(load=load))
    model = replace(KOKORO, module="stand_in")
    monkeypatch.setattr(catalogue, "MODELS", (model, *catalogue.MODELS[1:]))
    return model


def at_hand():
    return [voice.name for voice in KOKORO.stock_voices_at_hand()]


def without_voices(path):
    return 404 if "/voices/" in path else 200


def test_the_stock_voices_come_with_the_model_and_the_hub_is_then_left_alone(hub, kokoro, caplog):
    caplog.set_level("INFO", "sonorant")
    assert at_hand() == []
    kokoro.load("cpu", "auto", True)
    assert "Downloading kokoro (82M parameters, 326 MB)" in caplog.text
    hub.asked.clear()
    kokoro.load("cpu", "auto", True)
    assert at_hand() == sorted(STOCK_NAMES)
    assert find_stock_style("bf_emma", OPTIONS).british
    assert hub.asked == []


def test_the_model_loads_without_its_stock_voices_and_one_comes_when_asked_for(hub, kokoro):
    hub.status = without_voices
    assert kokoro.load("cpu", "auto", True).is_file()
    assert sum("/voices/" in path for path in hub.asked) == 1
    with pytest.raises(ModelError, match=r"SONORANT_STOCK_VOICES.*could not download"):
        find_stock_style("af_heart", OPTIONS)
    hub.status = lambda path: 200
    assert find_stock_style("af_heart", OPTIONS)
    assert at_hand() == ["af_heart"]


def test_a_hub_that_is_down_is_asked_once_for_many_requests(hub):
    hub.status = lambda path: 503
    for name in STOCK_NAMES[:3]:
        with pytest.raises(ModelError, match=r"cannot be reached \(status 503\)"):
            find_stock_style(name, OPTIONS)
    assert hub.asked == ["/"]


@pytest.mark.parametrize(("listens", "cause"), [(False, "refused"), (True, "timed out")])
def test_a_hub_that_does_not_answer_is_not_retried(hub_at, monkeypatch, listens, cause):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.05)
    with closing(socket.socket()) as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        hub_at(port.getsockname()[1])
        with pytest.raises(ModelError, match=f"cannot be reached .*{cause}"):
            find_stock_style("af_heart", OPTIONS)


@pytest.mark.parametrize("has_voices", [True, False])
def test_download_prepares_every_model(hub, kokoro, monkeypatch, has_voices):
    loaded = []
    monkeypatch.setattr(catalogue, "load_recogniser", lambda source, *_: loaded.append(source))
    monkeypatch.setattr(wav2vec2, "load_wav2vec2", lambda: loaded.append("wav2vec2"))
    load(OPTIONS)  # as an earlier release left the cache
    if not has_voices:
        hub.status = without_voices
    result = CliRunner().invoke(app, ["download", "--asr-model", "openai/whisper-tiny"])
    assert (result.exit_code, result.stdout) == (0, "Ready to run offline.\n")
    assert loaded == ["openai/whisper-tiny", "wav2vec2"]
    assert len(at_hand()) == (len(STOCK_NAMES) if has_voices else 0)
    assert ("Warning: kokoro will lack" in result.stderr) != has_voices


def test_download_fails_with_the_cause_if_the_model_cannot_be_had(hub, kokoro):
    hub.status = lambda path: 503
    result = CliRunner().invoke(app, ["download"])
    assert (result.exit_code, result.stdout) == (1, "")
    assert "Error: could not download onnx/model.onnx" in result.stderr


@pytest.mark.parametrize(
    "contents",
    [b"Some notes. " * 55_000, b"Some notes. " * 43_520, b"1 2 " * 130_560, VOICE * 2],
    ids=["text", "text of a voice's size", "figures of a voice's size", "two voices"],
)
def test_a_file_that_is_no_voice_is_refused(tmp_path, contents):
    (tmp_path / "notes.bin").write_bytes(contents)
    with pytest.raises(ModelError, match=r"notes\.bin is cut short, or is not a Kokoro voice"):
        read_stock_style(tmp_path / "notes.bin")


def test_a_voice_with_two_more_rows_is_read(tmp_path):
    (tmp_path / "af.bin").write_bytes(VOICE + bytes(2048))
    assert len(read_stock_style(tmp_path / "af.bin").prosody) == 510


@pytest.mark.parametrize("name", ["fish-speech-1.5", "whisper"])
def test_only_the_operator_is_told_the_folder_of_a_model_that_cannot_load(tmp_path, caplog, name):
    (tmp_path / "tokenizer.tiktoken").touch()
    model = RECOGNISER if name == "whisper" else find_model(str(tmp_path))
    given = {"model": ["kokoro", tmp_path], "asr_model": str(tmp_path), "compile": False}
    with pytest.raises(ModelError, match=rf"<{name}'s folder>.* config\.json") as told:
        load_model(IsolatedSettings(**given), model)
    assert tmp_path.name not in str(told.value)
    assert str(tmp_path) in caplog.text
    with pytest.raises(ModelError, match=tmp_path.name):
        load_model(LocalSettings(**given), model)
