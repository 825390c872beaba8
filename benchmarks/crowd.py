"""A crowd that is larger than the server's capacity: who stalls, and how full the server runs.

    python -m benchmarks.crowd [--baseline CHECKOUT] [--listeners N] [FLAG OF `serve` ...]

Capacity is 1 / RTF of lone streams. The worker is never idle while it has work, so its throughput
says little: the share of capacity is the mean number of listeners who are hearing speech, over the
time from the last arrival until nobody waits.
"""

import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from benchmarks.server import Heard, RunningServer
from benchmarks.sides import parser_with_sides, running_sides
from benchmarks.texts import passage

ARRIVING_SECONDS = 3.0
BUFFER_SECONDS = 0.2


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


def report(name: str, server: RunningServer, count: int, words: int) -> None:
    capacity = 1 / statistics.median(server.hear(passage(n, 45)).rtf for n in range(5))
    crowd = gather(server, count, words)
    late = [each.heard.starved for each in crowd]
    starts = [each.started for each in crowd]
    print(
        f"{name}: capacity {capacity:.1f} streams. {sum(x > BUFFER_SECONDS for x in late)} of "
        f"{count} stalled; the latest block was {max(late) * 1e3:.0f} ms late"
    )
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
