"""Mixed requests on the default model: no 500, no hang, no mixed-up audio, and nothing that grows.

python -m benchmarks.soak CLIPS [REQUESTS]     (a folder of clips with .lab transcripts)

A round is 100 requests: 84 from four clients, shuffled, then 16 at once on a queue of 8. Among them
go a share of the new references, each of two seconds, and of the refinements. Seeded speech must
have the bytes that it had on the idle server. The early level is after the first round.
"""

import argparse
import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import httpx

from benchmarks.server import RunningServer, running_server
from benchmarks.soak_requests import HANG_SECONDS, Requests
from benchmarks.speakers import read_speakers

MIX = {
    "streamed": 20,
    "whole": 14,
    "timestamps": 4,
    "live": 10,
    "hang_up": 10,
    "live_hang_up": 3,
    "bad_body": 17,
    "odd_text": 5,
    "transcription": 1,
}
CLIENTS, QUEUE, OVERLOAD = 4, 8, 16
ROUND = sum(MIX.values()) + OVERLOAD
MOST_GROWTH = 0.1


def attempt(name: str, run: Callable[[], list[str]]) -> list[str]:
    try:
        return [f"{name}: {outcome}" for outcome in run()]
    except Exception as error:
        return [f"WRONG {name}: {error!r:.200}"]


def one_round(requests: Requests, extra: list[str], chance: Random) -> list[str]:
    def one(name: str, seed: float) -> list[str]:
        return attempt(name, lambda: [getattr(requests, name)(Random(seed))])

    names = [*Counter(MIX).elements(), *extra]
    chance.shuffle(names)
    with ThreadPoolExecutor(CLIENTS) as clients:
        mixed = list(clients.map(one, names, [chance.random() for _ in names]))
    burst = attempt("overload", lambda: requests.overload(chance, OVERLOAD))
    return [outcome for outcomes in (*mixed, burst) for outcome in outcomes]


def extras(rounds: int, references: int, refinements: int) -> list[list[str]]:
    """For each round. The first has a refinement, so that the early level includes what it maps."""
    spread: list[list[str]] = [[] for _ in range(rounds)]
    for number in range(references):
        spread[number % rounds].append("new_reference")
    for number in range(refinements):
        kind = "refined_voice" if number % 2 else "refined_request"
        spread[number * (rounds - 1) // max(refinements - 1, 1)].append(kind)
    return spread


def levels(server: RunningServer) -> dict[str, float]:
    time.sleep(0.3)  # for the last connections to close
    process = server.process
    return {"MB": server.megabytes, "threads": process.num_threads(), "fds": process.num_fds()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("requests", type=int, nargs="?", default=2000)
    parser.add_argument("--references", type=int, default=200)
    parser.add_argument("--refinements", type=int, default=3)
    arguments = parser.parse_args()
    speakers, chance = read_speakers(arguments.clips), Random(0)
    rounds = extras(arguments.requests // ROUND, arguments.references, arguments.refinements)
    for name in ("OMP_NUM_THREADS", "SONORANT_THREADS"):  # The server picks its own number.
        os.environ.pop(name, None)
    os.environ["SONORANT_MAX_QUEUE"] = str(QUEUE)
    outcomes: Counter[str] = Counter()
    history = []
    # Without keep-alive, no connection is open when the descriptors are counted.
    once = httpx.Limits(max_keepalive_connections=0)
    with (
        TemporaryDirectory() as cache,
        running_server(variables={"SONORANT_REFINEMENT_CACHE": cache}) as server,
        httpx.Client(base_url=server.url, timeout=HANG_SECONDS, limits=once) as http,
    ):
        server.client.add_voice("stored", speakers[0].audio, speakers[0].text)
        server.client.close()
        requests, began = Requests(server.url, http, speakers[1:]), time.perf_counter()
        for extra in rounds:
            outcomes.update(one_round(requests, extra, chance))
            history.append(levels(server))
            now = "  ".join(f"{value:.0f} {name}" for name, value in history[-1].items())
            print(f"{outcomes.total():5}  {time.perf_counter() - began:4.0f} s  {now}", flush=True)
        any_500 = 'status="500"' in http.get("/metrics").text
    for outcome, count in sorted(outcomes.items()):
        print(f"{count:5}  {outcome}")
    growth = {name: max(at[name] for at in history) / history[0][name] - 1 for name in history[0]}
    print("highest, over the early level:", *(f"{n} {share:+.1%}" for n, share in growth.items()))
    wrong = any_500 or any(outcome.startswith("WRONG") for outcome in outcomes)
    if wrong or not outcomes["overload: 503"] or max(growth.values()) > MOST_GROWTH:
        sys.exit("failed")


if __name__ == "__main__":
    main()
