"""A simulation of how speech a second should grow with the cores, from figures measured on one.

    python -m benchmarks.cores

The real scheduler runs a recording of real Kokoro's steps on a simulated clock, with two callers
for each core. All that holds the GIL must take turns: a measured share of each step, of encoding
its audio, and all of the scheduler's own time. Memory bandwidth, shared caches and the cost of
passing the GIL on are left out, so real machines will do worse.
"""

import time
from functools import cache

import numpy as np

from benchmarks.gil import SENTENCES, gil_share, held_share
from sonorant.audio.encode import open_encoder
from sonorant.audio.shaping import Shaper
from sonorant.engines.catalogue import find_model
from sonorant.engines.interface import Audio, Done, NeedsText, Speak
from sonorant.scheduling.memory import MemoryPool
from sonorant.scheduling.policy import Scheduler
from sonorant.text.segmenter import Segmenter
from tests.support.driving import prepared
from tests.support.simulation import Job, Simulation

CORES = (1, 2, 4, 8, 16, 32)
KOKORO = find_model("kokoro")


def record(engine) -> tuple[list[tuple[float, float]], list[np.ndarray]]:
    """The work and the audio of each step of a passage, and its blocks."""
    segmenter = Segmenter(KOKORO.segment_sizes, KOKORO.languages)
    segmenter.feed(" ".join(SENTENCES[:5]))
    segmenter.flush()
    job, steps, blocks, events = engine.start(Speak(prepared(engine), seed=0)), [], [], []
    while not any(isinstance(event, Done) for event in events):
        if any(isinstance(event, NeedsText) for event in events):
            job.feed(segmenter.next_segment())
        began = time.thread_time()
        (events,) = engine.step([job])
        made = [event.samples for event in events if isinstance(event, Audio)]
        steps.append((time.thread_time() - began, sum(map(len, made)) / engine.sample_rate))
        blocks += made
    return steps, blocks


def encode(blocks: list[np.ndarray], sample_rate: int) -> None:
    shaper, encoder = Shaper(sample_rate, 44_100), open_encoder("wav", 44_100, None)
    for block in blocks:
        encoder.push(shaper.push(block))


@cache
def stretch(threads: int, share: float) -> float:
    """How much longer work takes when that many threads queue for one lock: mean value analysis."""
    in_line, cycle = 0.0, 1.0
    for count in range(1, threads + 1):
        at_lock = share * (1 + in_line)
        cycle = 1 - share + at_lock
        in_line = count * at_lock / cycle
    return cycle


def simulate(cores: int, steps: list[tuple[float, float]], share: float) -> tuple[float, float]:
    """Seconds of speech a second, and the scheduler's time as a share of the steps' work."""
    scheduler, spent = Scheduler(cores, cores, MemoryPool(0)), []
    decide = scheduler.next_steps

    def timed(now: float) -> list:
        began = time.thread_time()
        started = decide(now)
        spent.append(time.thread_time() - began)
        return started

    scheduler.next_steps = timed
    jobs = [Job(steps, at=0.001 * number) for number in range(2 * cores)]
    Simulation(scheduler, lambda _, work, __: work * stretch(len(scheduler.steps), share)).run(jobs)
    speech = sum(seconds for job in jobs for _, seconds in job.blocks)
    return speech / max(job.finished for job in jobs), sum(spent) / len(jobs) / jobs[0].all_work


def main() -> None:
    engine = KOKORO.load("cpu", "auto", True, threads=1)
    in_steps = gil_share(engine)
    steps, blocks = record(engine)
    began = time.thread_time()
    in_encoding = held_share(lambda: [encode(blocks, engine.sample_rate) for _ in range(20)])
    encoding = (time.thread_time() - began) / 20 / sum(work for work, _ in steps)
    print(f"The GIL is held for {in_steps:.1%} of a step, and {in_encoding:.0%} of encoding,")
    print(f"which adds {encoding:.1%} to the work")
    one = None
    for cores in CORES:
        _, deciding = simulate(cores, steps, in_steps)
        total = 1 + encoding + deciding
        share = (in_steps + in_encoding * encoding + deciding) / total
        speech, _ = simulate(cores, [(work * total, audio) for work, audio in steps], share)
        one = one or speech
        print(f"{cores:2} cores: {speech / one:4.1f}x one core, with the GIL held for {share:.1%}")


if __name__ == "__main__":
    main()
