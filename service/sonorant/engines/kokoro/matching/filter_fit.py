"""Fitting the envelope filter: rendering a voice beside its references, and regressing the gap."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

from sonorant.engines.kokoro.analysis import (
    BANDS,
    MelAnalysis,
    bands_between,
    dct_basis,
    decibels,
    mel_power,
)
from sonorant.engines.kokoro.envelope import EnvelopeFilter, rbf_kernel
from sonorant.engines.kokoro.matching.reading import Example
from sonorant.engines.kokoro.matching.room import Room
from sonorant.engines.kokoro.network.model import Network, RenderStream
from sonorant.engines.kokoro.streaming import LEVEL_DBFS, WINDOW
from sonorant.engines.kokoro.voices import CalibratedVoice
from sonorant.engines.stepping import Steps

AXES, MAX_KEYS = 64, 400
RIDGE = 0.6
STRENGTH = 1.2
"""Ridge regression shrinks the gains of sounds that it has not met. This undoes some of that."""
FLOOR = 1e-7
"""A relative power. Differences below it are not heard."""
MAX_STATIC_DB, STATIC_CEPSTRA = 15.0, 10
"""The constant gain is kept smooth, because its fine detail is mostly the room's."""
BASS_BANDS = 8
"""Gains fade out below 400 Hz, where bands resolve single harmonics and so follow the pitch."""
MAX_TREBLE_CUT_DB = 8.0


def with_filter(
    network: Network, voice: CalibratedVoice, examples: Sequence[Example], max_frames: int
) -> Steps[CalibratedVoice]:
    """The voice with a filter, which also sets its level, from that many network frames of each."""
    parts = []
    for example in examples:
        parts.append((yield from _compare(network, voice, example, max_frames)))
    envelope = yield from fit_envelope(*map(torch.cat, zip(*parts, strict=True)))
    return replace(voice, envelope=envelope, gain=1.0)


def _compare(
    network: Network, voice: CalibratedVoice, example: Example, max_frames: int
) -> Steps[tuple[Tensor, Tensor, Tensor]]:
    """For each pair of frames: the decoder's features, our power, and the reference's gain over it.

    Only the paired frames and their neighbours are rendered, so pauses cost nothing.
    """
    pairs = example.pairs
    wanted = torch.zeros(1, len(example.inputs)).index_fill_(1, pairs.synthetic_frames // 2, 1)
    frames = max_pool1d(wanted, 3, 1, 1)[0].nonzero()[:max_frames, 0]
    stream = RenderStream(network, example.inputs.select(frames), range(len(frames)), voice.adain)
    blocks = []
    for start in range(0, len(frames), WINDOW):
        blocks.append((yield from stream.read(min(start + WINDOW, len(frames)))).cpu())
        yield []
    kept = pairs.synthetic_frames // 2 <= frames[-1]
    ours = pairs.synthetic_frames[kept]
    rows = 2 * torch.searchsorted(frames, ours // 2) + ours % 2
    rendered, reference = mel_power(torch.cat(blocks)), pairs.reference
    bands = bands_between(*reference.bandwidth)
    power, heard = rendered[rows], Room.of(reference).smear(rendered)[rows, bands]
    theirs = reference.relative_power[pairs.reference_frames[kept], bands]
    # A telephone's speech level lacks the bass, so the levels are matched where both have sound.
    scaled = heard * theirs.sum() / heard.sum()
    # With the reference's room and noise added to ours, the filter has no reason to make them.
    gap_db = torch.zeros_like(power)
    gap_db[:, bands] = decibels(theirs + FLOOR) - decibels(scaled + reference.noise[bands] + FLOOR)
    top = gap_db[:, bands.stop - 3 : bands.stop].mean(1, keepdim=True)
    gap_db[:, bands.stop :] = top.clamp(-MAX_TREBLE_CUT_DB, 0)
    return stream.features.cpu()[rows], power, gap_db


def fit_envelope(features: Tensor, power: Tensor, gap_db: Tensor) -> Steps[EnvelopeFilter]:
    """Kernel ridge regression. Frames are pooled around keys, so any number of them will do."""
    centre = features.mean(0)
    scale = 1 / ((features.std(0, correction=0) + 0.01) * features.shape[1] ** 0.5)
    scores = (features - centre) * scale
    axes = torch.linalg.eigh(scores.T @ scores).eigenvectors[:, -AXES:]
    yield []
    points = scores @ axes
    seeds = points[torch.linspace(0, len(points) - 1, min(len(points), MAX_KEYS)).long()]
    _, nearest = torch.unique(torch.cdist(points, seeds).argmin(1), return_inverse=True)
    counts = torch.bincount(nearest)

    def pooled(rows: Tensor) -> Tensor:
        sums = torch.zeros(len(counts), rows.shape[1]).index_add_(0, nearest, rows)
        return sums / counts[:, None]

    keys, static_db = pooled(points), gap_db.mean(0)
    gram = rbf_kernel(keys, keys) + torch.diag(RIDGE / counts)
    weights = STRENGTH * torch.linalg.solve(gram, pooled(gap_db) - static_db)
    weights *= (torch.arange(BANDS) / BASS_BANDS).clamp(max=1)
    basis = dct_basis(BANDS, STATIC_CEPSTRA)
    static_db = static_db.clamp(-MAX_STATIC_DB, MAX_STATIC_DB) @ basis @ basis.T
    fitted = EnvelopeFilter(centre, scale[:, None] * axes, keys, weights, static_db)
    level = MelAnalysis(power * 10 ** (fitted.gains_db(features) / 10)).level
    return replace(fitted, static_db=static_db + LEVEL_DBFS - level)
