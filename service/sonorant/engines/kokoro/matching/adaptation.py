"""Adapting a voice's norms to its references by gradient descent, and checking that it helped."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from sonorant.engines.interface import Progress
from sonorant.engines.kokoro.matching.loss import EXCERPT_FRAMES, ExcerptLoss
from sonorant.engines.kokoro.matching.offsets import AdaptableNorms
from sonorant.engines.kokoro.network.layers import AdaINCache
from sonorant.engines.kokoro.network.model import FRAME_RATE, Network
from sonorant.engines.kokoro.voices import CalibratedVoice
from sonorant.engines.stepping import Steps
from sonorant.errors import NoImprovement

STEPS_FOR_10_SECONDS = 68
"""The steps grow with the square root of the references' length."""
LEARNING_RATE, WARM_UP_STEPS = 0.045, 3
SECONDS_PER_HELD_OUT, MAX_HELD_OUT = 4, 8
TOLERANCE = 1.05
"""A held-out excerpt counts as worse only past this factor, since its loss is noisy."""
PROGRESS = 0.1, 0.9
"""The part of a refinement's progress that is made here."""

Excerpt = tuple[ExcerptLoss, int]
"""An example's loss, and where the excerpt starts in it."""


def adapt(
    network: Network, voice: CalibratedVoice, losses: Sequence[ExcerptLoss]
) -> Steps[CalibratedVoice]:
    """Raises `NoImprovement` if the result does worse on most of the excerpts held out."""
    excerpts = [(loss, start) for loss in losses for start in range(len(loss.speech_shares))]
    seconds = (len(excerpts) + len(losses) * EXCERPT_FRAMES) / FRAME_RATE
    weights = torch.cat([loss.speech_shares for loss in losses]) ** 3
    held_out = _hold_out(weights, min(max(int(seconds / SECONDS_PER_HELD_OUT), 1), MAX_HELD_OUT))
    if not weights.any():
        raise NoImprovement("the instant voice stays, as refining needs at least 2 s of speech")
    steps = round(STEPS_FOR_10_SECONDS * math.sqrt(seconds / 10))
    norms = AdaptableNorms(network, voice.style.timbre, network.norms(voice.adain))
    adain = yield from _descend(norms, [excerpts[index] for index in _spread(weights, steps)])
    checked = [excerpts[index] for index in held_out]
    before = yield from _losses_of(voice.adain, checked)
    after = yield from _losses_of(adain, checked)
    # Excerpts are counted, not averaged, since one that is badly aligned would outweigh the rest.
    worse = sum(not new < TOLERANCE * old for old, new in zip(before, after, strict=True))
    if worse > len(checked) / 2:
        raise NoImprovement(
            f"the instant voice stays, as it is nearer than the refined one in {worse} of the "
            f"{len(checked)} excerpts that were held out"
        )
    return replace(voice, adain=adain)


def _hold_out(weights: Tensor, count: int) -> list[int]:
    """Pick the fullest excerpt of each stretch, and zero the weights of all that overlap them."""
    stretches = torch.arange(len(weights)).tensor_split(count)
    picked = [int(stretch[weights[stretch].argmax()]) for stretch in stretches if len(stretch)]
    for index in picked:
        weights[max(index - EXCERPT_FRAMES + 1, 0) : index + EXCERPT_FRAMES] = 0
    return picked


def _spread(weights: Tensor, count: int) -> list[int]:
    """Draw by weight. Steps of the golden ratio cover the speech more evenly than chance does."""
    quantiles = (0.5 + torch.arange(count) * (math.sqrt(5) - 1) / 2) % 1
    totals = weights.cumsum(0)
    indices: list[int] = torch.searchsorted(totals, quantiles * totals[-1]).tolist()
    return indices


def _descend(norms: AdaptableNorms, excerpts: Sequence[Excerpt]) -> Steps[AdaINCache]:
    """One step of Adam on each excerpt."""
    offsets = norms.zero_offsets()
    optimiser = torch.optim.Adam([offsets], betas=(0.8, 0.98))
    rng = torch.Generator().manual_seed(0)
    for step, excerpt in enumerate(excerpts):
        done = step / len(excerpts)
        rate = LEARNING_RATE * min(1, (step + 1) / WARM_UP_STEPS, 2 * (1 - done))
        optimiser.param_groups[0]["lr"] = rate
        offsets.grad = yield from gradient(norms, offsets, excerpt, rng)
        optimiser.step()
        yield [Progress(PROGRESS[0] + done * (PROGRESS[1] - PROGRESS[0]))]
    return norms.moved(offsets)


def gradient(
    norms: AdaptableNorms, offsets: Tensor, excerpt: Excerpt, rng: torch.Generator
) -> Steps[Tensor]:
    """Of the loss, with respect to the offsets. It takes three steps, to keep each one short."""
    (loss, start), offsets = excerpt, offsets.detach().requires_grad_()
    # Gradients are enabled only between yields, since the mode belongs to the thread.
    with torch.enable_grad():
        rendered = loss.render(start, norms.moved(offsets))
    yield []
    with torch.enable_grad():
        samples = rendered.detach().requires_grad_()
        (of_samples,) = torch.autograd.grad(loss(start, samples, rng), samples)
    yield []
    return torch.autograd.grad(rendered, offsets, of_samples)[0]


def _losses_of(adain: AdaINCache, excerpts: Sequence[Excerpt]) -> Steps[list[float]]:
    losses, rng = [], torch.Generator().manual_seed(0)
    for loss, start in excerpts:
        loss.forget_channel()
        losses.append(float(loss(start, loss.render(start, adain), rng)))
        yield []
    return losses
