"""The decoder that CUDA graphs replay, traced on the CPU."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

from sonorant.engines.lm import backend, static
from tests.lm.seeded import EXACT, SHAPE, build, noise
from tests.native.variants import threads
from tests.support.tracing import trace_compiles

GRAPHS = replace(EXACT, graphs=True)
ONE_LAYER = replace(SHAPE, layers=1)


@torch.inference_mode()
def test_one_graph_copies_no_weights_and_equals_eager_steps_as_sequences_come_and_go(monkeypatch):
    traces = trace_compiles(monkeypatch)
    monkeypatch.setattr(backend, "MAX_BATCH", 3)
    with torch.inference_mode(False):  # as when a model loads
        compiled, eager = build(GRAPHS, ONE_LAYER), build(EXACT, ONE_LAYER)
    assert isinstance(compiled, static.StaticDecoder)
    ours, theirs = ([decoder.new_cache() for _ in range(4)] for decoder in (compiled, eager))
    calls = [([0], 5), ([0], 1), ([1, 0], 2), ([2, 1, 0], 1), ([3, 2], 1), ([0, 1], 1), "rewind"]
    calls += [([1, 0], 1), ([0, 1, 2, 3], 1), ([3, 0], 1), ([2], 4), ([2, 3], 1)]
    for index, call in enumerate(calls):
        if call == "rewind":
            ours[0].truncate(2), theirs[0].truncate(2)
            ours[1].copy_from(ours[2], 2), theirs[1].copy_from(theirs[2], 2)
            continue
        members, steps = call
        x = noise(len(members), steps, SHAPE.dim, seed=index)
        found = compiled(x, [ours[member] for member in members])
        torch.testing.assert_close(found, eager(x, [theirs[member] for member in members]))
    assert traces.copied_inputs == [[(3,), (3, SHAPE.dim)]]


def test_one_graph_serves_any_thread_and_does_not_keep_its_model_alive(monkeypatch):
    @torch.inference_mode()
    def decode(decoder, count):
        with threads(count):
            return decoder(noise(1, 1, SHAPE.dim), [decoder.new_cache()])

    traces, results = trace_compiles(monkeypatch), []
    decoder = build(GRAPHS, ONE_LAYER)
    for count in (1, 2):
        with ThreadPoolExecutor(1) as worker:
            results.append(worker.submit(decode, decoder, count).result())
    assert torch.equal(*results)
    assert len(traces.copied_inputs) == 1
    weight = weakref.ref(decoder._eager.layers[0].attention_norm)
    del decoder
    gc.collect()
    assert weight() is None


def test_a_failed_compile_falls_back_to_eager_steps(monkeypatch, caplog):
    def without_triton(x, positions):
        raise RuntimeError("Cannot find a working triton installation.\nMore advice.")

    monkeypatch.setattr(torch, "compile", lambda *_, **__: without_triton)
    decoder, eager, x = build(GRAPHS), build(EXACT), noise(1, 1, SHAPE.dim)
    assert torch.equal(decoder(x, [decoder.new_cache()]), eager(x, [eager.new_cache()]))
    [warning] = caplog.messages
    assert "--no-compile" in warning and warning.endswith("triton installation.")


@pytest.mark.parametrize(("room", "slots"), [(0.5, 1), (3.5, 3), (100, 8)])
def test_a_large_model_gets_fewer_slots(monkeypatch, room, slots):
    slot_bytes = SHAPE.layers * 2 * SHAPE.kv_heads * 48 * SHAPE.head_dim * 4
    monkeypatch.setattr(static, "MAX_BUFFER_BYTES", int(room * slot_bytes))
    batches = set()

    def compile(step):
        return lambda x, positions: batches.add(len(x)) or step(x, positions)

    static.StaticDecoder(build(EXACT, positions=48), 8, compile).warm_up()
    assert batches == {slots}
