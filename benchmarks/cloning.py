"""What a cloned voice costs: its first audio, refining it, and speaking in it.

    python -m benchmarks.cloning CLIPS     (a folder of 10 s clips with .lab transcripts)

With SONORANT_KERNELS=avx2 set, the server runs those kernels on any x86 processor.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.peer import Peer
from benchmarks.server import Heard, RunningServer, running_server
from benchmarks.sides import in_turn
from benchmarks.speakers import Speaker, read_speakers
from benchmarks.speed import PEERS, WARM_UP, hear_peer, print_row, ratio
from benchmarks.texts import HUNDRED_CHARACTERS, prose


def new_references(server: RunningServer, speakers: list[Speaker]) -> None:
    peer, unheard = Peer(PEERS["onnx"]), iter(speakers)

    def hear_new(text: str) -> Heard:
        return server.hear(text, references=[next(unheard).reference])

    peer.timed(WARM_UP)
    heard = in_turn({"onnx": partial(hear_peer, peer), "new": hear_new}, HUNDRED_CHARACTERS)
    print_row("ONNX Runtime", heard["onnx"])
    print_row("a reference never seen", heard["new"])
    print(f"{'':28} first audio is {ratio(heard['onnx'], heard['new'], 'first_audio')} sooner")


def refine(server: RunningServer, speaker: Speaker) -> float:
    started = time.perf_counter()
    server.client.tts("Done.", references=[speaker.reference], refine=True)
    return time.perf_counter() - started


def beside_streams(server: RunningServer, speaker: Speaker) -> None:
    """The first refinement, which also loads and packs its models, has listeners throughout."""
    streams, megabytes = [], server.megabytes
    with ThreadPoolExecutor() as pool:
        refining = pool.submit(refine, server, speaker)
        while not refining.done():
            started = time.perf_counter()
            streams.append(server.hear(prose(30)))
            megabytes = max(megabytes, server.megabytes)
            time.sleep(2 * (time.perf_counter() - started))
    print_row("streams beside refinement", streams)
    print(f"{'':28} it took {refining.result():.0f} s; at most {megabytes:.0f} MB")


def alone(server: RunningServer, speaker: Speaker) -> None:
    seconds = refine(server, speaker)
    refined = partial(server.hear, references=[speaker.reference], refine=True)
    heard = in_turn({"built-in": server.hear, "refined": refined}, HUNDRED_CHARACTERS)
    for name, runs in heard.items():
        print_row(f"a {name} voice", runs)
    print(f"{'':28} the refined one takes {ratio(heard['refined'], heard['built-in'])} as long")
    minutes = seconds / median(run.rtf for run in heard["built-in"]) / 60
    print(f"refining {speaker.clip.seconds:.1f} s: {seconds:.0f} s, as {minutes:.1f} min of speech")


def main() -> None:
    speakers = sorted(read_speakers(Path(sys.argv[1])), key=lambda each: -each.clip.seconds)
    with running_server(variables={"SONORANT_REFINEMENT_CACHE_BYTES": "0"}) as server:
        new_references(server, speakers[2:])
        beside_streams(server, speakers[1])
        alone(server, speakers[0])


if __name__ == "__main__":
    main()
