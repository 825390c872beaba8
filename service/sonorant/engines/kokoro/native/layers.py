"""The network's layers with their weights quantised and packed for the kernels."""

import ctypes
from ctypes import byref, c_float, c_int, c_void_p
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from sonorant.engines.kokoro.network.conv import Activation

Bits = Literal[8, 16]

SOURCE = Path(__file__).with_name("kernels.cpp")
INPUT_LEVELS = {8: 254, 16: 4095}
WEIGHT_LEVELS = {8: 127, 16: 32767}
SUM_LIMIT = 2**31 - 1


class _Layer(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("weights", "steps", "bias", "sums")),
        *((name, c_int) for name in ("inputs", "outputs", "taps", "dilation", "padding")),
        *((name, c_int) for name in ("bits", "levels")),
    )


def _address(tensor: Tensor | None) -> c_void_p:
    if tensor is None:
        return c_void_p()
    if tensor.dtype != torch.float32 or not tensor.is_contiguous():
        raise ValueError("the kernels take contiguous fp32 tensors")
    return c_void_p(tensor.data_ptr())


def _quantise(weight: Tensor, bits: Bits) -> tuple[Tensor, Tensor]:
    """Integer weights, and a step for each output under which no input can overflow its sum."""
    sizes = weight.abs().flatten(1)
    room = SUM_LIMIT / (INPUT_LEVELS[bits] + 1) - sizes.shape[1]
    steps = torch.maximum(sizes.amax(1) / WEIGHT_LEVELS[bits], sizes.sum(1) / room)
    steps = steps.clamp(min=1e-30)
    cells = (weight / steps[:, None, None]).round_()
    return cells.to(torch.int8 if bits == 8 else torch.int16), steps


class IntegerConv:
    def __init__(
        self,
        library: ctypes.CDLL,
        weight: Tensor,
        bias: Tensor | None,
        bits: Bits,
        dilation: int = 1,
    ) -> None:
        self._library = library
        self._outputs, taps, inputs = weight.shape
        panel, group = library.panel_width(), 32 // bits
        spare = -self._outputs % panel
        cells, steps = _quantise(pad(weight, (0, -inputs % group, 0, 0, 0, spare)), bits)
        packed = cells.view(len(cells) // panel, panel, -1, group).transpose(1, 2).contiguous()
        bias = torch.zeros(len(cells)) if bias is None else pad(bias, (0, spare))
        self._tensors = (packed, steps, bias, cells.sum((1, 2)).float())
        self._identity = torch.ones(inputs), torch.zeros(inputs)
        shape = (inputs, len(cells), taps, dilation, taps // 2 * dilation)
        addresses = (tensor.data_ptr() for tensor in self._tensors)
        self.layer = _Layer(*addresses, *shape, bits, INPUT_LEVELS[bits])

    def __call__(
        self, x: Tensor, activation: Activation | None = None, residual: Tensor | None = None
    ) -> Tensor:
        activation = activation or Activation()
        scale, shift = activation.affine or self._identity
        y = torch.empty(len(x) + 1 - self.layer.taps % 2, self.layer.outputs)
        # The kernel trusts these sizes with raw memory.
        if x.shape[1:] != (self.layer.inputs,) or not len(x):
            raise ValueError(f"{self.layer.inputs} channels were expected, not {tuple(x.shape)}")
        if residual is not None and residual.shape != y.shape:
            raise ValueError(f"a residual of {tuple(residual.shape)} for {tuple(y.shape)}")
        x = x.contiguous()
        self._library.convolve(
            byref(self.layer),
            _address(x),
            len(x),
            *map(_address, (scale, shift, activation.alpha)),
            c_float(activation.slope),
            _address(residual),
            _address(y),
            torch.get_num_threads(),
        )
        return y[:, : self._outputs]


class IntegerLstm:
    def __init__(self, library: ctypes.CDLL, lstm: nn.LSTM) -> None:
        def both(name: str) -> list[Tensor]:
            return [lstm.get_parameter(f"{name}_{suffix}") for suffix in ("l0", "l0_reverse")]

        self._library = library
        bias = torch.cat(both("bias_ih")) + torch.cat(both("bias_hh"))
        self._inputs = IntegerConv(library, torch.cat(both("weight_ih"))[:, None], bias, 16)
        self._directions = [IntegerConv(library, w[:, None], None, 16) for w in both("weight_hh")]
        self._width = 2 * lstm.hidden_size

    def __call__(self, x: Tensor) -> Tensor:
        gates, y = self._inputs(x), torch.empty(len(x), self._width)
        layers = (byref(direction.layer) for direction in self._directions)
        self._library.recur(*layers, _address(gates), len(x), _address(y), torch.get_num_threads())
        return y
