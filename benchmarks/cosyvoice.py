"""CosyVoice2 beside the publisher's streaming mode: 10 s of speech after a 5 s reference.

python -m benchmarks.cosyvoice [default] [int8]
"""

import io
import sys
import threading
import time
from importlib import import_module
from pathlib import Path
from statistics import median

import soundfile
import torch

from benchmarks.cosyvoice_checkpoint import TOKENS, save_real_size_checkpoint
from benchmarks.server import HEADER, RATE, listen, running_server
from sonorant.engines.cosyvoice.flow.encoder import CODES, TOKENS_PER_SECOND
from sonorant.engines.hub import cache_folder
from sonorant_client import ServeReferenceAudio
from tests.support.cosyvoice.cases import REAL_CONFIG, reference_samples
from tests.support.cosyvoice.reference import (
    reference_flow,
    reference_front_end,
    reference_hift,
    reference_model,
)

PATHS = {"default": [], "int8": ["--quantize", "int8"]}
RUNS, REFERENCE_OPENINGS = 5, 3
SECONDS = TOKENS / TOKENS_PER_SECOND

# With the stand-in tokenizer these take 21 and 38 tokens, a little more than such speech has.
TRANSCRIPT = "This is how my voice sounds today."
TEXT = "The morning train was late again and we walked along the river."
REFERENCE = reference_samples(16_000, seconds=5)


class Publisher:
    """Its own streaming loop, called directly, with the voice's features already made."""

    def __init__(self, folder: Path) -> None:
        parts = reference_model(REAL_CONFIG), reference_flow(), reference_hift()
        self._model = import_module("cosyvoice.cli.model").CosyVoice2Model(*parts)
        self._model.load(*(folder / name for name in ("llm.pt", "flow.pt", "hift.pt")))
        self._inputs = reference_front_end(folder).frontend_zero_shot(
            TEXT, TRANSCRIPT, torch.from_numpy(REFERENCE)[None], 24_000, ""
        )

    def whole(self) -> tuple[float, float]:
        """First audio and RTF."""
        asked = time.perf_counter()
        blocks = [(time.perf_counter() - asked, block["tts_speech"]) for block in self._stream()]
        assert sum(block.numel() for _, block in blocks) == SECONDS * 24_000
        return blocks[0][0], blocks[-1][0] / SECONDS

    def opening(self) -> float:
        """First audio alone."""
        before, asked = set(threading.enumerate()), time.perf_counter()
        next(self._stream())
        seconds = time.perf_counter() - asked
        # Its language model runs on a thread, which only the end of the turn can stop.
        self._model.llm.sampling_ids = lambda *_, **__: torch.tensor(CODES)
        for thread in set(threading.enumerate()) - before:
            thread.join()
        del self._model.llm.sampling_ids
        return seconds

    def _stream(self):
        return self._model.tts(**self._inputs, stream=True)


def time_publisher(folder: Path) -> tuple[float, float]:
    """Its best first audio, so that warming up is not held against it."""
    publisher = Publisher(folder)
    openings = [publisher.opening() for _ in range(REFERENCE_OPENINGS - 1)]
    opening, rtf = publisher.whole()
    shown = ", ".join(f"{seconds:.2f}" for seconds in (*openings, opening))
    print(f"publisher  first audio {shown} s  RTF {rtf:.2f}", flush=True)
    return min(*openings, opening), rtf


def time_ours(folder: Path, path: str, their_first_audio: float, their_rtf: float) -> None:
    file = io.BytesIO()
    soundfile.write(file, REFERENCE, 16_000, format="WAV")
    voice = [ServeReferenceAudio(audio=file.getvalue(), text=TRANSCRIPT)]
    with running_server("--model", str(folder), *PATHS[path]) as server:
        chunks: list[bytes] = []
        stream = server.client.stream(TEXT, references=voice)
        uncached = listen(chunks.append(chunk) or chunk for chunk in stream)
        assert sum(map(len, chunks)) == HEADER + 2 * RATE * SECONDS
        runs = [server.hear(TEXT, references=voice) for _ in range(RUNS)]
        first_audio, rtf = median(run.first_audio for run in runs), median(run.rtf for run in runs)
        print(
            f"{path:10} first audio {first_audio:.2f} s {their_first_audio / first_audio:.1f}x"
            f"  RTF {rtf:.2f} {their_rtf / rtf:.1f}x"
            f"  starved {median(run.starved for run in runs):.2f} s"
            f"  new voice {uncached.first_audio:.2f} s"
            f"  healthy in {server.seconds_to_healthy:.0f} s  {server.megabytes:.0f} MB",
            flush=True,
        )


def main() -> None:
    folder = save_real_size_checkpoint(cache_folder() / "cosyvoice-random")
    theirs = time_publisher(folder)
    for path in sys.argv[1:] or ["default"]:
        time_ours(folder, path, *theirs)


if __name__ == "__main__":
    main()
