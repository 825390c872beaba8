"""What a cloned voice costs: its first audio, refining it, and speaking in it.

    python -m benchmarks.cloning SPEAKERS [--baseline CHECKOUT]

SPEAKERS is as for `benchmarks.likeness`. Refining is also given in minutes of speech, as this
checkout and the baseline make it.
With SONORANT_KERNELS=avx2 set, the server runs those kernels on any x86 processor.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.peer import Peer
from benchmarks.server import Heard, RunningServer, running_server
from benchmarks.sides import in_turn, parser_with_sides, running_sides
from benchmarks.speakers import Speaker, read_pairs
from benchmarks.speed import PEERS, WARM_UP, hear_peer, print_row, ratio
from benchmarks.texts import HUNDRED_CHARACTERS, prose


def new_references(server: RunningServer, speakers: list[Speaker]) -> None:
    peer, unheard = Peer(PEERS["onnx"]), iter(speakers)

    def hear_new(text: str) -> Heard:
        return server.hear(text, references=[next(unheard).reference], refine=False)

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


def alone(server: RunningServer, others: dict[str, RunningServer], speakers: list[Speaker]) -> None:
    seconds = median(refine(server, speaker) for speaker in speakers)
    print(f"refining {median(each.clip.seconds for each in speakers):.1f} s takes {seconds:.1f} s")
    refined = partial(server.hear, references=[speakers[0].reference], refine=True)
    sides = {"built-in": server.hear, "refined": refined}
    heard = in_turn(sides | {name: x.hear for name, x in others.items()}, HUNDRED_CHARACTERS)
    for name, runs in heard.items():
        print_row(name, runs)
        print(f"{'':28} refining costs {seconds / median(x.rtf for x in runs) / 60:.1f} min of it")
    print(f"a refined voice takes {ratio(heard['refined'], heard['built-in'])} as long")


def main() -> None:
    parser = parser_with_sides(__doc__)
    parser.add_argument("speakers", type=Path)
    parser.add_argument("--refinements", type=int, default=5, help="how many are timed")
    arguments = parser.parse_args()
    with running_server() as server:  # Whisper stays out of the memory that is measured.
        speakers, _ = read_pairs(arguments.speakers, server.client)
    speakers.sort(key=lambda each: abs(each.clip.seconds - 10))
    sides = arguments.sides or (["baseline"] if arguments.baseline else [])
    with (
        running_server(variables={"SONORANT_REFINEMENT_CACHE_BYTES": "0"}) as server,
        running_sides(sides, arguments.baseline, []) as others,
    ):
        new_references(server, speakers)
        beside_streams(server, speakers[0])
        alone(server, others, speakers[1:][: arguments.refinements])


if __name__ == "__main__":
    main()
