"""Interrupting the live socket: how soon it stops, and how soon it speaks again.

python -m benchmarks.cancel

Each round times a reply on an idle socket, and then the same reply sent straight after a `cancel`.
The `cancel` comes at a random moment of a long utterance, so that it meets every kind of step.
"""

import random
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle, islice
from statistics import median
from typing import Any

import numpy as np
import ormsgpack
from websockets.sync.client import ClientConnection, connect

from benchmarks.server import AUDIBLE, running_server
from benchmarks.texts import HUNDRED_CHARACTERS, prose

ROUNDS = 15
TARGET = 1.5
SHORT_REPLY = "Sorry, go ahead."


@dataclass(frozen=True)
class Round:
    """Times are in seconds."""

    idle: float
    after_cancel: float
    to_finish: float
    clean: bool
    """Whether all the audio after the cancelled utterance's `finish` was the reply's own."""


def send(socket: ClientConnection, event: str, **fields: Any) -> None:
    socket.send(ormsgpack.packb({"event": event, **fields}))


def say(socket: ClientConnection, text: str) -> None:
    send(socket, "start", request={"text": text, "format": "pcm", "seed": 1})
    send(socket, "stop")


def until_finish(socket: ClientConnection, reason: str) -> tuple[bytes, float]:
    """An utterance's audio, and the moment at which its first audible sample came."""
    audio, audible_at = b"", float("inf")
    while (event := ormsgpack.unpackb(socket.recv()))["event"] == "audio":
        audio += event["audio"]
        if np.abs(np.frombuffer(event["audio"], "<i2").astype(int)).max() > AUDIBLE:
            audible_at = min(audible_at, time.perf_counter())
    if event.get("reason") != reason:
        raise RuntimeError(f"expected a finish for {reason!r}, and got {event}")
    return audio, audible_at


def run_round(socket: ClientConnection, reply: str, listen_for: float) -> Round:
    started = time.perf_counter()
    say(socket, reply)
    expected, audible_at = until_finish(socket, "stop")
    idle = audible_at - started

    say(socket, prose(300))
    socket.recv()
    interrupt_at = time.perf_counter() + listen_for
    with suppress(TimeoutError):
        while (left := interrupt_at - time.perf_counter()) > 0:
            socket.recv(left)
    started = time.perf_counter()
    send(socket, "cancel")
    say(socket, reply)
    until_finish(socket, "cancelled")
    to_finish = time.perf_counter() - started
    audio, audible_at = until_finish(socket, "stop")
    # The reply is seeded, so any byte of the cancelled utterance would make it differ.
    return Round(idle, audible_at - started, to_finish, clean=audio == expected)


def report(name: str, rounds: list[Round]) -> bool:
    idle = median(each.idle for each in rounds)
    after = median(each.after_cancel for each in rounds)
    worst = max(each.after_cancel for each in rounds)
    strays = sum(not each.clean for each in rounds)
    print(
        f"{name}: first audio {idle * 1e3:.0f} ms idle, {after * 1e3:.0f} ms after a cancel "
        f"({after / idle:.2f} times; worst {worst * 1e3:.0f} ms); "
        f"cancel to finish {median(each.to_finish for each in rounds) * 1e3:.1f} ms; "
        f"stray audio in {strays} of {len(rounds)} rounds"
    )
    return after <= TARGET * idle and not strays


def main() -> None:
    rng = random.Random(0)
    replies = {"3 words": [SHORT_REPLY], "100 characters": HUNDRED_CHARACTERS}
    met = []
    with running_server() as server:
        url = server.url.replace("http", "ws") + "/v1/tts/live"
        with connect(url, proxy=None, max_queue=None) as socket:
            for name, texts in replies.items():
                chosen = islice(cycle(texts), ROUNDS)
                met.append(report(name, [run_round(socket, text, rng.random()) for text in chosen]))
    sys.exit(0 if all(met) else f"missed: within {TARGET} times, with no stray audio")


if __name__ == "__main__":
    main()
