"""What a reference shows of a speaker: how each of its frames differs from Kokoro's own sound."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

from sonorant.engines.kokoro.analysis import (
    BANDS,
    WIDE,
    MelAnalysis,
    bands_between,
    dct_basis,
    decibels,
)
from sonorant.engines.kokoro.matching.alignment import MAX_SLIP, FramePairs
from sonorant.engines.kokoro.matching.reading import Example
from sonorant.engines.kokoro.matching.room import Room
from sonorant.engines.kokoro.prosody import F0Stats

FLOOR = 1e-7
"""A relative power. Differences below it are not heard."""
MAX_STATIC_DB, STATIC_CEPSTRA = 15.0, 10
"""The constant gain is kept smooth, because its fine detail is mostly the room's."""
ENVELOPE_CEPSTRA = 20
"""An unwarped example differs in pitch, so any finer gap would only cancel our own harmonics."""
MAX_TREBLE_CUT_DB = 8.0
MAX_MEAN_GAP_DB = 20.0
"""Poor microphones reach about 13. A gap this large is to a tone, which no voice should copy."""
DETAILS = 98
MAX_ROWS = 640
"""The map's cost grows with the cube of the rows."""


@dataclass(frozen=True)
class Evidence:
    """A row for every two paired mel frames. The gap and the details are of about unit size."""

    frames: Tensor  # [rows]: the place of each in its example, in mel frames
    features: Tensor  # [rows, 512]: the decoder's
    gap: Tensor  # [rows, bands]: the reference's spectrum over ours, less its mean
    details: Tensor  # [rows, DETAILS]: the reference's spectrum, pitch, noise and room

    def select(self, rows: Tensor) -> "Evidence":
        return Evidence(*(x[rows] for x in vars(self).values()))


@dataclass(frozen=True)
class Comparison:
    """An example, with what Kokoro makes of its inputs."""

    example: Example
    decoded: Tensor  # [mel frames, 512]
    power: Tensor  # [mel frames, bands]

    @cached_property
    def room(self) -> Room:
        return Room.of(self.example.reference)

    @cached_property
    def pairs(self) -> FramePairs:
        return self.example.pair(MelAnalysis(self.power))

    @cached_property
    def gap_db(self) -> Tensor:
        """[pairs, bands]: the reference's spectrum over ours."""
        gap_db, basis = self._gap_db(self.pairs), dct_basis(BANDS, ENVELOPE_CEPSTRA)
        return gap_db @ basis @ basis.T if self.example.trusted is None else gap_db

    @property
    def unpaired_gap_db(self) -> Tensor:
        """Only its mean is of use, in which all frames of speech count alike, unlike in pairs."""
        reference, trusted = self.example.reference, self.example.trusted
        sides = [MelAnalysis(self.power).speech_frames, reference.speech_frames]
        if trusted is not None:
            kept = max_pool1d(trusted[None].float(), 2 * MAX_SLIP + 1, 1, MAX_SLIP)[0].nonzero()
            sides = [frames[torch.isin(frames, kept)] for frames in sides]
        places = torch.linspace(0, 1, max(map(len, sides)) + 1)[:-1]
        return self._gap_db(FramePairs(reference, *(x[(places * len(x)).long()] for x in sides)))

    def _gap_db(self, pairs: FramePairs) -> Tensor:
        reference, bands = pairs.reference, bands_between(*pairs.reference.bandwidth)
        # With the reference's room and noise added to ours, a voice has no reason to make them.
        ours = self.room.smear(self.power)[pairs.synthetic_frames, bands]
        theirs = reference.relative_power[pairs.reference_frames, bands]
        # A telephone lacks the bass, so the levels are matched where both have sound.
        ours = ours * theirs.sum() / ours.sum() + reference.noise[bands]
        gap_db = torch.zeros(len(theirs), BANDS)
        gap_db[:, bands] = decibels(theirs + FLOOR) - decibels(ours + FLOOR)
        if gap_db[:, bands].mean(0).abs().mean() > MAX_MEAN_GAP_DB:
            return torch.zeros_like(gap_db)
        top = gap_db[:, bands.stop - 3 : bands.stop].mean(1, keepdim=True)
        gap_db[:, bands.stop :] = top.clamp(-MAX_TREBLE_CUT_DB, 0)
        return gap_db

    @cached_property
    def static_db(self) -> Tensor:
        return static_gains(self.gap_db)

    def evidence(self, f0: F0Stats) -> Evidence:
        pairs = self.pairs
        reference, frames = pairs.reference, pairs.reference_frames
        heard = torch.zeros(BANDS)  # The map was trained on nothing wider than WIDE.
        heard[bands_between(reference.bandwidth[0], min(reference.bandwidth[1], WIDE[1]))] = 1
        gap = self.gap_db * heard
        spectrum = decibels(reference.relative_power[frames] + FLOOR) * heard
        hertz = reference.f0[frames, None]
        constant = [
            gap.mean(0) @ dct_basis(BANDS, 14) / 30,
            (decibels(reference.noise + FLOOR) + 55) @ dct_basis(BANDS, 4) / 60,
            torch.tensor([3 * (f0.median - 5), 5 * f0.spread, 4 * self.room.share, heard.mean()]),
        ]
        details = [
            (spectrum - spectrum.mean(0)) / 15,
            reference.flatness[frames] / 4 + 1.5,
            torch.where(hertz > 0, 4 * (hertz.clamp(min=1).log() - f0.median), 0),
            (hertz > 0).float(),
            torch.cat(constant).expand(len(frames), -1),
        ]
        rows = self.decoded[pairs.synthetic_frames], (gap - gap.mean(0)) / 7, torch.cat(details, 1)
        return Evidence(pairs.synthetic_frames[::2], *map(_halved, rows))


def static_gains(gap_db: Tensor) -> Tensor:
    """[pairs, bands] -> [bands]: the constant gains that close most of a gap."""
    basis = dct_basis(BANDS, STATIC_CEPSTRA)
    return gap_db.mean(0).clamp(-MAX_STATIC_DB, MAX_STATIC_DB) @ basis @ basis.T


def gather_evidence(comparisons: Sequence[Comparison], f0: F0Stats) -> Evidence:
    """That of several examples, thinned evenly if there is too much."""
    parts = [vars(each.evidence(f0)).values() for each in comparisons]
    evidence = Evidence(*map(torch.cat, zip(*parts, strict=True)))
    rows = len(evidence.frames)
    return evidence.select(torch.linspace(0, rows - 1, min(rows, MAX_ROWS)).long())


def _halved(rows: Tensor) -> Tensor:
    """The mean of every two rows. An odd one at the end stays as it is."""
    return (rows[::2] + torch.cat([rows[1:], rows[-1:]])[::2]) / 2
