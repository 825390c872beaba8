"""A crowd that is larger than the server's capacity: who stalls, and how full the server runs.

    python -m benchmarks.crowd [--baseline CHECKOUT] [--listeners N] [FLAG OF `serve` ...]

Capacity is the speech that eight callers get in a second. The workers are never idle while they
have work, so throughput says little: the share of capacity is the mean number of listeners who are
hearing speech, from the last arrival until nobody waits. Meanwhile, a conversation that was opened
before the crowd came takes turns, and readings and short WAV files are asked for.
"""

import json
import random
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from websockets.sync.client import connect

from benchmarks.server import Heard, RunningServer
from benchmarks.sides import parser_with_sides, running_sides
from benchmarks.texts import ENGLISH, passage
from benchmarks.throughput import throughput

ARRIVING_SECONDS = 3.0
BUFFER_SECONDS = 0.2
SECONDS_BETWEEN_ASKS = 2.0
TURN_SECONDS = 5.0
"""For a turn to be played out. Text that comes sooner is only due when that audio ends."""


@dataclass(frozen=True)
class Listener:
    arrived: float
    heard: Heard

    @property
    def started(self) -> float:
        return self.arrived + self.heard.first_audio

    def seconds_playing(self, since: float, until: float) -> float:
        start = self.started + self.heard.starved  # Silence is not counted as speech.
        return max(0.0, min(until, start + self.heard.seconds) - max(since, start))


def gather(server: RunningServer, count: int, words: int) -> list[Listener]:
    rng = random.Random(0)
    arrivals = sorted(rng.uniform(0, ARRIVING_SECONDS) for _ in range(count))

    def listener(index: int) -> Listener:
        time.sleep(arrivals[index])
        return Listener(arrivals[index], server.hear(passage(index, words)))

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(listener, range(count)))


@contextmanager
def conversation(server: RunningServer) -> Iterator[Callable[[], object]]:
    """One utterance, held open as Pipecat does. A turn returns at its first audio."""

    def take_turn() -> None:
        with suppress(TimeoutError):  # the rest of the last turn
            while socket.recv(0):
                pass
        for event in ({"event": "text", "text": f"{ENGLISH[0]} "}, {"event": "flush"}):
            socket.send(json.dumps(event))
        socket.recv()

    with connect(f"ws{server.url[4:]}/v1/tts/live", max_queue=None, ping_interval=None) as socket:
        socket.send(json.dumps({"event": "start", "request": {"format": "pcm"}}))
        take_turn()
        time.sleep(TURN_SECONDS)
        yield take_turn


def brief_waits(
    server: RunningServer, take_turn: Callable[[], object], until: Callable[[], bool]
) -> dict[str, list[float]]:
    work = {
        "a conversation's turn": take_turn,
        "a reading": partial(server.client.reading, ENGLISH[1]),
        "a one-sentence WAV": partial(server.client.tts, ENGLISH[2]),
    }
    waits: dict[str, list[float]] = {kind: [] for kind in work}
    while not until():
        for kind, ask in work.items():
            time.sleep(SECONDS_BETWEEN_ASKS)
            began = time.perf_counter()
            ask()
            waits[kind].append(time.perf_counter() - began)
    return waits


def report(name: str, server: RunningServer, count: int, words: int) -> None:
    capacity = throughput(server, passages=1, first=0)
    with conversation(server) as take_turn, ThreadPoolExecutor(1) as pool:
        gathering = pool.submit(gather, server, count, words)
        waits = brief_waits(server, take_turn, until=gathering.done)
        crowd = gathering.result()
    late = [each.heard.starved for each in crowd]
    starts = [each.started for each in crowd]
    print(
        f"{name}: capacity {capacity:.1f} streams. {sum(x > BUFFER_SECONDS for x in late)} of "
        f"{count} stalled; the latest block was {max(late) * 1e3:.0f} ms late"
    )
    for kind, times in waits.items():
        median = statistics.median(times)
        print(f"  {kind}: median {median:.2f} s, worst {max(times):.2f} s of {len(times)}")
    print("  first audio at", " ".join(f"{start:.1f}" for start in starts))
    if (waiting := max(starts) - ARRIVING_SECONDS) > 0:
        heard = sum(each.seconds_playing(ARRIVING_SECONDS, max(starts)) for each in crowd)
        print(f"  {heard / waiting:.1f} were playing: {heard / waiting / capacity:.0%} of capacity")
    made = sum(each.heard.seconds for each in crowd)
    ended = max(each.arrived + each.heard.rtf * each.heard.seconds for each in crowd)
    print(f"  throughput {made / ended / capacity:.0%} of capacity, over {ended:.0f} s")


def main() -> None:
    parser = parser_with_sides(__doc__)
    parser.add_argument("--listeners", type=int, default=30)
    parser.add_argument("--words", type=int, default=90, help="that each listener asks for")
    arguments, flags = parser.parse_known_args()
    for name in arguments.sides or [*(["baseline"] if arguments.baseline else []), "default"]:
        with running_sides([name], arguments.baseline, flags) as servers:
            report(name, servers[name], arguments.listeners, arguments.words)


if __name__ == "__main__":
    main()
