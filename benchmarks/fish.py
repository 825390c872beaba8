"""Fish Speech 1.5 at its real size, on random weights, beside the publisher's code.

python -m benchmarks.fish [--runs N] [--no-peer] [--no-compile] [none] [int8]
"""

import argparse
import io
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import TypeVar

import numpy as np
import soundfile
import torch
from torch import Tensor

from benchmarks.fish_checkpoint import save_real_size_checkpoint
from benchmarks.fish_peer import Peer
from benchmarks.server import listen
from benchmarks.texts import HUNDRED_CHARACTERS
from sonorant.engines.catalogue import find_model
from sonorant.engines.fish.codec import FRAME_SAMPLES, SAMPLE_RATE
from sonorant.engines.fish.engine import FishEngine
from sonorant.engines.fish.model import FishTurn, decode_step
from sonorant.engines.fish.prompt import text_rows
from sonorant.engines.hub import cache_folder
from sonorant.engines.interface import Sampling
from sonorant.engines.lm.sampling import new_rng
from sonorant.synthesis.synthesizer import Synthesizer
from sonorant_client import Client
from sonorant_client.schema import ServeReferenceAudio
from tests.support.fish.small_codec import seeded_clip, seeded_codes
from tests.support.serving import IsolatedSettings, serving

FRAMES = 123
REFERENCE_FRAMES = 108
TRANSCRIPT = "Five seconds of reference speech."
TEXT = HUNDRED_CHARACTERS[0]
JOBS = 4
COMPARED_FRAMES = 16

T = TypeVar("T")


def fix_turn_length(engine: FishEngine) -> None:
    """Random weights never end a turn, so this ends each after `FRAMES`."""

    def advance_or_end(turns: Sequence[FishTurn]) -> None:
        decode_step(engine.model, turns)
        for turn in turns:
            if turn.length > FRAMES:
                turn.last = text_rows([engine.model.template.end])[0]

    engine.advance = advance_or_end


def prefilled_turns(engine: FishEngine, count: int) -> list[FishTurn]:
    model = engine.model
    voice = model.template.voice([(TRANSCRIPT, seeded_codes(REFERENCE_FRAMES))])
    prompt = torch.cat([voice, model.template.request(TEXT)])
    caches = [model.slow.new_cache() for _ in range(count)]
    for cache in caches:
        list(engine.prefiller.load_prefix(prompt[:-1], cache))
    head = model.speech_head
    return [FishTurn(prompt, cache, head, Sampling(), new_rng(n)) for n, cache in enumerate(caches)]


@torch.inference_mode()
def model_rate(engine: FishEngine, jobs: int) -> float:
    turns = prefilled_turns(engine, jobs)
    began = time.perf_counter()
    for _ in range(FRAMES):
        decode_step(engine.model, turns)
    return jobs * FRAMES / (time.perf_counter() - began)


@torch.inference_mode()
def forced_logits(engine: FishEngine) -> np.ndarray:
    """The logits of the 1,000 codes in every column, while the model is fed fixed frames."""
    (turn,) = prefilled_turns(engine, 1)
    model, found = engine.model, []
    for row in model.template.frames(seeded_codes(COMPARED_FRAMES)):

        def sample(column: int, logits: Tensor, ids: Tensor, row: Tensor = row) -> Tensor:
            found.append(logits[0, :1000])
            return row[None, column, None]

        turn.append(model.decode_rows(turn.last[None], [turn.cache], turn.head, sample)[0])
    return torch.stack(found).numpy()


def served_figures(
    folder: Path, engine: FishEngine, runs: int
) -> tuple[float, float, float, float]:
    """First audio, starvation, and the frames a second of one request and of several at once."""
    wav = io.BytesIO()
    soundfile.write(wav, seeded_clip(REFERENCE_FRAMES * FRAME_SAMPLES), SAMPLE_RATE, format="WAV")
    references = [ServeReferenceAudio(audio=wav.getvalue(), text=TRANSCRIPT)]
    with TemporaryDirectory() as voices, ThreadPoolExecutor(JOBS) as pool:
        options = IsolatedSettings(voices=Path(voices))
        synthesizer = Synthesizer([find_model(str(folder))], lambda _: engine, options)
        synthesizer.start()
        synthesizer.wait_until_ready()
        with serving(synthesizer) as url, Client(url) as client:

            def together() -> float:
                began = time.perf_counter()
                sizes = pool.map(
                    lambda _: len(client.tts(TEXT, references=references)), range(JOBS)
                )
                return sum(sizes) / 2 / FRAME_SAMPLES / (time.perf_counter() - began)

            next(iter(client.stream(TEXT, references=references)))  # Prepares the voice.
            heard = [listen(client.stream(TEXT, references=references)) for _ in range(runs)]
            several = median(together() for _ in range(runs))
        synthesizer.close()
    alone = SAMPLE_RATE / FRAME_SAMPLES / median(each.rtf for each in heard)
    return median(h.first_audio for h in heard), median(h.starved for h in heard), alone, several


def on_temporary_thread(work: Callable[..., T], *arguments: object) -> T:
    """In a server only the worker computes. A second thread's idle OpenMP team would slow it."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work, *arguments).result()


def measure(
    folder: Path, quantize: str, options: argparse.Namespace, exact: np.ndarray
) -> list[float]:
    load = find_model(str(folder)).load
    loaded = on_temporary_thread(load, "cpu", "auto", not options.no_compile, quantize)
    logits = on_temporary_thread(forced_logits, loaded)
    rates = [
        [on_temporary_thread(model_rate, loaded, jobs) for jobs in (1, JOBS)]
        for _ in range(options.runs)
    ]
    one, several = map(median, zip(*rates, strict=True))
    fix_turn_length(loaded)
    first, starved, served, served_several = served_figures(folder, loaded, options.runs)
    print(
        f"{quantize:5} model {one:.1f} frames/s, {JOBS} jobs {several:.1f} ({several / one:.2f}x); "
        f"served {served:.1f}, {JOBS} jobs {served_several:.1f} ({served_several / served:.2f}x); "
        f"first audio {first:.2f} s, starved {starved:.2f} s; "
        f"logit error {(logits - exact).std() / exact.std():.1%}, "
        f"same best code {(logits.argmax(1) == exact.argmax(1)).mean():.0%}"
    )
    return [one, served, first]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("quantize", nargs="*", default=["none", "int8"])
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--no-compile", action="store_true")
    options = parser.parse_args()
    folder = on_temporary_thread(save_real_size_checkpoint, cache_folder() / "fish-random-weights")
    load = find_model(str(folder)).load
    exact = on_temporary_thread(lambda: forced_logits(load("cpu", "fp32", False)))
    ours = {name: measure(folder, name, options, exact) for name in options.quantize}
    if options.no_peer:
        return
    peer = Peer(folder, TEXT, TRANSCRIPT, seeded_codes(REFERENCE_FRAMES)).time_best(FRAMES)
    print(
        f"peer  model {peer.frames_per_second:.2f} frames/s in {peer.precision}; "
        f"with prefill ({peer.prefill:.1f} s) and codec {FRAMES / peer.total:.2f}; "
        f"first audio {peer.total:.1f} s"
    )
    for name, (one, served, first) in ours.items():
        print(
            f"{name:5} model {one / peer.frames_per_second:.1f}x, "
            f"served {served * peer.total / FRAMES:.1f}x, first audio {peer.total / first:.0f}x"
        )


if __name__ == "__main__":
    main()
