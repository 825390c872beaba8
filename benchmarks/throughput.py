"""Seconds of speech a second with eight callers, and a lone request's first audio, in one run.

    python -m benchmarks.throughput [--baseline CHECKOUT] [--sides SIDE ...] [--busy N]

The sides take turns. In a round, each caller streams passages of 45 words, one after another.
The side `onnx` is a one-thread ONNX Runtime on each core, each given one of those passages.
With `--busy`, other processes load the cores meanwhile: compare the side `SONORANT_THREADS=1`.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median, quantiles

from benchmarks.peer import Peer
from benchmarks.server import RunningServer
from benchmarks.sides import in_turn, parser_with_sides, running_sides
from benchmarks.speed import WARM_UP, busy_processes
from benchmarks.texts import HUNDRED_CHARACTERS, passage
from sonorant.engines.machine import usable_cores

CALLERS, WORDS = 8, 45


def throughput(server: RunningServer, passages: int, first: int) -> float:
    def call(caller: int) -> float:
        texts = (passage(first + caller + n, WORDS) for n in range(passages))
        return sum(server.hear(text).seconds for text in texts)

    began = time.perf_counter()
    with ThreadPoolExecutor(CALLERS) as pool:
        return sum(pool.map(call, range(CALLERS))) / (time.perf_counter() - began)


def peer_throughput(peer: Peer, first: int) -> float:
    """The cores' own rates are added up, so that one which finishes early is not counted idle."""
    texts = [passage(first + core, WORDS) for core in range(usable_cores())]
    with ThreadPoolExecutor(len(texts)) as pool:  # ONNX Runtime releases the global lock.
        return sum(clip.seconds / seconds for clip, seconds in pool.map(peer.timed, texts))


def report_lone_requests(servers: dict[str, RunningServer], sentences: int) -> None:
    lone = {name: partial(server.hear, seed=1) for name, server in servers.items()}
    heard = in_turn(lone, (HUNDRED_CHARACTERS * sentences)[:sentences])
    first = {name: [1000 * run.first_audio for run in runs] for name, runs in heard.items()}
    report("A lone request's first audio", first, "ms")
    speeds = {name: [1 / run.rtf for run in runs] for name, runs in heard.items()}
    report("A lone request's speech", speeds, "s/s")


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
    parser.add_argument("--sentences", type=int, default=24, help="of lone requests; 0 for none")
    parser.add_argument("--busy", type=int, default=0, help="other processes that take the cores")
    arguments, flags = parser.parse_known_args()
    names = arguments.sides or ["onnx", *(["baseline"] if arguments.baseline else []), "default"]
    served, crowds = [name for name in names if name != "onnx"], {}
    if "onnx" in names and arguments.rounds:
        crowds["onnx"] = partial(peer_throughput, Peer("model.onnx", threads=1))
    with (
        running_sides(served, arguments.baseline, flags) as servers,
        busy_processes(arguments.busy),
    ):
        in_turn({name: server.hear for name, server in servers.items()}, [WARM_UP] * 2)
        if arguments.sentences:
            report_lone_requests(servers, arguments.sentences)
        if arguments.rounds:
            crowds |= {n: partial(throughput, s, arguments.passages) for n, s in servers.items()}
            report("Eight callers' speech", in_turn(crowds, range(arguments.rounds)), "s/s")


if __name__ == "__main__":
    main()
