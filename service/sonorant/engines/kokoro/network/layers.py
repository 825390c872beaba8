"""Layers that the parts of the network share."""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from sonorant.engines.nn.conv import StreamState
from sonorant.engines.nn.fused_conv import Activation, Conv
from sonorant.engines.parallel import all_threads

STYLE_WIDTH = 128
EPSILON = 1e-5
LEAK = 0.2

Affine = tuple[Tensor, Tensor]


class AdaIN(nn.Module):
    """The gain and offset that a style gives one adaptive instance normalisation.

    `AdaINCache` does the normalising. The duration encoder applies these to a layer norm instead.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.fc = nn.Linear(STYLE_WIDTH, 2 * channels)

    def forward(self, style: Tensor) -> tuple[Tensor, Tensor]:
        gain, offset = self.fc(style).chunk(2)
        return 1 + gain, offset


class AdaINCache:
    """Each AdaIN layer's scale and shift under one style, fixed by the first input that it sees.

    Instance normalisation takes its statistics over all of time. Once they are fixed, no row
    depends on a distant one, so a signal can be computed one window at a time.
    """

    def __init__(self, style: Tensor, affines: Mapping[AdaIN, Affine] | None = None) -> None:
        self.style = style
        self.affines = dict(affines or {})

    def affine(self, norm: AdaIN, x: Tensor) -> Affine:
        """The scale and shift, each [channels], that normalise `x` and then apply the style."""
        if norm not in self.affines:
            mean = x.mean(0)
            gain, offset = norm(self.style)
            scale = gain * torch.rsqrt((x - mean).square().mean(0) + EPSILON)
            self.affines[norm] = scale, offset - mean * scale
        return self.affines[norm]


class DepthwiseUpsample(nn.Module):
    """A depthwise transposed convolution of three taps that doubles the length."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(3, channels))
        self.bias = nn.Parameter(torch.empty(channels))

    def forward(self, x: Tensor, state: StreamState) -> Tensor:
        x = state.window(self, x, span=2, padding=(0, 1))
        even = x[:-1] * self.weight[1]
        odd = x[:-1] * self.weight[2] + x[1:] * self.weight[0]
        return torch.stack([even, odd], 1).flatten(0, 1) + self.bias


class AdaINResBlock(nn.Module):
    """The residual block of the F0 and energy predictors and of the decoder."""

    def __init__(self, inputs: int, outputs: int, *, upsample: bool = False) -> None:
        super().__init__()
        self.norm1, self.conv1 = AdaIN(inputs), Conv(inputs, outputs, 3)
        self.norm2, self.conv2 = AdaIN(outputs), Conv(outputs, outputs, 3)
        self.conv1x1 = Conv(inputs, outputs, bias=False) if inputs != outputs else None
        self.pool = DepthwiseUpsample(inputs) if upsample else None

    def forward(self, x: Tensor, adain: AdaINCache, state: StreamState) -> Tensor:
        shortcut = x if self.conv1x1 is None else self.conv1x1(x)
        activation = Activation(adain.affine(self.norm1, x), slope=LEAK)
        if self.pool is None:
            y = self.conv1(x, activation, state=state)
        else:
            y = self.conv1(self.pool(activation(x), state), state=state)
            shortcut = shortcut.repeat_interleave(2, 0)
        y = self.conv2(
            y, Activation(adain.affine(self.norm2, y), slope=LEAK), shortcut, state=state
        )
        return torch.mul(y, 1 / math.sqrt(2))


class BiLstm(nn.Module):
    """A bidirectional LSTM: [rows, inputs] -> [rows, 512]."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, 256, bidirectional=True)
        self.kernel: Callable[[Tensor], Tensor] | None = None
        """A faster implementation. It has no gradient."""

    def forward(self, x: Tensor) -> Tensor:
        if self.kernel is not None and not torch.is_grad_enabled():
            return self.kernel(x)
        with all_threads():
            states: Tensor = self.lstm(x)[0]
        return states
