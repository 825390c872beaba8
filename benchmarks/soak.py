"""Mixed requests on the default model: no 500, no hang, no mixed-up audio, and nothing that grows.

python -m benchmarks.soak CLIPS [REQUESTS]     (a folder of clips with .lab transcripts)

A round is 100 requests: 84 from four clients, shuffled, then 16 at once on a queue of 8. Seeded
speech must have the bytes that it had on the idle server. The early level is after the first round.
"""

import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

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
    "bad_body": 21,
    "new_reference": 1,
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


def one_round(requests: Requests, chance: Random) -> list[str]:
    def one(name: str, seed: float) -> list[str]:
        return attempt(name, lambda: [getattr(requests, name)(Random(seed))])

    names = chance.sample(list(MIX), ROUND - OVERLOAD, counts=list(MIX.values()))
    with ThreadPoolExecutor(CLIENTS) as clients:
        mixed = list(clients.map(one, names, [chance.random() for _ in names]))
    burst = attempt("overload", lambda: requests.overload(chance, OVERLOAD))
    return [outcome for outcomes in (*mixed, burst) for outcome in outcomes]


def levels(server: RunningServer) -> dict[str, float]:
    time.sleep(0.3)  # for the last connections to close
    process = server.process
    return {"MB": server.megabytes, "threads": process.num_threads(), "fds": process.num_fds()}


def main() -> None:
    speakers, chance = read_speakers(Path(sys.argv[1]))[:3], Random(0)
    rounds = int(sys.argv[2] if sys.argv[2:] else 2000) // ROUND
    os.environ["SONORANT_MAX_QUEUE"] = str(QUEUE)
    outcomes: Counter[str] = Counter()
    history = []
    # Without keep-alive, no connection is open when the descriptors are counted.
    once = httpx.Limits(max_keepalive_connections=0)
    with (
        running_server() as server,
        httpx.Client(base_url=server.url, timeout=HANG_SECONDS, limits=once) as http,
    ):
        server.client.add_voice("stored", speakers[0].audio, speakers[0].text)
        server.client.close()
        requests, began = Requests(server.url, http, speakers[1:]), time.perf_counter()
        for number in range(1, rounds + 1):
            outcomes.update(one_round(requests, chance))
            history.append(levels(server))
            now = "  ".join(f"{value:.0f} {name}" for name, value in history[-1].items())
            print(f"{number * ROUND:5}  {time.perf_counter() - began:4.0f} s  {now}", flush=True)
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
