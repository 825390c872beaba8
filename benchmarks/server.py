"""A real server in its own process, and what a listener experiences of its streams."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil

from sonorant.audio.clip import Clip
from sonorant.audio.decode import decode
from sonorant_client import Client

ROOT = Path(__file__).parents[1]
RATE = 44_100
HEADER = 44
"""Bytes before the samples of a streamed WAV."""
AUDIBLE = 32768 * 10 ** (-50 / 20)
"""-50 dBFS as a 16-bit sample."""


@dataclass(frozen=True)
class Heard:
    """The timing of one stream, as its client saw it."""

    first_audio: float
    """Seconds from the request to the first sample above -50 dBFS."""
    rtf: float
    starved: float
    """Seconds for which a player that began with the first block had nothing to play."""
    seconds: float
    """The length of the audio."""


def listen(wav_chunks: Iterable[bytes]) -> Heard:
    """Time a lazy stream: one that sends its request when iteration begins."""
    started = time.perf_counter()
    arrivals = [(time.perf_counter() - started, chunk) for chunk in wav_chunks]
    body = b"".join(chunk for _, chunk in arrivals)[HEADER:]
    samples = np.frombuffer(body, "<i2", count=len(body) // 2)
    first_loud = int(np.flatnonzero(np.abs(samples.astype(int)) > AUDIBLE)[0])
    received = (np.cumsum([len(chunk) for _, chunk in arrivals]) - HEADER) // 2
    times = np.array([moment for moment, _ in arrivals])
    lateness = times[1:] - times[0] - received[:-1] / RATE
    first_audio = times[np.searchsorted(received, first_loud, side="right")]
    seconds = len(samples) / RATE
    return Heard(first_audio, times[-1] / seconds, lateness.max(initial=0), seconds)


@dataclass(frozen=True)
class RunningServer:
    url: str
    client: Client
    process: psutil.Process
    seconds_to_healthy: float

    def hear(self, text: str, **options: Any) -> Heard:
        return listen(self.client.stream(text, **options))

    def clip(self, text: str, **options: Any) -> Clip:
        return decode(self.client.tts(text, seed=1, **options), max_seconds=3600)

    @property
    def megabytes(self) -> float:
        """Resident, with any child processes."""
        processes = self.process, *self.process.children()
        return float(sum(each.memory_info().rss for each in processes) / 1e6)

    def wait_until_idle(self) -> None:
        """A server prepares its voices in the background when it starts and when one is added."""
        while self.process.cpu_percent(interval=0.5) > 10:
            pass


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


@contextmanager
def running_server(
    *flags: str,
    voices: Path | None = None,
    checkout: Path = ROOT,
    variables: Mapping[str, str] | None = None,
) -> Iterator[RunningServer]:
    """A warm, idle `sonorant serve`, run from the source in `checkout`."""
    source = os.pathsep.join(str(checkout.resolve() / name) for name in ("service", "client"))
    address = free_address()
    with TemporaryDirectory() as folder, Client(f"http://{address}", timeout=None) as client:
        flags = ("--listen", address, "--voices", str(voices or folder), *flags)
        started = time.perf_counter()
        process = psutil.Popen(
            [sys.executable, "-m", "sonorant", "serve", *flags],
            env=os.environ | {"PYTHONPATH": source, **(variables or {})},
            stderr=subprocess.DEVNULL,
        )
        try:
            client.wait_until_ready(300)
            seconds = time.perf_counter() - started
            server = RunningServer(f"http://{address}", client, process, seconds)
            server.wait_until_idle()
            yield server
        finally:
            process.terminate()
            process.wait()
