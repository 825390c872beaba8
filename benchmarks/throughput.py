"""Seconds of speech a second with eight callers, and a lone request's first audio, in one run.

    python -m benchmarks.throughput [--baseline CHECKOUT] [--sides SIDE ...] [--busy N]

The sides take turns. In a round, each caller streams passages of 45 words, one after another.
With `--busy`, other processes load the cores meanwhile: compare the side `SONORANT_THREADS=1`.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median, quantiles

from benchmarks.server import RunningServer
from benchmarks.sides import in_turn, parser_with_sides, running_sides
from benchmarks.speed import WARM_UP, busy_processes
from benchmarks.texts import HUNDRED_CHARACTERS, passage

CALLERS, WORDS = 8, 45


def throughput(server: RunningServer, passages: int, first: int) -> float:
    def call(caller: int) -> float:
        texts = (passage(first + caller + n, WORDS) for n in range(passages))
        return sum(server.hear(text).seconds for text in texts)

    began = time.perf_counter()
    with ThreadPoolExecutor(CALLERS) as pool:
        return sum(pool.map(call, range(CALLERS))) / (time.perf_counter() - began)


def report(title: str, figures: dict[str, list[float]], unit: str) -> None:
    """Each side's median, and its ratio to the first side's with the quartiles of that."""
    print(title)
    yardstick = next(iter(figures.values()))
    for name, values in figures.items():
        ratios = [one / other for one, other in zip(values, yardstick, strict=True)]
        low, middle, high = quantiles(ratios, method="inclusive")
        print(f"  {name:22} {median(values):7.1f} {unit}  {middle:.2f}x ({low:.2f}-{high:.2f})")


def main() -> None:
    parser = parser_with_sides(__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="of eight callers; 0 for none")
    parser.add_argument("--passages", type=int, default=1, help="for each caller in a round")
    parser.add_argument("--sentences", type=int, default=24, help="of lone requests")
    parser.add_argument("--busy", type=int, default=0, help="other processes that take the cores")
    arguments, flags = parser.parse_known_args()
    names = arguments.sides or [*(["baseline"] if arguments.baseline else []), "default"]
    texts = (HUNDRED_CHARACTERS * arguments.sentences)[: arguments.sentences]
    with running_sides(names, arguments.baseline, flags) as servers, busy_processes(arguments.busy):
        lone = {name: partial(server.hear, seed=1) for name, server in servers.items()}
        in_turn(lone, [WARM_UP] * 2)
        heard = in_turn(lone, texts)
        first = {name: [1000 * run.first_audio for run in runs] for name, runs in heard.items()}
        report("A lone request's first audio", first, "ms")
        speeds = {name: [1 / run.rtf for run in runs] for name, runs in heard.items()}
        report("A lone request's speech", speeds, "s/s")
        if arguments.rounds:
            crowds = {n: partial(throughput, s, arguments.passages) for n, s in servers.items()}
            report("Eight callers' speech", in_turn(crowds, range(arguments.rounds)), "s/s")


if __name__ == "__main__":
    main()
