"""The vocoder's tiny Fourier transforms, as convolutions so that they stream like the rest."""

import math

import torch
from torch import Tensor

from sonorant.engines.cosyvoice.hift.layers import Conv, Stream, Upsample

SIZE = 16
HOP = 4
BINS = SIZE // 2 + 1


class Spectra:
    """A row is the real parts of its bins, then the imaginary ones."""

    def __init__(self, device: torch.device) -> None:
        window = torch.hann_window(SIZE, dtype=torch.float64)
        angles = torch.outer(torch.arange(BINS), torch.arange(SIZE)).double() * 2 * math.pi / SIZE
        waves = torch.cat([angles.cos(), -angles.sin()]) * window
        silence = torch.zeros(2 * BINS, device=device)
        self._forward = Conv(waves[:, None].to(silence), silence, stride=HOP, padding=0)
        # Every bin but the outer two also stands for its mirror image.
        shares = torch.tensor([1, *[2] * (BINS - 2), 1]).repeat(2)[:, None] / SIZE
        # One more input, always 1, and one more output add up how much the windows overlap.
        inverse = torch.zeros(2 * BINS + 1, 2, SIZE)
        inverse[:-1, 0], inverse[-1, 1] = waves * shares, window.square()
        self._inverse = Upsample(inverse.to(device), silence[:2], HOP, SIZE // 2, torch.float32)

    def analyse(self, samples: Tensor, stream: Stream) -> Tensor:
        return self._forward(stream.mirror(self, samples, SIZE // 2, SIZE // 2), stream)

    def synthesise(self, sizes: Tensor, phases: Tensor, stream: Stream) -> Tensor:
        parts = sizes * phases.cos(), sizes * phases.sin(), sizes.new_ones(len(sizes), 1)
        summed, overlap = self._inverse(torch.cat(parts, 1), stream).unbind(1)
        return summed / overlap
