"""The codec's layers. All are causal, and all take and give (time, channels)."""

import torch
from torch import Tensor
from torch.nn.functional import conv2d, gelu, layer_norm, linear

from sonorant.engines.weights import Weights


class Stream:
    """What one clip's convolutions still need of their past input. A new one is all silence."""

    def __init__(self) -> None:
        self._tails: dict[object, Tensor] = {}

    def with_past(self, layer: object, x: Tensor, rows: int) -> Tensor:
        tail = self._tails.get(layer)
        if tail is None:
            tail = self._tails[layer] = x.new_zeros(rows, x.shape[1])
        joined = torch.cat([tail, x])
        tail.copy_(joined[len(x) :])
        return joined


class Conv:
    """Each output row sees its own input row and earlier ones."""

    def __init__(
        self, weight: Tensor, bias: Tensor, dtype: torch.dtype = torch.float32, dilation: int = 1
    ) -> None:
        self._reach = (weight.shape[2] - 1) * dilation
        self._dilation = (1, dilation)
        self._weight = weight[:, :, None].to(dtype).contiguous(memory_format=torch.channels_last)
        self._bias = bias.to(dtype)

    def __call__(self, x: Tensor, stream: Stream) -> Tensor:
        x = stream.with_past(self, x.to(self._bias.dtype), self._reach)
        # Seen as a channels-last image, the input needs no copy and takes oneDNN's fastest path.
        image = x[None, None].permute(0, 3, 1, 2)
        groups = x.shape[1] // self._weight.shape[1]
        return conv2d(image, self._weight, self._bias, 1, 0, self._dilation, groups)[0, :, 0].T


class Upsample:
    """A transposed convolution trimmed on the right, as a plain one with an output per phase."""

    def __init__(self, weight: Tensor, bias: Tensor, rate: int, dtype: torch.dtype) -> None:
        inputs, self._outputs, _ = weight.shape
        # Tap `age * rate + phase` carries the input row of that age to the output of that phase.
        by_age = weight.reshape(inputs, self._outputs, -1, rate)
        by_phase = by_age.flip(2).permute(3, 1, 0, 2).flatten(0, 1)
        self._conv = Conv(by_phase, bias.repeat(rate), dtype)

    def __call__(self, x: Tensor, stream: Stream) -> Tensor:
        return self._conv(x, stream).reshape(-1, self._outputs)


class Linear:
    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype = torch.float32) -> None:
        self._weight, self._bias = weight.to(dtype), bias.to(dtype)

    def __call__(self, x: Tensor) -> Tensor:
        return linear(x.to(self._weight.dtype), self._weight, self._bias)


class Norm:
    def __init__(self, weights: Weights, name: str, width: int) -> None:
        self._scale, self._shift = weight_and_bias(weights, name, width)

    def __call__(self, x: Tensor) -> Tensor:
        return layer_norm(x, self._scale.shape, self._scale, self._shift, eps=1e-6)


class ConvNeXt:
    def __init__(
        self, weights: Weights, name: str, width: int, dtype: torch.dtype = torch.float32
    ) -> None:
        self._mix = Conv(*weight_and_bias(weights, f"{name}.dwconv.conv", width, 1, 7))
        self._norm = Norm(weights, f"{name}.norm", width)
        self._widen = Linear(*weight_and_bias(weights, f"{name}.pwconv1", 4 * width, width), dtype)
        self._narrow = Linear(*weight_and_bias(weights, f"{name}.pwconv2", width, 4 * width), dtype)
        self._gain = weights.take(f"{name}.gamma", width)

    def __call__(self, x: Tensor, stream: Stream) -> Tensor:
        hidden = gelu(self._widen(self._norm(self._mix(x, stream))))
        return x + self._gain * self._narrow(hidden)


def weight_and_bias(weights: Weights, name: str, *shape: int) -> tuple[Tensor, Tensor]:
    return weights.take(f"{name}.weight", *shape), weights.take(f"{name}.bias", shape[0])
