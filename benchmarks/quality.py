"""Intelligibility and naturalness of each side, on the same seeded sentences.

    python -m benchmarks.quality [--sentences N] [--sides SIDE ...] [FLAG OF `serve` ...]

Differences are from the first side. The side `onnx` is ONNX Runtime with the same voice.
Each `--clone CLIP` adds two voices: the instant one, and one refinement that all sides share.
"""

import time
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from benchmarks.peer import Peer
from benchmarks.server import running_server
from benchmarks.sides import parser_with_sides, running_sides
from benchmarks.texts import ENGLISH, MANDARIN
from sonorant.audio.clip import Clip
from tests.support.judges import NaturalnessJudge, WordJudge, quality


def store_clones(clips: list[Path], folder: Path) -> dict[str, dict]:
    """The request's fields for each voice."""
    voices = {}
    with running_server(voices=folder) as server:
        for number, clip in enumerate(clips, 1):
            name = f"clone-{number}"
            server.client.add_voice(name, clip.read_bytes(), refine=True)
            while (voice := server.client.voice_state(name)).state != "refined":
                if voice.state == "failed":
                    raise SystemExit(f"{clip} could not be refined: {voice.error}")
                time.sleep(0.5)
            voices[f"{name}, instant"] = {"reference_id": name, "refine": False}
            voices[f"{name}, refined"] = {"reference_id": name}
    return voices


def report(
    sides: dict[str, list[Clip]], texts: list[str], words: WordJudge, naturalness: NaturalnessJudge
) -> None:
    first = None
    for name, clips in sides.items():
        scores = {
            "WER %": words.error_rate(clips, texts),
            "Distill-MOS": mean(map(naturalness.score, clips)),
            "DNSMOS": mean(map(quality, clips)),
        }
        first = first or scores
        cells = (f"{key} {score:.3f} ({score - first[key]:+.3f})" for key, score in scores.items())
        print(f"  {name:26}", *cells, sep="  ", flush=True)


def main() -> None:
    parser = parser_with_sides(__doc__)
    parser.add_argument("--sentences", type=int, default=len(ENGLISH), help="how many")
    parser.add_argument("--clone", type=Path, action="append", metavar="CLIP", help="a recording")
    parser.add_argument("--mandarin", action="store_true", help="also the last server's CER")
    parser.add_argument("--whisper", default="openai/whisper-small", help="the judge of words")
    arguments, flags = parser.parse_known_args()
    texts = ENGLISH[: arguments.sentences]
    names = arguments.sides or ["fp32", *(["baseline"] if arguments.baseline else []), "default"]
    served = [name for name in names if name != "onnx"]
    with TemporaryDirectory() as folder:
        clones = store_clones(arguments.clone, Path(folder)) if arguments.clone else {}
        with running_sides(served, arguments.baseline, ["--voices", folder, *flags]) as servers:
            english = {
                voice: {n: [s.clip(text, **fields) for text in texts] for n, s in servers.items()}
                for voice, fields in {"built-in": {}, **clones}.items()
            }
            mandarin = {
                voice: [servers[served[-1]].clip(text, reference_id=voice) for text in MANDARIN]
                for voice in (("wren", "oriole") if arguments.mandarin else ())
            }
    if "onnx" in names:
        peer = Peer("model.onnx")
        english["built-in"]["onnx"] = [peer.timed(text)[0] for text in texts]
    words, naturalness = WordJudge(arguments.whisper), NaturalnessJudge()
    print(f"{len(texts)} sentences, {sum(len(text.split()) for text in texts)} words")
    for voice, sides in english.items():
        print(voice)
        report({name: sides[name] for name in names if name in sides}, texts, words, naturalness)
    for voice, clips in mandarin.items():
        print(f"{voice:28}  Mandarin CER {words.error_rate(clips, MANDARIN, 'zh'):.1f}%")


if __name__ == "__main__":
    main()
