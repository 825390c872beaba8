"""The cloning engines beside other models: on any thread, with no shared state, and evictable."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy as np
import pytest
import torch

from sonorant.audio.clip import Clip
from sonorant.engines.interface import Prepare, Reference, Result, Speak
from sonorant.engines.reference_voices import read_reference
from tests.native.variants import threads
from tests.support.driving import Driven, load, segment

WREN = read_reference("wren").clip
REFERENCE = Reference(
    Clip(WREN.samples[: 2 * WREN.sample_rate], WREN.sample_rate), (segment("Hi."),)
)


@pytest.fixture(scope="module", params=["fish", "cosyvoice", "higgs", "sopro"])
def folder(request, tmp_path_factory):
    small = import_module(f"tests.support.{request.param}.small_checkpoint")
    return small.save_small_checkpoint(tmp_path_factory.mktemp(request.param))


def on_a_new_thread(work, count=1):
    """It must leave torch's thread-local modes as it found them."""

    def run():
        with threads(count):
            result = work()
        assert torch.is_grad_enabled() and not torch.is_inference_mode_enabled()
        assert not torch.overrides.has_torch_function((torch.zeros(1),))
        return result

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run).result()


def clone_and_speak(engine, step):
    def finished(driven):
        while not driven.done:
            step(driven)
        return driven

    events = finished(Driven(engine, Prepare((REFERENCE,)))).events
    voice = next(event.value for event in events if isinstance(event, Result))
    return finished(Driven(engine, Speak(voice, seed=1), "Go on.")).samples


def test_each_step_may_run_on_another_thread_and_torchs_generator_is_left_alone(folder):
    before = torch.get_rng_state()
    engine = on_a_new_thread(lambda: load(folder))
    moved = clone_and_speak(engine, lambda job: on_a_new_thread(job.step, 1 + job.steps % 2))
    assert torch.equal(torch.get_rng_state(), before)
    engine.limit_caches(0)
    # torch's own products may add in another order on more threads.
    np.testing.assert_allclose(moved, clone_and_speak(engine, Driven.step), atol=1e-4)
    assert moved.std() > 0.005


@pytest.fixture
def frozen_heap():
    """The collector then lists and scans only the objects that the test makes."""
    gc.freeze()
    yield
    gc.unfreeze()


def test_dropping_an_engine_frees_its_tensors(folder, frozen_heap):
    engine = load(folder, "auto")
    clone_and_speak(engine, Driven.step)
    made = [weakref.ref(x) for x in gc.get_objects() if issubclass(type(x), torch.Tensor)]
    assert len(made) > 100
    del engine
    gc.collect()
    assert [tensor.shape for each in made if (tensor := each()) is not None] == []
