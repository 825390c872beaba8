"""Higgs's layers on the path of CUDA graphs, traced on the CPU."""

import torch

from sonorant.engines.higgs import engine as higgs
from sonorant.engines.higgs.codec import CODEBOOKS
from sonorant.engines.lm.backend import MAX_BATCH, Backend
from tests.support.driving import load
from tests.support.tracing import trace_compiles


def test_one_graph_copies_no_weights_and_gives_the_eager_logits(folder, engine, monkeypatch):
    traces = trace_compiles(monkeypatch)
    backend = Backend(torch.device("cpu"), torch.float32, 16, graphs=True)
    monkeypatch.setattr(higgs, "choose_backend", lambda options: backend)
    compiled = load(folder).model

    @torch.inference_mode()
    def decode(model):
        caches = [model.new_cache() for _ in range(2)]
        for text, cache in zip(("Hi.", "A longer line."), caches, strict=True):
            model(engine.template.request(text)[None], [cache])
        return [model.logits([[code] * CODEBOOKS] * 2, caches) for code in range(3)]

    torch.testing.assert_close(decode(compiled), decode(engine.model), atol=1e-4, rtol=1e-4)
    assert traces.copied_inputs == [[(MAX_BATCH,), (MAX_BATCH, 64)]]
