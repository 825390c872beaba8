"""Convolutions, LSTMs and residual blocks on the native kernels."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import torch
from torch import Tensor, nn

from sonorant.engines.kernels import ActivationParams, Kernels, PackedConv
from sonorant.engines.nn.conv import StreamState
from sonorant.engines.nn.fused_conv import Activation, Signal, delayed, with_residuals

Bits = Literal[8, 16]


class IntegerConv:
    """A `Kernel`: activation, convolution and residual in one call.

    `weight` is [outputs, taps, inputs]. With an `fft_size` it runs in the frequency domain.
    Given `packed` from another like it, it reads the weight only for gradients.
    """

    def __init__(
        self,
        kernels: Kernels,
        weight: Tensor,
        bias: Tensor | None,
        bits: Bits,
        dilation: int = 1,
        fft_size: int = 0,
        packed: Tensor | None = None,
    ) -> None:
        outputs, taps, inputs = weight.shape
        sizes = {"inputs": inputs, "outputs": outputs, "taps": taps, "dilation": dilation}
        sizes |= {"bits": bits, "fft_size": fft_size}
        if packed is None:
            packed = kernels.pack_conv(weight.contiguous(), bias, sizes)
        self.kernels, self._weight, self.packed = kernels, weight, packed
        self.conv = PackedConv(packed=packed, **sizes)
        self.reach = (taps - 1) * dilation

    def __call__(
        self, x: Signal, activation: Activation | None, padding: int, skips: list[Signal], rows: int
    ) -> Tensor:
        activation = activation or Activation()
        scale, shift = activation.affine or (None, None)
        params = scale, shift, activation.alpha, activation.slope
        if not torch.is_grad_enabled():
            return self.run(x, params, padding, skips, rows)
        y: Tensor = _Differentiable.apply(x.joined(), *params, self, padding, rows)  # type: ignore[no-untyped-call]
        return with_residuals(y, skips)

    def run(
        self, x: Signal, params: ActivationParams, padding: int, skips: list[Signal], rows: int
    ) -> Tensor:
        inputs = x.chunk.contiguous(), x.held
        return self.kernels.conv1d(self.conv, params, inputs, padding, skips, rows)

    @cached_property
    def transposed(self) -> "IntegerConv":
        """The layer that takes the gradient back through this one. It is packed when needed."""
        weight, conv = self._weight.flip(1).permute(2, 1, 0), self.conv
        fft_size = 0 if conv.outputs % (4 * self.kernels.lanes) else conv.fft_size
        return IntegerConv(self.kernels, weight, None, conv.bits, conv.dilation, fft_size)


class _Differentiable(torch.autograd.Function):
    """Gives the gradients of the input and of AdaIN's scale and shift. The weights are frozen."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: Tensor, shift: Tensor, *rest: Any) -> Tensor:
        ctx.alpha, ctx.slope, ctx.conv, ctx.padding, rows = rest
        ctx.save_for_backward(x, scale, shift)
        params = scale, shift, ctx.alpha, ctx.slope
        y: Tensor = ctx.conv.run(Signal(x), params, ctx.padding, [], rows)
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, scale, shift), conv = ctx.saved_tensors, ctx.conv
        padding = conv.reach - ctx.padding
        inner = conv.transposed(Signal(gradients[0]), None, padding, [], len(x))
        of_scale = of_shift = None
        if scale is not None or ctx.alpha is not None or ctx.slope != 1:
            params = scale, shift, ctx.alpha, ctx.slope
            _, of_scale, of_shift = conv.kernels.activation_backward(params, x.contiguous(), inner)
        return inner, *((None, None) if scale is None else (of_scale, of_shift)), *[None] * 5


class IntegerSnakeBlock:
    """Three pairs of convolutions, each pair around a residual, on one chunk of a stream."""

    def __init__(self, layers: Sequence[IntegerConv]) -> None:
        self._kernels, self._convs = layers[0].kernels, [layer.conv for layer in layers]
        self._lag = sum(layer.reach for layer in layers) // 2

    def __call__(
        self, x: Tensor, params: list[ActivationParams], state: StreamState, *addend: Tensor
    ) -> Tensor:
        lag, (length, channels) = self._lag, x.shape
        history, seen = state.histories.get(self) or (x.new_empty(2 * lag, channels), 0)
        state.histories[self] = history, seen + length
        rows = max(seen + length - lag * (not state.last), 0) - max(seen - lag, 0)
        skip = delayed(state, self, addend[0], rows) if addend else None
        kernels, convs = self._kernels, self._convs
        return kernels.snake_block(convs, params, x, seen, state.last, history, skip, rows)


class IntegerLstm:
    """A bidirectional LSTM. Its inputs are projected in `bits`, and it recurs in 16."""

    def __init__(
        self, kernels: Kernels, lstm: nn.LSTM, bits: Bits = 16, packed: list[Tensor] | None = None
    ) -> None:
        def both(name: str) -> list[Tensor]:
            return [lstm.get_parameter(f"{name}_{suffix}") for suffix in ("l0", "l0_reverse")]

        # With `packed` only the shape is needed, and reading mapped weights would cost memory.
        shape = 8 * lstm.hidden_size, 1, lstm.input_size
        weight = torch.empty(shape) if packed else torch.cat(both("weight_ih")).view(shape)
        bias = torch.cat(both("bias_ih")) + torch.cat(both("bias_hh"))
        projection, *recurrences = packed or (None, None, None)
        layers = [IntegerConv(kernels, weight, bias, bits, packed=projection)]
        for weight, each in zip(both("weight_hh"), recurrences, strict=True):
            layers.append(IntegerConv(kernels, weight[:, None], None, 16, packed=each))
        self._kernels, self.packed = kernels, [layer.packed for layer in layers]
        self._project, *self._recurrences = (layer.conv for layer in layers)

    def __call__(self, x: Tensor) -> Tensor:
        inputs = x.contiguous(), None
        gates = self._kernels.conv1d(self._project, (None, None, None, 1), inputs, 0, [], len(x))
        return self._kernels.bilstm(self._recurrences, gates)
