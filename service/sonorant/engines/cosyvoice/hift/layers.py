"""Layers that see both ways, yet stream: each gives a row as soon as all that it reads is known.

All take and give (time, channels), and an output may be shorter than its input, or empty.
"""

import torch
from torch import Tensor
from torch.nn.functional import conv2d, pad

from sonorant.engines.weights import Weights


class Stream:
    """The rows that one utterance's layers have been given and still need."""

    def __init__(self) -> None:
        self.last = False
        """The input has ended, so every layer gives all that it has left."""
        self._held: dict[object, Tensor] = {}
        self._skipped: dict[object, int] = {}

    def window(self, key: object, x: Tensor, padding: int, span: int, stride: int = 1) -> Tensor:
        """The input of all windows that are now whole, with `padding` zeros at each end."""
        held = self._held.get(key)
        before = x.new_zeros(padding, x.shape[1]) if held is None else held
        joined = torch.cat([before, x, x.new_zeros(padding * self.last, x.shape[1])])
        count = max((len(joined) - span) // stride + 1, 0)
        self._held[key] = joined[count * stride :].clone()
        return joined if count else joined[:0]

    def delayed(self, key: object, x: Tensor, rows: int) -> Tensor:
        """The next `rows` of a signal that runs ahead of another."""
        joined = torch.cat([self._held[key], x]) if key in self._held else x
        self._held[key] = joined[rows:].clone()
        return joined[:rows]

    def add(self, key: object, one: Tensor, other: Tensor) -> Tensor:
        """As much of the sum of two signals as is known."""
        sides = {(key, 0): one, (key, 1): other}
        rows = min(len(self._held.get(side, ())) + len(x) for side, x in sides.items())
        one, other = (self.delayed(side, x, rows) for side, x in sides.items())
        return one + other

    def skip(self, key: object, x: Tensor, rows: int) -> Tensor:
        """Without the signal's first `rows`."""
        done = self._skipped.get(key, 0)
        self._skipped[key] = min(done + len(x), rows)
        return x[rows - done :]

    def mirror(self, key: object, x: Tensor, before: int, after: int) -> Tensor:
        """With rows reflected about the signal's ends. Its end pieces must be long enough."""
        if not len(x):
            return x
        start = x[:0] if key in self._held else x[1 : before + 1].flip(0)
        self._held[key] = x.new_empty(0)
        return torch.cat([start, x, x[-after - 1 : -1].flip(0) if self.last else x[:0]])


class Conv:
    """It gives its own dtype. By default it keeps the signal's length."""

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor,
        dtype: torch.dtype = torch.float32,
        *,
        dilation: int = 1,
        stride: int = 1,
        padding: int | None = None,
    ) -> None:
        self._span = (weight.shape[2] - 1) * dilation + 1
        self._padding = self._span // 2 if padding is None else padding
        self._dilation, self._stride = dilation, stride
        self._weight = weight[:, :, None].to(dtype).contiguous(memory_format=torch.channels_last)
        self._bias = bias.to(dtype)

    def __call__(self, x: Tensor, stream: Stream) -> Tensor:
        x = stream.window(self, x.to(self._bias.dtype), self._padding, self._span, self._stride)
        if not len(x):
            return x.new_empty(0, len(self._bias))
        # Seen as a channels-last image, the input needs no copy and takes oneDNN's fastest path.
        image = x[None, None].permute(0, 3, 1, 2)
        y = conv2d(image, self._weight, self._bias, (1, self._stride), 0, (1, self._dilation))
        return y[0, :, 0].T


class Upsample:
    """A transposed convolution, as a plain one with an output for each phase."""

    def __init__(
        self, weight: Tensor, bias: Tensor, rate: int, trim: int, dtype: torch.dtype
    ) -> None:
        inputs, self._outputs, taps = weight.shape
        # Tap `age * rate + phase` carries the input row of that age to the output of that phase.
        by_age = pad(weight, (0, -taps % rate)).reshape(inputs, self._outputs, -1, rate)
        by_phase = by_age.flip(2).permute(3, 1, 0, 2).flatten(0, 1)
        self._conv = Conv(by_phase, bias.repeat(rate), dtype, padding=by_age.shape[2] - 1)
        self._trim_start, self._trim_end = trim, trim + -taps % rate

    def __call__(self, x: Tensor, stream: Stream) -> Tensor:
        y = self._conv(x, stream).reshape(-1, self._outputs).float()
        return stream.skip(self, y[: -self._trim_end] if stream.last else y, self._trim_start)


def take_conv(weights: Weights, name: str, *shape: int) -> tuple[Tensor, Tensor]:
    return weights.take_normed(name, *shape), weights.take(f"{name}.bias", shape[0])


class Snake:
    def __init__(self, alpha: Tensor) -> None:
        self._alpha, self._inverse = alpha, 1 / (alpha + 1e-9)

    def __call__(self, x: Tensor) -> Tensor:
        wave = (x * self._alpha).sin_().square_()
        return torch.addcmul(x, wave, self._inverse, out=wave)


class ResidualBlock:
    def __init__(
        self, weights: Weights, name: str, width: int, taps: int, dtype: torch.dtype
    ) -> None:
        def half(side: int, index: int, dilation: int) -> tuple[Snake, Conv]:
            snake = Snake(weights.take(f"{name}.activations{side}.{index}.alpha", width))
            conv = take_conv(weights, f"{name}.convs{side}.{index}", width, width, taps)
            return snake, Conv(*conv, dtype, dilation=dilation)

        self._pairs = [(half(1, n, gap), half(2, n, 1)) for n, gap in enumerate((1, 3, 5))]

    def __call__(self, x: Tensor, stream: Stream) -> Tensor:
        for pair in self._pairs:
            y = x
            for snake, conv in pair:
                y = conv(snake(y), stream)
            x = stream.delayed(pair, x, len(y)) + y
        return x
