"""The last touch to a cloned voice: a filter that closes what is left of the spectral gap.

The voice is rendered beside its references, and the gap is regressed on the decoder's features.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from sonorant.engines.kokoro.adapter import Adapter, rbf_kernel
from sonorant.engines.kokoro.analysis import BANDS, MelAnalysis, mel_power
from sonorant.engines.kokoro.matching.evidence import Comparison, static_gains
from sonorant.engines.kokoro.matching.reading import Example
from sonorant.engines.kokoro.network.model import WIDTH, Network
from sonorant.engines.kokoro.streaming import LEVEL_DBFS, WINDOW, VoiceStream
from sonorant.engines.kokoro.voices import CalibratedVoice
from sonorant.engines.stepping import Steps

AXES, MAX_KEYS = 64, 400
RIDGE = 0.6
STRENGTH = 1.2
"""Ridge regression shrinks the gains of sounds that it has not met. This undoes some of that."""
BASS_BANDS = 8
"""Gains fade out below 400 Hz, where bands resolve single harmonics and so follow the pitch."""
TRIAL_GAIN = 0.25
"""It keeps the trial rendering away from the filter's limiter."""


def with_filter(
    network: Network, voice: CalibratedVoice, comparisons: Sequence[Comparison], contrast: float
) -> Steps[CalibratedVoice]:
    """The voice with a postfilter, a filter after it, and constant gains that set its level."""
    voice, rendered = replace(voice, contrast=contrast), []
    for each in comparisons:
        rendered.append(replace(each, power=(yield from _render(network, voice, each.example))))
    gap_db = torch.cat([each.gap_db for each in rendered])
    adapter = fit_filter(torch.cat([x.decoded[x.pairs.synthetic_frames] for x in rendered]), gap_db)
    yield []
    static_db = static_gains(gap_db)
    filtered = [
        replace(x, power=x.power * 10 ** ((static_db + adapter(x.decoded)[:, WIDTH:]) / 10))
        for x in rendered
    ]
    rest_db = static_gains(torch.cat([each.unpaired_gap_db for each in filtered]))
    level = MelAnalysis(torch.cat([each.power for each in filtered]) * 10 ** (rest_db / 10)).level
    static_db += rest_db
    adapters = *voice.adapters, adapter
    return replace(voice, adapters=adapters, gain=1.0, static_db=static_db + LEVEL_DBFS - level)


def _render(network: Network, voice: CalibratedVoice, example: Example) -> Steps[Tensor]:
    frames, blocks = len(example.inputs), []
    stream = VoiceStream(network, example.inputs, range(frames), replace(voice, gain=TRIAL_GAIN))
    for start in range(0, frames, WINDOW):
        blocks.append((yield from stream.read(min(start + WINDOW, frames))))
        yield []
    return mel_power(torch.cat(blocks) / TRIAL_GAIN)


def fit_filter(features: Tensor, gap_db: Tensor) -> Adapter:
    """Kernel ridge regression. Frames are pooled around keys, so any number of them will do."""
    centre = features.mean(0)
    scale = 1 / ((features.std(0, correction=0) + 0.01) * features.shape[1] ** 0.5)
    scores = (features - centre) * scale
    axes = torch.linalg.eigh(scores.T @ scores).eigenvectors[:, -AXES:]
    points = scores @ axes
    seeds = points[torch.linspace(0, len(points) - 1, min(len(points), MAX_KEYS)).long()]
    _, nearest = torch.unique(torch.cdist(points, seeds).argmin(1), return_inverse=True)
    counts = torch.bincount(nearest)

    def pooled(rows: Tensor) -> Tensor:
        sums = torch.zeros(len(counts), rows.shape[1]).index_add_(0, nearest, rows)
        return sums / counts[:, None]

    keys = pooled(points)
    gram = rbf_kernel(keys, keys) + torch.diag(RIDGE / counts)
    weights = STRENGTH * torch.linalg.solve(gram, pooled(gap_db) - gap_db.mean(0))
    weights *= (torch.arange(BANDS) / BASS_BANDS).clamp(max=1)
    projection = scale[:, None] * axes
    return Adapter({"centre": centre, "projection": projection, "keys": keys, "weights": weights})
