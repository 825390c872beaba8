"""The speed and word errors of transcription through HTTP, beside faster-whisper in int8.

    python -m benchmarks.transcription FOLDER [--peer MODEL] [--sides ...] [FLAG OF `serve` ...]

FOLDER holds English recordings at 16 kHz, each a .flac with its true transcript in a .lab. Those of
up to 10 s are the short clips, and the others are joined into one long file. MODEL is the folder
that `ct2-transformers-converter --quantization int8` makes of the server's Whisper.
"""

import io
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import jiwer
import numpy as np
import psutil
import soundfile
from transformers import WhisperTokenizer

from benchmarks.server import RunningServer
from benchmarks.sides import in_turn, parser_with_sides, running_sides
from sonorant.engines.whisper.checkpoint import find_checkpoint

RATE = 16_000
SHORT_SECONDS = 10

Recording = tuple[np.ndarray, str]
Transcriber = Callable[[bytes], str]


def recordings(folder: Path) -> Iterator[Recording]:
    for path in sorted(folder.glob("*.flac")):
        yield soundfile.read(path, dtype="int16")[0], path.with_suffix(".lab").read_text()


def joined(parts: list[Recording], seconds: float) -> Recording:
    count = 1 + np.searchsorted(np.cumsum([len(part[0]) for part in parts]), seconds * RATE)
    samples, texts = zip(*parts[:count], strict=True)
    return np.concatenate(samples), " ".join(texts)


def as_wav(samples: np.ndarray) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, format="WAV")
    return file.getvalue()


def ours(server: RunningServer, language: str | None) -> Transcriber:
    return lambda audio: server.client.transcribe(audio, language=language).text


def peer(folder: Path, language: str | None) -> Transcriber:
    """Greedy, with no fallback to sampling, on every core."""
    from faster_whisper import WhisperModel

    cores = len(psutil.Process().cpu_affinity())
    model = WhisperModel(str(folder), "cpu", compute_type="int8", cpu_threads=cores)

    def transcribe(audio: bytes) -> str:
        samples = soundfile.read(io.BytesIO(audio), dtype="float32")[0]
        segments, _ = model.transcribe(samples, language, beam_size=1, temperature=0)
        return "".join(segment.text for segment in segments)

    return transcribe


def timed(transcribe: Transcriber, audio: bytes) -> tuple[float, str]:
    began = time.perf_counter()
    text = transcribe(audio)
    return time.perf_counter() - began, text


def compare(title: str, sides: dict[str, Transcriber], inputs: list[Recording]) -> None:
    """Speeds, and the words that differ, are against the first side."""
    tokenizer = WhisperTokenizer.from_pretrained(find_checkpoint("openai/whisper-base", None))
    timers = {name: partial(timed, side) for name, side in sides.items()}
    results = in_turn(timers, [as_wav(samples) for samples, _ in inputs])
    times = {name: np.array([each[0] for each in own]) for name, own in results.items()}
    texts = {name: [tokenizer.normalize(each[1]) for each in own] for name, own in results.items()}
    truth, first = [tokenizer.normalize(text) for _, text in inputs], next(iter(sides))
    seconds = np.mean([len(samples) for samples, _ in inputs]) / RATE
    print(f"{title}: {len(inputs)} of {seconds:.1f} s, {len(' '.join(truth).split())} words")
    for name in sides:
        print(
            f"  {name:14} mean {times[name].mean():.3f} s, median {np.median(times[name]):.3f} s,"
            f" {times[first].sum() / times[name].sum():.2f}x as fast in all"
            f" and {np.median(times[first] / times[name]):.2f}x at the median,"
            f" WER {jiwer.wer(truth, texts[name]):.2%},"
            f" {jiwer.wer(texts[first], texts[name]):.2%} of words differ",
            flush=True,
        )


def main() -> None:
    parser = parser_with_sides(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer", type=Path, metavar="MODEL", help="needs faster-whisper")
    parser.add_argument("--clips", type=int, default=40, help="how many short clips")
    parser.add_argument("--minutes", type=float, default=10, help="the length of the long file")
    parser.add_argument("--rounds", type=int, default=5, help="of the long file")
    parser.add_argument("--detect", action="store_true", help="do not give the language")
    arguments, flags = parser.parse_known_args()
    language = None if arguments.detect else "en"
    everything = list(recordings(arguments.folder))
    short = [each for each in everything if len(each[0]) <= SHORT_SECONDS * RATE]
    others = [each for each in everything if len(each[0]) > SHORT_SECONDS * RATE]
    names = arguments.sides or (["baseline", "default"] if arguments.baseline else ["default"])
    with running_sides(names, arguments.baseline, flags) as servers:
        sides = {"faster-whisper": peer(arguments.peer, language)} if arguments.peer else {}
        sides |= {name: ours(server, language) for name, server in servers.items()}
        for side in sides.values():
            side(as_wav(short[0][0]))
        if arguments.clips:
            compare("Short clips", sides, short[: arguments.clips])
        if arguments.rounds:
            compare("Long file", sides, [joined(others, 60 * arguments.minutes)] * arguments.rounds)


if __name__ == "__main__":
    main()
