"""First audio and real-time factor of each arithmetic, beside ONNX Runtime.

python -m benchmarks.speed [PATH ...]
"""

import sys
from statistics import median

from benchmarks.peer import FILES, Peer, segments
from benchmarks.server import running_server
from benchmarks.texts import HUNDRED_CHARACTERS

PATHS = {
    "default": [],
    "int16": ["--precision", "int16"],
    "no-compiler": ["--no-compile"],
    "fp32": ["--precision", "fp32"],
}


def time_peer(file: str) -> tuple[float, float]:
    peer = Peer(file)
    runs = [peer.timed(text) for text in HUNDRED_CHARACTERS]
    first_audio = median(seconds for _, seconds in runs)
    rtf = median(seconds / clip.seconds for clip, seconds in runs)
    cut = median(peer.timed(segments(text)[0].text)[1] for text in HUNDRED_CHARACTERS)
    print(
        f"{file:22} first audio {first_audio * 1e3:5.0f} ms         RTF {rtf:.3f}         "
        f"given our first segment {cut * 1e3:.0f} ms"
    )
    return first_audio, rtf


def time_ours(path: str, peer_first_audio: float, peer_rtf: float) -> None:
    with running_server(*PATHS[path]) as server:
        runs = [server.hear(text) for text in HUNDRED_CHARACTERS * 2]
        first_audio, rtf = median(run.first_audio for run in runs), median(run.rtf for run in runs)
        print(
            f"{path:22} first audio {first_audio * 1e3:5.0f} ms"
            f" {peer_first_audio / first_audio:5.1f}x"
            f"  RTF {rtf:.3f} {peer_rtf / rtf:4.1f}x   underruns {sum(r.starved > 0 for r in runs)}"
            f"  healthy in {server.seconds_to_healthy:.1f} s  {server.megabytes:.0f} MB"
        )


def main() -> None:
    first_audios, rtfs = zip(*map(time_peer, FILES), strict=True)
    for path in sys.argv[1:] or PATHS:
        time_ours(path, min(first_audios), min(rtfs))


if __name__ == "__main__":
    main()
