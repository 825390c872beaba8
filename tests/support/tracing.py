"""Running the path of CUDA graphs on the CPU: torch traces a step as usual, but makes no code."""

from dataclasses import dataclass, field

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext


@dataclass
class Traces:
    copied_inputs: list[list[tuple[int, ...]]] = field(default_factory=list)
    """For each graph, the shapes of the inputs that a CUDA graph would copy at every replay."""

    def keep(self, graph, inputs):
        static = TracingContext.get().fw_metadata.static_input_indices
        self.copied_inputs.append(sorted(x.shape for n, x in enumerate(inputs) if n not in static))
        return graph


def trace_compiles(monkeypatch):
    """Make `torch.compile` record its graphs in the `Traces` that this returns."""
    traces, compile = Traces(), torch.compile
    backend = aot_autograd(fw_compiler=traces.keep, keep_inference_input_mutations=True)
    torch.compiler.reset()
    monkeypatch.setattr(
        torch, "compile", lambda step, mode, **options: compile(step, backend=backend, **options)
    )
    return traces
