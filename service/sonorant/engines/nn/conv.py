"""1-D convolutions that take a signal in chunks, and give the result of one pass over all of it.

A layer holds only weights. The input that it still needs is kept in a `StreamState`, which the job
owns and passes to every call, so one network serves any number of jobs. A layer gives each output
step as soon as every input under its kernel is known: nothing is computed twice, and no join needs
a cross-fade. So the output of a layer that looks ahead lags its input, and a chunk may be empty.
"""

from collections.abc import Callable, MutableMapping
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import conv2d, pad

TIME = -2


class StreamState:
    """What the layers of a network keep between the chunks of one signal. One job owns it.

    Chunks are (..., time, channels). Each method takes a `key`, usually the calling layer, under
    which it keeps its buffer.
    """

    def __init__(self, *, last: bool = False) -> None:
        self.last = last
        """Set before the final chunk, which makes every layer flush what it holds."""
        self.histories: dict[object, tuple[Tensor, int]] = {}
        """For a kernel that keeps its own buffer: that, and how many steps it has been given."""
        self._buffers: MutableMapping[object, Tensor] = {}
        self._trimmed: dict[object, int] = {}

    def zeros(self, like: Tensor, length: int, channels: int | None = None) -> Tensor:
        return like.new_zeros(*like.shape[:-2], length, channels or like.shape[-1])

    def window(
        self, key: object, x: Tensor, span: int, stride: int = 1, padding: tuple[int, int] = (0, 0)
    ) -> Tensor:
        """The input under every kernel position that `x` completes, which is empty if none is.

        `padding` is the number of zeros before and after the whole signal. `stride <= span`.
        """
        held = self._buffers.get(key)
        parts = [self.zeros(x, padding[0]) if held is None else held, x]
        if self.last:
            parts.append(self.zeros(x, padding[1]))
        joined = torch.cat(parts, TIME)
        positions = max((joined.shape[TIME] - span) // stride + 1, 0)
        self._buffers[key] = joined[..., positions * stride :, :].clone()
        return joined if positions else joined[..., :0, :]

    def carry(self, key: object, x: Tensor, keep: int) -> Tensor | None:
        """Return the steps held so far, if any, and hold the last `keep` of those and `x`.

        Unlike `window` and `delay` it does not copy `x`, for a kernel that can read both pieces.
        """
        held = self._buffers.pop(key, None)
        if keep and not self.last:
            if held is not None and keep > x.shape[TIME]:
                x = torch.cat([held, x], TIME)
            keep = min(keep, x.shape[TIME])
            self._buffers[key] = x.narrow_copy(TIME, -keep, keep)
        return held

    def delay(self, key: object, x: Tensor, length: int) -> Tensor:
        """Queue `x`, and take `length` steps: this aligns a skip path with a branch that lags."""
        held = self._buffers.get(key)
        joined = x if held is None else torch.cat([held, x], TIME)
        self._buffers[key] = joined[..., length:, :].clone()
        return joined[..., :length, :]

    def add(self, key: object, one: Tensor, other: Tensor) -> Tensor:
        """The sum of two signals, either of which may lag, as far as both are known."""
        sides = {(key, 0): one, (key, 1): other}
        known = min(self.queued(side) + x.shape[TIME] for side, x in sides.items())
        one, other = (self.delay(side, x, known) for side, x in sides.items())
        return one + other

    def trim(self, key: object, x: Tensor, start: int, end: int) -> Tensor:
        """Drop steps from the two ends of the whole signal. The last chunk must have `end`."""
        dropped = self._trimmed.get(key, 0)
        self._trimmed[key] = min(dropped + x.shape[TIME], start)
        return x[..., start - dropped : -end if self.last and end else None, :]

    def reflect(self, key: object, x: Tensor, before: int, after: int) -> Tensor:
        """Reflection-pad the whole signal. Its end chunks must be longer than their padding."""
        if not x.shape[TIME]:
            return x
        parts = [x]
        if key not in self._buffers:
            self._buffers[key] = self.zeros(x, 0)  # Marks that the signal has begun.
            parts.insert(0, x[..., 1 : before + 1, :].flip(TIME))
        if self.last and after:
            parts.append(x[..., -after - 1 : -1, :].flip(TIME))
        return torch.cat(parts, TIME) if len(parts) > 1 else x

    def queued(self, key: object) -> int:
        """How many steps are held under the key."""
        return self._buffers[key].shape[TIME] if key in self._buffers else 0


@dataclass(frozen=True, eq=False)
class StreamingConv:
    """A convolution, plain or transposed, over chunks. `conv1d` and `conv_transpose1d` make one."""

    convolve: Callable[[Tensor], Tensor]
    """The arithmetic alone, with no padding and no state."""
    outputs: int
    """Channels."""
    span: int
    """How many input steps the kernel covers."""
    stride: int = 1
    padding: tuple[int, int] = (0, 0)
    """Zeros before and after the whole input. A causal layer has none after."""
    trim: tuple[int, int] | None = None
    """Steps dropped from the start and the end of the whole output."""
    dtype: torch.dtype | None = None
    """What the input is converted to, if anything."""

    def __call__(self, x: Tensor, state: StreamState) -> Tensor:
        if self.dtype is not None:
            x = x.to(self.dtype)
        x = state.window(self, x, self.span, self.stride, self.padding)
        y = self.convolve(x) if x.shape[TIME] else state.zeros(x, 0, self.outputs)
        return y if self.trim is None else state.trim(self, y, *self.trim)


def conv1d(
    weight: Tensor,
    bias: Tensor,
    dtype: torch.dtype = torch.float32,
    *,
    stride: int = 1,
    dilation: int = 1,
    padding: int | None = None,
    causal: bool = False,
) -> StreamingConv:
    """A layer over (time, channels), from the weight of an `nn.Conv1d`. Its output is in `dtype`.

    The default padding keeps the length. It is centred, or all at the start if `causal`.
    """
    outputs, _, taps = weight.shape
    span = (taps - 1) * dilation + 1
    if padding is None:
        padding = span - 1 if causal else span // 2
    convolve = partial(
        conv1d_channels_last,
        weight=weight.mT.to(dtype).contiguous(),
        bias=bias.to(dtype),
        stride=stride,
        dilation=dilation,
    )
    ends = padding, 0 if causal else padding
    return StreamingConv(convolve, outputs, span, stride, ends, dtype=dtype)


def conv_transpose1d(
    weight: Tensor,
    bias: Tensor,
    dtype: torch.dtype = torch.float32,
    *,
    stride: int,
    padding: int = 0,
    causal: bool = False,
) -> StreamingConv:
    """A layer over (time, channels), from the weight of an `nn.ConvTranspose1d`.

    `padding` is trimmed from both ends of the output, as in torch, and is at most `taps - stride`.
    A `causal` layer instead ends where its input does, with `stride` steps for each one.

    It runs in polyphase form: a plain convolution with a set of outputs for each of the `stride`
    phases, which are then interleaved.
    """
    inputs, outputs, taps = weight.shape
    filler = -taps % stride
    # Tap `lag * stride + phase` carries the input of `lag` steps ago to the output of that phase.
    by_lag = pad(weight, (0, filler)).reshape(inputs, outputs, -1, stride)
    by_phase = by_lag.flip(2).permute(3, 1, 0, 2).flatten(0, 1)  # (stride * outputs, inputs, lags)
    phases = conv1d(by_phase, bias.repeat(stride), dtype)
    overlap = phases.span - 1
    return StreamingConv(
        lambda x: phases.convolve(x).reshape(-1, outputs),
        outputs,
        phases.span,
        padding=(overlap, 0 if causal else overlap),
        trim=None if causal else (padding, padding + filler),
        dtype=dtype,
    )


def conv1d_channels_last(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    stride: int = 1,
    padding: int = 0,
    dilation: int = 1,
) -> Tensor:
    """Convolve (time, inputs) with a contiguous (outputs, taps, inputs / groups) weight.

    Both are viewed as channels-last images one pixel high. That layout takes oneDNN's fastest
    path with no copy, and the (time, outputs) result comes back contiguous.
    """
    image = x[None, None].permute(0, 3, 1, 2)
    kernel = weight[:, None].permute(0, 3, 1, 2)
    groups = x.shape[1] // weight.shape[2]
    return conv2d(image, kernel, bias, (1, stride), (0, padding), (1, dilation), groups)[0, :, 0].T
