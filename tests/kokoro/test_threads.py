"""Several threads share one engine, and no result depends on them."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle

import psutil
import pytest
import torch

from sonorant.audio.clip import Clip
from sonorant.engines.interface import Prepare, Reference, Refine, Result, Speak
from sonorant.engines.kokoro.arithmetic import tune
from sonorant.engines.kokoro.checkpoint import load_network
from sonorant.engines.kokoro.engine import Kokoro, load
from sonorant.engines.kokoro.matching import adaptation
from sonorant.engines.nn.fft_conv import FftConv
from sonorant.engines.parallel import torch_threads
from tests.support.driving import Driven, prepared, segment

SAID = "My grandfather kept bees, and was stung twice."
TEXT = "Heavy snow has closed the road to Zorblat."


def outcome(driven):
    values = [event.value for event in driven.events if isinstance(event, Result)]
    return [driven.samples.tobytes(), *(x.tobytes() for each in values for x in each.values())]


def alone(engine, job):
    with torch_threads(1):
        return outcome(Driven(engine, *job).finish())


def together(engine, jobs, counts):
    """At each step, every job moves to the next of the threads, and gets the next of the counts."""

    def step(driven, count):
        with torch_threads(count):
            driven.step()
            assert torch.is_grad_enabled() and torch.get_num_threads() == count

    def drive(driven):
        turns = zip(cycle(workers), cycle(counts))
        while not driven.done:
            worker, count = next(turns)
            worker.submit(step, driven, count).result()
        return outcome(driven)

    workers = [ThreadPoolExecutor(1) for _ in range(3)]
    with workers[0], workers[1], workers[2], ThreadPoolExecutor(len(jobs)) as drivers:
        return list(drivers.map(drive, [Driven(engine, *job) for job in jobs]))


@pytest.fixture(scope="module")
def voice(engine):
    return prepared(engine)


@pytest.fixture(scope="module")
def reference(engine, voice):
    samples = Driven(engine, Speak(voice, seed=0), SAID).finish().samples
    return Reference(Clip(samples, 22_000), (segment(SAID),))


def test_jobs_side_by_side_give_the_bytes_that_they_give_alone(
    engine, voice, reference, monkeypatch
):
    monkeypatch.setattr(adaptation, "STEPS_FOR_10_SECONDS", 4)
    jobs = [
        (Refine((reference,)),),
        (Speak(voice, seed=1), TEXT),
        (Speak(prepared(engine, reference), seed=2, speed=1.2), TEXT),
        (Speak(voice, seed=3), replace(segment("Hola, amigo. 你好"), language="es")),
        (Prepare((reference,)),),
        (Prepare(style=engine.find_style("rook")),),
    ]
    assert together(engine, jobs, (2, 1, 3, 7)) == [alone(engine, job) for job in jobs]


def test_packed_spectra_do_not_depend_on_the_threads_that_load_them(pipeline):
    conv = pipeline.network.generator.second.blocks[2].convs1[0]
    spectra = []
    for count in (1, 2, 7):
        with torch_threads(count):
            spectra.append(FftConv(conv, 32)._planes.numpy().tobytes())
    assert len(set(spectra)) == 1


@pytest.mark.parametrize("precision", ["int16", "fp32", "bf16"])
def test_each_precision_gives_one_result(pipeline, options, voice, precision):
    network = load_network(options)
    tune(network, network.device, replace(options, precision=precision))
    engine, job = Kokoro(replace(pipeline, network=network), options), (Speak(voice, 1), "Go on.")
    assert together(engine, [job], (2, 3)) == [alone(engine, job)]


def test_closing_ends_the_child_and_frees_the_weights_and_dictionaries(options, voice):
    others = set(psutil.Process().children())
    engine = load(replace(options, precision="fp32"))
    Driven(engine, Speak(voice), "Go, Zorblat.").finish()
    pipeline = engine._pipeline
    (child,) = set(psutil.Process().children()) - others
    held = [*pipeline.network.parameters(), pipeline.phonemiser._english]
    held.append(pipeline.phonemiser._g2p("zh")._dictionary.cedict)
    held, pipeline = [weakref.ref(each) for each in held], None
    gc.disable()  # A cycle would keep them until some later collection.
    try:
        engine.close()
        assert all(each() is None for each in held)
    finally:
        gc.enable()
    assert not child.is_running()
