import pytest
import torch

from sonorant.engines.kokoro.matching.muon import Muon


@pytest.mark.parametrize("shape", [(16, 40), (40, 16), (24, 24)])
def test_muon_takes_the_steps_that_torchs_does(shape):
    rng = torch.Generator().manual_seed(0)
    start = torch.randn(shape, generator=rng)
    ours, theirs = start.clone(), start.clone()
    optimisers = [
        Muon([ours], 0.01, momentum=0.85, iterations=3, weight_decay=0.5),
        torch.optim.Muon([theirs], 0.01, 0.5, 0.85, ns_steps=3, adjust_lr_fn="match_rms_adamw"),
    ]
    for _ in range(5):
        ours.grad = theirs.grad = torch.randn(shape, generator=rng)
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()
