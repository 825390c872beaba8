"""First audio and real-time factor, beside ONNX Runtime and another checkout, in one run.

    python -m benchmarks.speed [--baseline CHECKOUT] [--sides SIDE ...] [FLAG OF `serve` ...]
    python -m benchmarks.speed --busy 2

All sides stay up and speak each seeded sentence in turn. A ratio is the median over the sentences,
with its quartiles. Name this checkout as the baseline to see how much of a ratio is noise.
ONNX Runtime's sides are `onnx` and `onnx-quantized`.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from statistics import median, quantiles

import psutil

from benchmarks.peer import Peer
from benchmarks.server import Heard, RunningServer
from benchmarks.sides import in_turn, parser_with_sides, running_sides
from benchmarks.texts import HUNDRED_CHARACTERS, prose
from sonorant.engines.kernel_variants import runnable_variants
from sonorant_client import ServeReferenceAudio

PEERS = {"onnx": "model.onnx", "onnx-quantized": "model_quantized.onnx"}
WARM_UP = "This sentence is not timed, and is long enough to need the largest window."

Speaker = Callable[[str], Heard]


def default_sides(has_baseline: bool, busy: int) -> list[str]:
    baseline = ["baseline"] if has_baseline else []
    if busy:
        return [*baseline, "long-spin", "default"]
    variants = [variant.name for variant in runnable_variants()]
    return ["onnx", *baseline, "default", *(["avx2"] if "avx2" in variants[1:] else []), "fp32"]


def hear_peer(peer: Peer, text: str) -> Heard:
    clip, seconds = peer.timed(text)
    return Heard(first_audio=seconds, rtf=seconds / clip.seconds, starved=0, seconds=clip.seconds)


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    command = [sys.executable, "-S", "-c", "while True: pass"]
    processes = [psutil.Popen(command) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def hear_beside(busy: int, speaker: Speaker, text: str) -> Heard:
    with busy_processes(busy):
        return speaker(text)


def ratio(over: Sequence[Heard], under: Sequence[Heard], field: str = "rtf") -> str:
    pairs = zip(over, under, strict=True)
    ratios = [getattr(one, field) / getattr(other, field) for one, other in pairs]
    low, middle, high = quantiles(ratios, method="inclusive")
    return f"{middle:5.2f}x ({low:.2f}-{high:.2f})"


def print_row(label: str, runs: Sequence[Heard], server: RunningServer | None = None) -> None:
    row = (
        f"{label:28} first audio {median(run.first_audio for run in runs) * 1e3:5.0f} ms"
        f"  RTF {median(run.rtf for run in runs):.3f}"
        f"  underruns {sum(run.starved > 0 for run in runs)} of {len(runs)}"
    )
    if server:
        row += f"  healthy in {server.seconds_to_healthy:.1f} s  {server.megabytes:.0f} MB"
    print(row)


def print_ratios(heard: dict[str, list[Heard]]) -> None:
    """Each side against the yardsticks that come before it. Above 1, the side is faster."""
    yardsticks = []
    for name, runs in heard.items():
        for other in yardsticks:
            sooner, faster = ratio(heard[other], runs, "first_audio"), ratio(heard[other], runs)
            print(f"{f'{name} against {other}':40} first audio {sooner}  RTF {faster}")
        if name in (*PEERS, "baseline", "long-spin"):
            yardsticks.append(name)


def main() -> None:
    parser = parser_with_sides(__doc__)
    parser.add_argument("--sentences", type=int, default=8, help="how many; after 8 they repeat")
    parser.add_argument("--busy", type=int, default=0, help="also time beside N busy processes")
    parser.add_argument("--reference", action="store_true", help="speak in a reference's voice")
    arguments, flags = parser.parse_known_args()
    if arguments.sentences < 2:
        parser.error("quartiles need at least 2 sentences")
    texts = (HUNDRED_CHARACTERS * arguments.sentences)[: arguments.sentences]
    names = arguments.sides or default_sides(bool(arguments.baseline), arguments.busy)
    served = [name for name in names if name not in PEERS]
    with running_sides(served, arguments.baseline, flags) as servers:
        references = []
        if arguments.reference:
            audio = servers[served[0]].client.tts(prose(30), seed=1)
            references = [ServeReferenceAudio(audio=audio, text=prose(30))]
        speakers: dict[tuple[str, int], Speaker] = {}
        for name in names:
            if name in PEERS:
                speaker = partial(hear_peer, Peer(PEERS[name]))
            else:
                speaker = partial(servers[name].hear, seed=1, references=references)
            speaker(WARM_UP)
            for busy in {0, arguments.busy}:
                speakers[name, busy] = partial(hear_beside, busy, speaker)
        heard = in_turn(speakers, texts)
        for name in names:
            print_row(name, heard[name, 0], servers.get(name))
    print_ratios({name: heard[name, 0] for name in names})
    for name in names if arguments.busy else []:
        crowded = heard[name, arguments.busy]
        print_row(f"{name}, {arguments.busy} busy", crowded)
        print(f"{'':28} RTF over its idle value {ratio(crowded, heard[name, 0])}")


if __name__ == "__main__":
    main()
