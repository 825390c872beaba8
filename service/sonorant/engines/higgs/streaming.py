"""Running the codec's convolutional stacks on a piece at a time, with the result of one pass.

They are not causal, so each layer holds back its output until it has seen the input ahead of it.
Nothing is computed twice.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d, conv_transpose1d, pad
from transformers.models.dac.modeling_dac import DacResidualUnit

Stream = Callable[[Tensor, bool], Tensor]
"""Takes the next [channels, time] and whether it is the last. Either may have no time in it."""


def stream_of(module: nn.Module) -> Stream:
    """For modules that apply their children in order, as all in a DAC encoder or decoder do."""
    if isinstance(module, nn.Conv1d):
        return _Conv(module)
    if isinstance(module, nn.ConvTranspose1d):
        return _Upsample(module)
    if isinstance(module, DacResidualUnit):
        return _Residual(module)
    if list(module.children()):
        return _Chain(module)
    return lambda x, last: module(x[None])[0] if x.numel() else x


class _Chain:
    def __init__(self, module: nn.Module) -> None:
        self._streams = [stream_of(child) for child in module.children()]

    def __call__(self, x: Tensor, last: bool) -> Tensor:
        for stream in self._streams:
            x = stream(x, last)
        return x


class _Residual:
    def __init__(self, unit: DacResidualUnit) -> None:
        self._branch = _Chain(unit)
        self._held = unit.conv1.weight.new_empty(unit.conv1.in_channels, 0)

    def __call__(self, x: Tensor, last: bool) -> Tensor:
        y, x = self._branch(x, last), torch.cat([self._held, x], 1)
        self._held = x[:, y.shape[1] :]
        return x[:, : y.shape[1]] + y


class _Conv:
    def __init__(self, conv: nn.Conv1d) -> None:
        self._conv = conv
        self._padding = int(conv.padding[0])
        self._held = conv.weight.new_zeros(conv.in_channels, self._padding)

    def __call__(self, x: Tensor, last: bool) -> Tensor:
        conv = self._conv
        x = torch.cat([self._held, pad(x, (0, self._padding)) if last else x], 1)
        if x.shape[1] > conv.dilation[0] * (conv.kernel_size[0] - 1):
            y = conv1d(x, conv.weight, conv.bias, conv.stride, 0, conv.dilation)
        else:
            y = x.new_empty(conv.out_channels, 0)
        self._held = x[:, y.shape[1] * conv.stride[0] :]
        return y


class _Upsample:
    """Its kernel is two strides long, so each output depends on two neighbouring inputs."""

    def __init__(self, conv: nn.ConvTranspose1d) -> None:
        self._conv = conv
        self._padding = self._to_drop = int(conv.padding[0])
        self._previous = conv.weight.new_zeros(conv.in_channels, 1)

    def __call__(self, x: Tensor, last: bool) -> Tensor:
        conv, stride = self._conv, self._conv.stride[0]
        x = torch.cat([self._previous, x], 1)
        self._previous = x[:, -1:]
        y = conv_transpose1d(x, conv.weight, conv.bias, stride)
        y = y[:, stride : x.shape[1] * stride + (self._padding if last else 0)]
        dropped = min(self._to_drop, y.shape[1])
        self._to_drop -= dropped
        return y[:, dropped:]
