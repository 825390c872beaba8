"""How many real-time streams the server holds, and how health answers meanwhile.

    python -m benchmarks.capacity [--baseline CHECKOUT] [--apart SECONDS] [FLAG OF `serve` ...]

Each listener asks for its own 45 words, all in the same instant unless told otherwise, and plays
from its first block with no buffer. Health is asked on new connections, beside 200 idle ones.
"""

import os
import select
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from itertools import zip_longest
from urllib.parse import urlsplit

import numpy as np

from benchmarks.server import Heard, RunningServer
from benchmarks.sides import parser_with_sides, running_sides
from benchmarks.texts import HUNDRED_CHARACTERS, passage

WORDS = 45
IDLE_CONNECTIONS = 200
PROBE_GAP_SECONDS = 0.03
FIRST_GUESS = 0.65
"""The share of 1 / RTF to try first. Streams that start together hold fewer than all of it."""
MOST_STREAMS = 32
"""The length of the server's queue."""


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
        return server.hear(passage(index, WORDS))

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


def holds(name: str, server: RunningServer, streams: int, apart: float) -> bool:
    heard, health = trial(server, streams, apart)
    starved = [one.starved for one in heard if one.starved > 0]
    middle, p99, worst = np.percentile(health, [50, 99, 100]) * 1e3
    print(
        f"{name:12} {streams:2} streams: {len(starved)} ran dry ({max(starved, default=0):.2f} s), "
        f"last first audio {max(one.first_audio for one in heard):.2f} s; "
        f"health {middle:.1f} ms, p99 {p99:.1f}, worst {worst:.1f} of {len(health)}",
        flush=True,
    )
    return not starved


def search(name: str, server: RunningServer, apart: float) -> Iterator[int]:
    """After each trial, the most streams that have held. It starts from what the RTF suggests."""
    server.hear(HUNDRED_CHARACTERS[0])
    rtf = server.hear(HUNDRED_CHARACTERS[1]).rtf
    streams = min(max(1, round(FIRST_GUESS / rtf)), MOST_STREAMS)
    held, failed = 0, MOST_STREAMS + 1
    while held < streams < failed:
        if holds(name, server, streams, apart):
            held, streams = streams, streams + 1
        else:
            failed, streams = streams, streams - 1
        yield held


def main() -> None:
    parser = parser_with_sides(__doc__)
    parser.add_argument("--apart", type=float, default=0.0, help="seconds between requests")
    arguments, flags = parser.parse_known_args()
    names = arguments.sides or [*(["baseline"] if arguments.baseline else []), "default"]
    os.environ["SONORANT_IDLE_TIMEOUT"] = "600"
    with running_sides(names, arguments.baseline, flags) as servers:
        searches = [search(name, server, arguments.apart) for name, server in servers.items()]
        rounds = list(zip_longest(*searches, fillvalue=0))  # The sides take turns.
    for name, counts in zip(names, zip(*rounds, strict=True), strict=True):
        print(f"{name:12} holds {max(counts)} streams")


if __name__ == "__main__":
    main()
