"""Convolution in the frequency domain, on plain torch.

native/fft_conv.cpp explains overlap-save and the three real planes that each complex bin becomes.
Here the transforms are matrix products too, straight to the planes and back.
"""

import math

import torch
from torch import Tensor

from sonorant.engines.nn.fused_conv import Activation, Conv, Signal, padded_input, with_residuals
from sonorant.engines.parallel import all_threads, one_torch_thread


class FftConv:
    """A `Kernel` in fp32 for the CPU, where the native ones cannot run."""

    @one_torch_thread()
    def __init__(self, conv: Conv, size: int) -> None:
        self._bias, self._dilation, taps = conv.bias, conv.dilation, conv.weight.shape[1]
        self._hop = size - taps + 1
        # The two real bins, 0 and size / 2, come first.
        dft = torch.fft.rfft(torch.eye(size))[:, [0, size // 2, *range(1, size // 2)]]
        a, b = dft.real.T, dft.imag.T  # [bin, time]
        # The weights' spectra are c + id, conjugated as a layer correlates. They hold the inverse
        # FFT's division, and a complex bin's planes are c, -(c + d) and d - c.
        c, d = a[:, :taps] / size, -b[:, :taps] / size
        planes = torch.cat([c[:2], torch.stack([c, -(c + d), d - c], 1)[2:].flatten(0, 1)])
        self._planes = torch.tensordot(planes, conv.weight.permute(1, 2, 0), 1)
        # The inverse weighs a complex bin by twice the same cosine and sine: a + b, a and b again.
        self._forward = torch.cat([a[:2], torch.stack([a + b, b, a], 1)[2:].flatten(0, 1)])
        inverse = torch.cat([a[:2], 2 * torch.stack([a + b, a, b], 1)[2:].flatten(0, 1)])
        self._inverse = inverse.T[: self._hop].contiguous()

    @all_threads()
    def __call__(
        self, x: Signal, activation: Activation | None, padding: int, skips: list[Signal], rows: int
    ) -> Tensor:
        dilation, hop, size = self._dilation, self._hop, self._forward.shape[1]
        # The phases of a dilated signal, laid end to end, are one undilated signal. Each phase is a
        # whole number of hops long, with enough to spare that no frame which is kept spans two.
        kept = math.ceil(rows / dilation / hop) * hop
        length = kept + math.ceil((size - hop) / hop) * hop
        inputs = padded_input(x, activation, padding, length * dilation)
        phases = inputs.reshape(length, dilation, -1).transpose(0, 1).flatten(0, 1)
        frames = phases.unfold(0, size, hop).mT  # [frame, time, channel]
        spectra = torch.bmm(self._forward.expand(len(frames), -1, -1), frames)
        products = torch.bmm(spectra.transpose(0, 1), self._planes)  # [plane, frame, channel]
        y = torch.bmm(self._inverse.expand(len(frames), -1, -1), products.transpose(0, 1))
        y = y.flatten(0, 1).unfold(0, kept, length).permute(2, 0, 1).flatten(0, 1)[:rows]
        if self._bias is not None:
            y += self._bias
        return with_residuals(y, skips)
