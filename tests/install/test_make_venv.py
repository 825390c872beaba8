"""Which torch `make serve` takes, with stand-ins for pip, nvidia-smi and PyTorch's index."""

import os
import socket
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from tools import make_venv

PIP = """
case "$1" in
    show) echo "$INSTALLED" ;;
    index) echo "Available versions: $VERSIONS" ;;
    install) echo "pip $*"; exit "${STATUS:-0}" ;;
esac
"""


@pytest.fixture
def install(tmp_path, monkeypatch, capfd):
    (tmp_path / "requirements.lock").write_text("torch==2.13.0\ntorchaudio==2.11.1\n")
    (tmp_path / "pip").write_text(PIP)
    monkeypatch.setattr(make_venv, "ROOT", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("TORCH_INDEX", raising=False)

    def install(platform="linux", smi=None, **variables):
        if smi:
            (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{smi}")
            (tmp_path / "nvidia-smi").chmod(0o755)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", platform)
            make_venv.install_torch(["/bin/sh", str(tmp_path / "pip")])
        return capfd.readouterr().out.splitlines()

    return install


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    (tmp_path / "cpu/torch").mkdir(parents=True)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setattr(make_venv, "CPU_INDEX", f"http://127.0.0.1:{server.server_port}/cpu")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield
        server.shutdown()


GPU, NO_DRIVER = "echo 'GPU 0: A card'", "echo 'It could not reach the driver'; exit 9"


@pytest.mark.parametrize(
    ("machine", "says", "ends"),
    [
        ({}, "CPU (under 200 MB)", "/cpu torch==2.13.0"),
        ({"smi": NO_DRIVER}, "CPU", "/cpu torch==2.13.0"),
        ({"VERSIONS": "2.14.1, 2.13.0+cpu, 2.13.0"}, "CPU", "--no-deps torch==2.13.0+cpu"),
        ({"smi": GPU}, "CUDA (about 3 GB)", "--no-deps torch==2.13.0"),
        ({"smi": GPU, "TORCH_INDEX": "./mine"}, "TORCH_INDEX", "./mine torch==2.13.0"),
        ({"platform": "darwin"}, "CPU", "--no-deps torch==2.13.0"),
        ({"platform": "win32", "smi": GPU}, "CUDA", "/cu130 torch==2.13.0"),
    ],
)
def test_it_says_which_build_it_takes(install, machine, says, ends):
    notice, command = install(**machine)
    assert says in notice and command.endswith(ends)


@pytest.mark.parametrize("listens", [False, True], ids=["refused", "silent"])
def test_without_pytorchs_index_it_takes_what_there_is_and_says_why(install, monkeypatch, listens):
    monkeypatch.setattr(make_venv, "PROBE_SECONDS", 0.05)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        monkeypatch.setattr(make_venv, "CPU_INDEX", f"http://127.0.0.1:{port.getsockname()[1]}")
        notice, command = install()
    assert "3 GB" in notice and "cannot be reached" in notice
    assert "--index-url" not in command


def test_a_torch_that_is_there_is_kept(install):
    assert install(INSTALLED="Version: 2.13.0+cpu") == []


def test_a_failure_names_the_platforms(install):
    with pytest.raises(SystemExit, match="macOS 14 or later"):
        install(STATUS="1")


@pytest.mark.parametrize(("minor", "passes"), [(9, False), (11, True), (14, True), (15, False)])
def test_make_checks_pythons_version_first(tmp_path, minor, passes):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.version_info = (3, {minor}, 0)")
    result = subprocess.run(
        ["make", "check-python", f"PYTHON={sys.executable}"],
        cwd=make_venv.ROOT,
        env={"PATH": os.environ["PATH"], "PYTHONPATH": tmp_path},
        capture_output=True,
        text=True,
    )
    assert (result.returncode == 0, "3.11 to 3.14" not in result.stderr) == (passes, passes)
