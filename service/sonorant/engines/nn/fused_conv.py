"""The fused operation that does nearly all of the arithmetic: activate, convolve, add a residual.

A faster implementation plugs in as `Conv.kernel`, and the rest of the network does not see it.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, linear, pad

from sonorant.engines.nn.conv import StreamState, conv1d_channels_last
from sonorant.engines.parallel import threads_for_product


class Activation(NamedTuple):
    """AdaIN's scale and shift if given, then Snake if `alpha` is set, else a leaky ReLU."""

    affine: tuple[Tensor, Tensor] | None = None
    alpha: Tensor | None = None
    slope: float = 1.0

    def __call__(self, x: Tensor) -> Tensor:
        if self.affine is not None:
            scale, shift = self.affine
            x = torch.addcmul(shift, x, scale)
        if self.alpha is None:
            return leaky_relu(x, self.slope)
        wave = torch.sin(x * self.alpha)
        return torch.addcmul(x, wave, wave / self.alpha)


class Signal(NamedTuple):
    """[rows, channels] of a stream: a chunk, and any rows before it that are still needed."""

    chunk: Tensor
    held: Tensor | None = None

    def joined(self) -> Tensor:
        return self.chunk if self.held is None else torch.cat([self.held, self.chunk])


Kernel = Callable[[Signal, Activation | None, int, list[Signal], int], Tensor]
"""Takes what `Conv.plain` does, and gives the same result and the same gradients."""


class Conv(nn.Module):
    """A 1-D convolution, or with one tap a linear layer. An odd `taps` keeps the length."""

    def __init__(
        self, inputs: int, outputs: int, taps: int = 1, dilation: int = 1, *, bias: bool = True
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, taps, inputs))
        self.bias = nn.Parameter(torch.empty(outputs)) if bias else None
        self.dilation = dilation
        self.padding = taps // 2 * dilation
        self.reach = (taps - 1) * dilation
        """The rows from the first tap to the last."""
        self.kernel: Kernel | None = None

    def __call__(  # not `forward`: torch's hooks would cost time that holds the GIL
        self,
        x: Tensor,
        activation: Activation | None = None,
        *residuals: Tensor,
        state: StreamState | None = None,
    ) -> Tensor:
        """[rows, inputs] -> [rows, outputs], of a whole signal, or with a `state` of one chunk.

        A chunk gives the rows that it completes, which lag it. Up to two residuals are delayed to
        match, and added.
        """
        state = state or StreamState(last=True)
        held = state.queued(self)
        # The zeros at each end of the whole signal, as far as this chunk's outputs reach them.
        before, after = min(self.reach - held, self.padding), self.padding * state.last
        rows = max(before + held + x.shape[0] + after - self.reach, 0)
        signal = Signal(x, state.carry(self, x, self.reach))
        skips = [delayed(state, (self, index), each, rows) for index, each in enumerate(residuals)]
        if not rows:
            return x.new_zeros(0, len(self.weight))
        return (self.kernel or self.plain)(signal, activation, before, skips, rows)

    def plain(
        self, x: Signal, activation: Activation | None, padding: int, skips: list[Signal], rows: int
    ) -> Tensor:
        """`rows` of output on torch, with `padding` zeros before the activated input."""
        with threads_for_product(rows):
            inputs = padded_input(x, activation, padding, rows + self.reach).to(self.weight.dtype)
            if self.reach:
                y = conv1d_channels_last(inputs, self.weight, self.bias, dilation=self.dilation)
            else:
                y = linear(inputs, self.weight[:, 0], self.bias)
            return with_residuals(y.float(), skips)


def delayed(state: StreamState, key: object, residual: Tensor, rows: int) -> Signal:
    """The residual from where it was last used. What lies past `rows` is kept for next time."""
    unused = state.queued(key) + residual.shape[0] - rows
    return Signal(residual, state.carry(key, residual, unused))


def padded_input(x: Signal, activation: Activation | None, before: int, rows: int) -> Tensor:
    """The activated input, after `before` rows of zeros, and followed by zeros up to `rows`."""
    inputs = x.joined() if activation is None else activation(x.joined())
    after = rows - before - len(inputs)
    return pad(inputs, (0, 0, before, after)) if before or after else inputs


def with_residuals(y: Tensor, skips: list[Signal]) -> Tensor:
    return sum((skip.joined()[: len(y)] for skip in skips), y)
