"""Higgs beside `generate` in transformers: 2 s of speech in the voice of a 5 s reference.

python -m benchmarks.higgs FOLDER [generate none int8]     (see higgs_checkpoint.py)

Random weights never end a turn, which a server's warm-up would refuse, so this steps the engine.
"""

import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks.higgs_checkpoint import TEXT, TRANSCRIPT
from sonorant.audio.clip import Clip
from sonorant.engines.catalogue import find_model
from sonorant.engines.higgs.codec import CODEBOOKS
from sonorant.engines.higgs.prompt import DEFAULT_SCENE
from sonorant.engines.interface import Audio, Prepare, Reference, Result, Sampling, Speak
from tests.support.driving import Driven, segment
from tests.support.higgs.reference import Transformers, conversation

FRAMES = 50
STEADY_FRAMES = 24
RUNS = 3
CLIP = Clip(np.random.default_rng(0).uniform(-0.1, 0.1, 5 * 24_000).astype(np.float32), 24_000)


class Figures(NamedTuple):
    first_audio: float
    total: float
    frames_a_second: float
    """Once the prompt has been read. Ours includes the codec, which `generate` leaves for later."""
    longest_step: float


def generating(folder: Path) -> Callable[[], Figures]:
    theirs = Transformers(folder, torch.bfloat16)
    inputs = theirs.inputs(conversation(DEFAULT_SCENE, TRANSCRIPT, TEXT), [CLIP])
    options = {"do_sample": True, "temperature": 0.3, "top_k": 50, "top_p": 0.95}

    def run() -> Figures:
        began, times = time.perf_counter(), []
        clock = SimpleNamespace(put=lambda _: times.append(time.perf_counter()), end=lambda: None)
        rows = theirs.generate(inputs, max_new_tokens=FRAMES + CODEBOOKS, streamer=clock, **options)
        assert len(theirs.audio(rows)) == 960 * FRAMES
        total = time.perf_counter() - began
        return Figures(total, total, _steady(times), total)

    return run


def stepping(folder: Path, quantize: Any) -> Callable[[], Figures]:
    engine = find_model(str(folder)).load("cpu", "auto", True, quantize)
    preparing = Driven(engine, Prepare((Reference(CLIP, (segment(TRANSCRIPT),)),)))
    times = _step_times(preparing)
    print(f"  a new voice: {times[-1]:.1f} s, in steps of up to {np.diff(times).max():.2f} s")
    voice = next(event.value for event in preparing.events if isinstance(event, Result))

    def run() -> Figures:
        driven = Driven(engine, Speak(voice, sampling=Sampling(max_new_tokens=FRAMES)), TEXT)
        began = time.perf_counter()
        while not any(isinstance(event, Audio) for event in driven.events):
            driven.step()
        first = time.perf_counter() - began
        times = _step_times(driven)
        assert len(driven.samples) == 960 * FRAMES
        # The last two steps flush the codec and end the job.
        return Figures(first, first + times[-1], _steady(times[:-2]), np.diff(times).max())

    return run


def _step_times(driven: Driven) -> list[float]:
    began, times = time.perf_counter(), [0.0]
    while not driven.done:
        driven.step()
        times.append(time.perf_counter() - began)
    return times


def _steady(times: list[float]) -> float:
    return STEADY_FRAMES / (times[-1] - times[-1 - STEADY_FRAMES])


@torch.inference_mode()
def measure(folder: Path, name: str) -> None:
    print(name, flush=True)
    began = time.perf_counter()
    run = (generating if name == "generate" else partial(stepping, quantize=name))(folder)
    print(f"  ready after {time.perf_counter() - began:.0f} s")
    figures = Figures(*map(median, zip(*(run() for _ in range(RUNS)), strict=True)))
    print(*(f"  {name}: {value:.2f}" for name, value in figures._asdict().items()), sep="\n")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"  peak memory: {peak / 1e9:.1f} GB", flush=True)


def main() -> None:
    for name in sys.argv[2:] or ["generate", "none", "int8"]:
        # A process each, because two copies of the model may not fit.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(measure, Path(sys.argv[1]), name).result()


if __name__ == "__main__":
    main()
