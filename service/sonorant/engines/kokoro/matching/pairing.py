"""Finding the rows at which our speech and a reference make the same sound."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sonorant.engines.kokoro.matching.alignment import align
from sonorant.engines.kokoro.matching.recording import Recording

MISFIT = 0.48
"""The mean distance along an alignment above which the two are not saying the same words."""
LONGEST_GAP = 16
"""Rows of a pause that count toward the pace."""


@dataclass(frozen=True)
class Pairing:
    own: Recording
    reference: Recording
    own_rows: Tensor
    reference_rows: Tensor
    in_order: bool
    """Whether the words matched, so that the pairs are an alignment."""

    def rows_taken(self) -> tuple[int, int]:
        """How long we and the reference take over the same words."""
        own, reference = (
            int(rows.diff().clamp(max=LONGEST_GAP).sum())
            for rows in (self.own_rows, self.reference_rows)
        )
        return own, reference


def pair_by_words(own: Recording, reference: Recording, *, whole: bool) -> Pairing | None:
    """None if `own` does not say what the reference says, or, unless `whole`, how it begins."""
    ours, theirs = _keys(own, reference)
    own_rows, reference_rows = align(ours, theirs, whole=whole)
    if 1 - (ours[own_rows] * theirs[reference_rows]).sum(1).mean() > MISFIT:
        return None
    return Pairing(own, reference, own.speech[own_rows], reference.speech[reference_rows], True)


def pair_by_sound(own: Recording, reference: Recording) -> Pairing:
    """Each row with the one of the other recording that sounds most like it, in its context."""
    ours, theirs = (
        torch.cat([keys.roll(2, 0), keys, keys.roll(-2, 0)], 1) for keys in _keys(own, reference)
    )
    likeness = ours @ theirs.T
    own_rows = torch.cat([own.speech, own.speech[likeness.argmax(0)]])
    reference_rows = torch.cat([reference.speech[likeness.argmax(1)], reference.speech])
    return Pairing(own, reference, own_rows, reference_rows, False)


def _keys(own: Recording, reference: Recording) -> tuple[Tensor, Tensor]:
    """Ours are taken as if through the reference's channel and under its noise."""
    return own.keys(reference.bandwidth, reference.noise), reference.keys(reference.bandwidth)
