"""The iSTFTNet generator, able to render any window of an utterance on its own.

Features come at 80 rows a second. The first stage works at ten times that rate, the second at
sixty times, and each of its rows is a spectrum that moves the waveform on by five samples.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from sonorant.engines.kokoro.network.conv import Activation, Conv
from sonorant.engines.kokoro.network.layers import Norms, StyleNorm
from sonorant.engines.kokoro.network.source import BINS, HOP, Source, overlap_add, source_spectra

DILATIONS = (1, 3, 5)
FIRST_RATE, SECOND_RATE = 10, 6
SPECTRA_PER_ROW = FIRST_RATE * SECOND_RATE

_Layers = Iterable[tuple[Any, Any, Tensor]]
"""Convolutions, norms and Snake's frequencies. A `ModuleList` forgets its modules' type."""


@dataclass(frozen=True)
class Span:
    """Rows `start` to `stop` of a signal that has `length` rows."""

    start: int
    stop: int
    length: int

    def widened(self, rows: int) -> "Span":
        return Span(max(0, self.start - rows), min(self.length, self.stop + rows), self.length)

    def coarser(self, rate: int) -> "Span":
        """The rows that this span is upsampled from."""
        return Span(self.start // rate, -(-self.stop // rate), self.length // rate).widened(1)

    def cut(self, x: Tensor, first_row: int) -> Tensor:
        """This span of a piece of the signal that begins at `first_row`."""
        return x[self.start - first_row : self.stop - first_row]


class SnakeBlock(nn.Module):
    def __init__(self, channels: int, taps: int) -> None:
        super().__init__()
        self.convs1 = nn.ModuleList(Conv(channels, channels, taps, gap) for gap in DILATIONS)
        self.convs2 = nn.ModuleList(Conv(channels, channels, taps) for _ in DILATIONS)
        self.adain1 = nn.ModuleList(StyleNorm(channels) for _ in DILATIONS)
        self.adain2 = nn.ModuleList(StyleNorm(channels) for _ in DILATIONS)
        self.alpha1 = nn.ParameterList(torch.empty(channels) for _ in DILATIONS)
        self.alpha2 = nn.ParameterList(torch.empty(channels) for _ in DILATIONS)
        self.reach = taps // 2 * (sum(DILATIONS) + len(DILATIONS))

    def forward(self, x: Tensor, first_row: int, wanted: Span, norms: Norms) -> Tensor:
        needed = wanted.widened(self.reach)
        x = needed.cut(x, first_row)
        first: _Layers = zip(self.convs1, self.adain1, self.alpha1, strict=True)
        second: _Layers = zip(self.convs2, self.adain2, self.alpha2, strict=True)
        for (conv1, norm1, alpha1), (conv2, norm2, alpha2) in zip(first, second, strict=True):
            y = conv1(x, Activation(norms.affine(norm1, x), alpha1))
            x = conv2(y, Activation(norms.affine(norm2, y), alpha2), x)
        return wanted.cut(x, needed.start)


class Stage(nn.Module):
    """Upsample, mix in the source, and average three residual blocks."""

    def __init__(self, channels: int, rate: int, source_taps: int, source_block_taps: int) -> None:
        super().__init__()
        self.rate = rate
        # A transposed convolution of 2 * rate taps: two taps that make `rate` rows at a time.
        self.up = Conv(2 * channels, rate * channels, 2)
        self.source_conv = nn.Linear(source_taps * 2 * BINS, channels)
        self.source_block = SnakeBlock(channels, source_block_taps)
        self.blocks = nn.ModuleList(SnakeBlock(channels, taps) for taps in (3, 7, 11))
        self.reach = 11 // 2 * (sum(DILATIONS) + len(DILATIONS))

    def upsample(self, x: Tensor) -> Tensor:
        rows: Tensor = self.up(x, Activation(slope=0.1)).reshape((len(x) + 1) * self.rate, -1)
        return rows[self.rate // 2 : -self.rate // 2]

    def forward(self, x: Tensor, excitation: Tensor, wanted: Span, norms: Norms) -> Tensor:
        """`x` covers `wanted` and our reach; `excitation` that and the source block's reach."""
        mixed = wanted.widened(self.reach)
        first_row = mixed.widened(self.source_block.reach).start
        x = x + self.source_block(self.source_conv(excitation), first_row, mixed, norms)
        return _mean(block(x, mixed.start, wanted, norms) for block in self.blocks)


def _mean(parts: Iterable[Tensor]) -> Tensor:
    first, second, third = parts
    return (first + second).add_(third).div_(3)


class Generator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.source = Source()
        self.first = Stage(256, FIRST_RATE, source_taps=2 * SECOND_RATE, source_block_taps=7)
        self.second = Stage(128, SECOND_RATE, source_taps=1, source_block_taps=11)
        self.conv_post = Conv(128, 2 * BINS, 7)

    def forward(self, features: Tensor, source: Tensor, rows: range, norms: Norms) -> Tensor:
        """The 300 samples of each of `rows`."""
        length = len(features) * SPECTRA_PER_ROW + 1
        heard = Span(rows.start * SPECTRA_PER_ROW, rows.stop * SPECTRA_PER_ROW, length)
        spectra = heard.widened(2 + self.conv_post.padding)
        x = self._second_stage(features, source, spectra, norms)
        samples = overlap_add(self.conv_post(x, Activation(slope=0.01)))
        return samples[(heard.start - spectra.start) * HOP : (heard.stop - spectra.start) * HOP]

    def _second_stage(self, features: Tensor, source: Tensor, wanted: Span, norms: Norms) -> Tensor:
        mixed = wanted.widened(self.second.reach)
        coarse = mixed.coarser(SECOND_RATE)
        x = self.second.upsample(self._first_stage(features, source, coarse, norms))
        # There is one spectrum more than upsampled rows: the model reflects a row at the start.
        if coarse.start == 0:
            x = mixed.cut(torch.cat([x[1:2], x]), 0)
        else:
            x = mixed.cut(x, coarse.start * SECOND_RATE + 1)
        excited = mixed.widened(self.second.source_block.reach)
        y: Tensor = self.second(
            x, source_spectra(source, excited.start, excited.stop), wanted, norms
        )
        return y

    def _first_stage(self, features: Tensor, source: Tensor, wanted: Span, norms: Norms) -> Tensor:
        mixed = wanted.widened(self.first.reach)
        coarse = mixed.coarser(FIRST_RATE)
        x = mixed.cut(self.first.upsample(coarse.cut(features, 0)), coarse.start * FIRST_RATE)
        excitation = self._strided_source(source, mixed.widened(self.first.source_block.reach))
        y: Tensor = self.first(x, excitation, wanted, norms)
        return y

    def _strided_source(self, source: Tensor, rows: Span) -> Tensor:
        """For each first-stage row, the twelve source spectra around it, side by side."""
        start = rows.start * SECOND_RATE - SECOND_RATE // 2
        stop = rows.stop * SECOND_RATE + SECOND_RATE // 2
        real = Span(start, stop, rows.length * SECOND_RATE + 1).widened(0)
        spectra = source_spectra(source, real.start, real.stop)
        spectra = pad(spectra, (0, 0, real.start - start, stop - real.stop))
        return spectra.flatten().unfold(0, 2 * SECOND_RATE * 2 * BINS, SECOND_RATE * 2 * BINS)
