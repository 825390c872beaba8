"""A server in a process of its own, with its log in a file."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

ROOT = Path(__file__).parents[2]
START_SECONDS = 600
"""Enough to compile and convert the real model on a busy machine."""


@dataclass
class Running:
    process: subprocess.Popen
    log: Path
    url: str
    http: httpx.Client

    def lines(self):
        return _lines(self.log)


def environment(**variables):
    """The caller's, without its settings or its proxies."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("SONORANT_") and not name.lower().endswith("_proxy")
    }
    # Refining unasked would slow every test that uses a voice twice.
    kept["SONORANT_REFINE_VOICES"] = "false"
    return kept | {name: str(value) for name, value in variables.items()}


@contextmanager
def running(arguments, folder, **variables):
    log = folder / "log"
    env = environment(
        SONORANT_LISTEN="127.0.0.1:0",
        SONORANT_VOICES=folder / "voices",
        SONORANT_LOG_FORMAT="json",
        **variables,
    )
    with (
        log.open("w") as file,
        subprocess.Popen([sys.executable, *arguments], env=env, cwd=ROOT, stderr=file) as process,
    ):
        try:
            url = _ready_url(process, log)
            with httpx.Client(base_url=url, timeout=60, trust_env=False, verify=False) as http:
                yield Running(process, log, url, http)
        finally:
            process.kill()


def _lines(log):
    """Every line must be JSON. The last may be half written."""
    return [json.loads(line) for line in log.read_text().split("\n")[:-1]]


def _ready_url(process, log):
    give_up = time.monotonic() + START_SECONDS
    while "Ready on" not in (text := log.read_text()) or not text.endswith("\n"):
        assert process.poll() is None and time.monotonic() < give_up, text
        time.sleep(0.02)
    (ready,) = (line["message"] for line in _lines(log) if "Ready on" in line["message"])
    return ready.removeprefix("Ready on ")
