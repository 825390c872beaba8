"""Higgs's layers on the path of CUDA graphs, traced on the CPU."""

import torch

from sonorant.engines.higgs.codec import CODEBOOKS
from sonorant.engines.higgs.model import HiggsLM, read_model_config
from sonorant.engines.lm.backend import MAX_BATCH, Backend
from tests.support.tracing import trace_compiles


def test_one_graph_copies_no_weights_and_gives_the_eager_logits(folder, engine, monkeypatch):
    traces = trace_compiles(monkeypatch)
    backend = Backend(torch.device("cpu"), torch.float32, 16, graphs=True)
    config = read_model_config(folder / "config.json")
    compiled = HiggsLM(config, folder / "model.safetensors", backend)

    @torch.inference_mode()
    def decode(model):
        caches = [model.new_cache() for _ in range(2)]
        for text, cache in zip(("Hi.", "A longer line."), caches, strict=True):
            model(engine.template.request(text)[None], [cache])
        return [model.logits([[code] * CODEBOOKS] * 2, caches) for code in range(3)]

    torch.testing.assert_close(decode(compiled), decode(engine.model), atol=1e-4, rtol=1e-4)
    assert traces.copied_inputs == [[(MAX_BATCH,), (MAX_BATCH, config.hidden_size)]]
