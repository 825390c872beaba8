"""Mixing voices, as a weighted mean of their numbers."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from sonorant.engines.kokoro.network.model import MAX_PHONEMES, Network
from sonorant.engines.kokoro.prosody import F0Transform
from sonorant.engines.kokoro.voices import CalibratedVoice, Style


def mix_styles(styles: Sequence[Style], weights: Sequence[float]) -> Style:
    """The weights sum to one. The accent is that of the largest share, or the first of them."""
    prosodies = [style.prosody for style in styles]
    if any(prosody.ndim == 2 for prosody in prosodies):
        lengths = range(1, MAX_PHONEMES + 1)
        prosodies = [torch.stack([style.prosody_for(n) for n in lengths]) for style in styles]
    timbre = _weighted_sum([style.timbre for style in styles], weights)
    return Style(
        timbre, _weighted_sum(prosodies, weights), styles[weights.index(max(weights))].british
    )


def mix_cloned(
    network: Network, voices: Sequence[CalibratedVoice], weights: Sequence[float]
) -> CalibratedVoice:
    """For a mix with a cloned voice in it, whose likeness is not in its style."""
    style = mix_styles([voice.style for voice in voices], weights)
    norms = _weighted_sum([network.norms(voice.adain) for voice in voices], weights)
    settings = [
        torch.tensor([v.pace, v.pause, v.f0_transform.shift, v.f0_transform.stretch])
        for v in voices
    ]
    pace, pause, shift, stretch = _weighted_sum(settings, weights).tolist()
    gain = math.prod(voice.gain**weight for voice, weight in zip(voices, weights, strict=True))
    cloned = [(voice, w) for voice, w in zip(voices, weights, strict=True) if voice.adapters]
    centre = sum(w * voice.f0_transform.centre for voice, w in cloned) / sum(w for _, w in cloned)
    f0_transform, adain = F0Transform(centre, shift, stretch), network.adain(style.timbre, norms)
    adapters = tuple(adapter.scaled(w) for voice, w in cloned for adapter in voice.adapters)
    static_db = _weighted_sum([voice.static_db for voice in voices], weights)
    voice = CalibratedVoice(style, adain, f0_transform, pace, pause, gain, adapters, static_db)
    return replace(voice, contrast=sum(w * each.contrast for each, w in cloned))


def _weighted_sum(tensors: Sequence[Tensor], weights: Sequence[float]) -> Tensor:
    return torch.stack([w * tensor for tensor, w in zip(tensors, weights, strict=True)]).sum(0)
