"""How many real-time streams the server holds, and how health answers meanwhile.

python -m benchmarks.capacity [FIRST_COUNT [SECONDS_APART]]

Each listener asks for its own 45 words, all in the same instant unless told otherwise, and plays
from its first block with no buffer. Health is asked on new connections, beside 200 idle ones.
"""

import os
import select
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from itertools import count
from urllib.parse import urlsplit

import numpy as np

from benchmarks.server import Heard, RunningServer, running_server
from benchmarks.texts import HUNDRED_CHARACTERS

WORDS = 45
IDLE_CONNECTIONS = 200
PROBE_GAP_SECONDS = 0.03


def passage(index: int) -> str:
    start = index % len(HUNDRED_CHARACTERS)
    words = " ".join(HUNDRED_CHARACTERS[start:] + HUNDRED_CHARACTERS[:start]).split()
    return " ".join(words[:WORDS])


def health_seconds(address: str) -> float:
    began = time.perf_counter()
    with closing(HTTPConnection(address)) as connection:
        connection.request("GET", "/v1/health")
        if connection.getresponse().status != 200:
            raise RuntimeError("health failed")
    return time.perf_counter() - began


def trial(server: RunningServer, streams: int, apart: float) -> tuple[list[Heard], list[float]]:
    def listener(index: int) -> Heard:
        time.sleep(index * apart)
        return server.hear(passage(index))

    url, health = urlsplit(server.url), []
    with ExitStack() as stack, ThreadPoolExecutor(streams) as pool:
        idle = [
            stack.enter_context(socket.create_connection((url.hostname, url.port or 80)))
            for _ in range(IDLE_CONNECTIONS)
        ]
        server.wait_until_idle()
        listeners = [pool.submit(listener, index) for index in range(streams)]
        while not all(each.done() for each in listeners):
            health.append(health_seconds(url.netloc))
            time.sleep(PROBE_GAP_SECONDS)
        if select.select(idle, [], [], 0)[0]:
            raise RuntimeError("the idle connections did not all stay open")
        return [each.result() for each in listeners], health


def main() -> None:
    first = int(sys.argv[1]) if sys.argv[1:] else 4
    apart = float(sys.argv[2]) if sys.argv[2:] else 0.0
    os.environ["SONORANT_IDLE_TIMEOUT"] = "600"
    with running_server() as server:
        for streams in count(first):
            heard, health = trial(server, streams, apart)
            starved = [one.starved for one in heard if one.starved > 0]
            median, p99, worst = np.percentile(health, [50, 99, 100]) * 1e3
            print(
                f"{streams:2} streams: {len(starved)} ran dry ({max(starved, default=0):.2f} s), "
                f"last first audio {max(one.first_audio for one in heard):.2f} s; "
                f"health {median:.1f} ms, p99 {p99:.1f}, worst {worst:.1f} of {len(health)}",
                flush=True,
            )
            if starved:
                return


if __name__ == "__main__":
    main()
