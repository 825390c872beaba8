"""Refining the instant voice: gradient descent on its adapter's head and the generator's norms."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

import torch
from torch import Tensor

from sonorant.engines.interface import Progress
from sonorant.engines.kokoro.adapter import Adapter
from sonorant.engines.kokoro.matching.evidence import Comparison
from sonorant.engines.kokoro.matching.loss import SPAN, Excerpt, speech_shares
from sonorant.engines.kokoro.matching.muon import Muon
from sonorant.engines.kokoro.matching.offsets import AdaptableNorms
from sonorant.engines.kokoro.matching.wav2vec2 import Wav2Vec2
from sonorant.engines.kokoro.network.model import FRAME_RATE, Network
from sonorant.engines.kokoro.voices import CalibratedVoice
from sonorant.engines.parallel import side_by_side
from sonorant.engines.stepping import Steps
from sonorant.errors import NoImprovement

STEPS_FOR_10_SECONDS, BATCH = 135, 2
"""The steps grow with the square root of the speech's length. Each learns from `BATCH` excerpts."""
EXCERPTS_PER_SECOND, MAX_EXCERPTS = 5, 100
"""Each excerpt keeps a few megabytes that no step changes."""
MIN_SECONDS = 2.0
NORM_RATE, BIAS_RATE, MATRIX_RATE, WARM_UP_STEPS = 0.018, 1e-3, 3e-3, 3
PROGRESS = 0.1, 0.9
"""The part of a refinement's progress that is made here."""


def adapt(
    network: Network, features: Wav2Vec2, voice: CalibratedVoice, comparisons: Sequence[Comparison]
) -> Steps[CalibratedVoice]:
    """Raises `NoImprovement` if there is too little speech, or if the loss does not fall."""
    excerpts = [Excerpt(network, features, *place) for place in _places(comparisons)]
    norms = AdaptableNorms(network, voice.adain)
    tensors, offsets = voice.adapters[0].tensors, norms.zero_offsets().requires_grad_()
    head = {n: x.clone().requires_grad_() for n, x in tensors.items() if n.startswith("head.")}
    adapter, leaves = Adapter({**tensors, **head}), [offsets, *head.values()]

    def learn(excerpt: Excerpt, seed: int) -> Steps[Sequence[Tensor]]:
        """The loss, then the gradients. Their mode is the thread's, so it is off at each yield."""
        with torch.enable_grad():
            rendered = excerpt.render(adapter, norms.moved(offsets))
        yield []
        with torch.enable_grad():
            samples = rendered.detach().requires_grad_()
            loss = excerpt.loss(samples, torch.Generator().manual_seed(seed))
            of_samples = torch.autograd.grad(loss, samples)
        yield []
        return loss.detach(), *torch.autograd.grad(rendered, leaves, of_samples)

    seconds = sum(len(each.example.inputs) for each in comparisons) / FRAME_RATE
    steps = round(STEPS_FOR_10_SECONDS * math.sqrt(seconds / 10))
    optimisers, order = _optimisers(offsets, leaves[1:]), _shuffled(len(excerpts))
    rates = [(group, group["lr"]) for each in optimisers for group in each.param_groups]
    losses = torch.zeros(steps)
    for step in range(steps):
        jobs = [learn(excerpts[next(order)], step * BATCH + n) for n in range(BATCH)]
        results = yield from side_by_side(jobs)
        losses[step], *slopes = (torch.stack(x).sum(0) for x in zip(*results, strict=True))
        for leaf, slope in zip(leaves, slopes, strict=True):
            leaf.grad = slope
        for group, rate in rates:
            group["lr"] = rate * min(1, (step + 1) / WARM_UP_STEPS, 2 * (1 - step / steps))
        for optimiser in optimisers:
            optimiser.step()
        yield [Progress(PROGRESS[0] + step / steps * (PROGRESS[1] - PROGRESS[0]))]
    early, late = (half.mean() for half in losses.chunk(2))
    if not late < early:
        raise NoImprovement("it came no closer: record about 10 s of clear speech in a quiet room")
    adapter = Adapter({name: x.detach() for name, x in adapter.tensors.items()})
    return replace(voice, adain=norms.moved(offsets.detach()), adapters=(adapter,))


def _places(comparisons: Sequence[Comparison]) -> Iterator[tuple[Comparison, int]]:
    """Where the excerpts start, spread evenly over the speech."""
    comparisons = [each for each in comparisons if len(each.example.inputs) >= SPAN]
    shares = [speech_shares(each.example) for each in comparisons]
    seconds = [float(own.sum()) / FRAME_RATE for own in shares]
    if sum(seconds) + SPAN / FRAME_RATE < MIN_SECONDS:
        raise NoImprovement(f"refining needs {MIN_SECONDS:g} s of speech: record about 10 s")
    density = min(EXCERPTS_PER_SECOND, MAX_EXCERPTS / sum(seconds))
    for comparison, own, length in zip(comparisons, shares, seconds, strict=True):
        totals, number = (own**3).cumsum(0), math.ceil(density * length)
        starts = torch.searchsorted(totals, (0.5 + torch.arange(number)) / number * totals[-1])
        yield from ((comparison, start) for start in starts.tolist())


def _shuffled(size: int) -> Iterator[int]:
    for seed in count():
        yield from torch.randperm(size, generator=torch.Generator().manual_seed(seed)).tolist()


def _optimisers(offsets: Tensor, head: Sequence[Tensor]) -> list[torch.optim.Optimizer]:
    """Muon fits the matrices in far fewer steps than Adam does."""
    biases, matrices = ([x for x in head if x.ndim == ndim] for ndim in (1, 2))
    groups = [{"params": [offsets], "lr": NORM_RATE}, {"params": biases, "lr": BIAS_RATE}]
    muon = Muon(matrices, MATRIX_RATE, momentum=0.85, iterations=3)
    return [torch.optim.Adam(groups, betas=(0.8, 0.98)), muon]
