"""Convolutions and LSTMs on the native kernels: quantising and packing their weights."""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from sonorant.engines.cache import cached
from sonorant.engines.kernel_variants import LIBRARIES
from sonorant.engines.kernels import ActivationParams, Kernels, PackedConv
from sonorant.engines.nn.fft_conv import weight_planes, weight_spectra
from sonorant.engines.nn.fused_conv import Activation, Signal, with_residuals

Bits = Literal[8, 16]
Packed = dict[str, Any]
"""The fields of a `PackedConv`."""

INPUT_LEVELS = {8: 254, 16: 4095}
WEIGHT_LEVELS = {8: 127, 16: 32767}
SPECTRUM_LEVELS = {8: 126, 16: 4095}
"""For spectra, which are signed. A sum of two rounded parts may be one more, and must still fit."""
SUM_LIMIT = 2**31 - 1


def use_cached_kernels(
    model: nn.Module, name: str, sources: Iterable[Path], builders: Mapping[nn.Module, partial[Any]]
) -> None:
    """Set each layer's `kernel` from its builder, with the packed weights kept in the cache.

    A builder makes an `IntegerConv`, or anything else that has `packed` and takes it back.
    `sources` are the files that decide the weights' values: a checkpoint, and the code that reads
    it. The key adds every builder's arguments, the packing code and the build of the kernels.
    """

    def described(value: object) -> object:
        if isinstance(value, Kernels):
            return value.variant
        return value.shape if isinstance(value, Tensor) else value

    code = [*sorted(Path(__file__).parent.glob("*.py")), LIBRARIES / "manifest.json"]
    builds = {path: builders[layer] for path, layer in model.named_modules() if layer in builders}
    choices = {path: [b.func, *map(described, b.args), b.keywords] for path, b in builds.items()}
    packed = cached(
        f"{name}-packed",
        [*sources, *code, torch.__version__, choices],
        lambda: {path: build().packed for path, build in builds.items()},
    )
    for path, build in builds.items():
        model.get_submodule(path).kernel = build(packed=packed[path])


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
        packed: Packed | None = None,
    ) -> None:
        self.kernels = kernels
        self._weight = weight
        self.packed = packed or _pack(kernels, weight, bias, bits, dilation, fft_size)
        self._conv = PackedConv(**self.packed)
        self._outputs, taps, inputs = weight.shape
        self.reach = (taps - 1) * dilation
        self._identity = torch.ones(inputs), torch.zeros(inputs)

    def __call__(
        self, x: Signal, activation: Activation | None, padding: int, skips: list[Signal], rows: int
    ) -> Tensor:
        activation = activation or Activation()
        params = *(activation.affine or self._identity), activation.alpha, activation.slope
        if not torch.is_grad_enabled():
            return self.run(x, params, padding, skips, rows)
        y: Tensor = _Differentiable.apply(x.joined(), *params, self, padding, rows)  # type: ignore[no-untyped-call]
        return with_residuals(y, skips)

    def run(
        self, x: Signal, params: ActivationParams, padding: int, skips: list[Signal], rows: int
    ) -> Tensor:
        inputs = x.chunk.contiguous(), x.held
        if self._outputs == self._conv.outputs:
            return self.kernels.conv1d(self._conv, params, inputs, padding, skips, rows)
        padded = self.kernels.conv1d(self._conv, params, inputs, padding, [], rows)
        return with_residuals(padded[:, : self._outputs], skips)

    @cached_property
    def transposed(self) -> "IntegerConv":
        """The layer that takes the gradient back through this one. It is packed when needed."""
        weight, conv = self._weight.flip(1).permute(2, 1, 0), self._conv
        return IntegerConv(self.kernels, weight, None, 16, conv.dilation, conv.fft_size)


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
        params = scale, shift, ctx.alpha, ctx.slope
        wanted = conv.kernels.activation_backward(params, x.contiguous(), inner.contiguous())
        return *wanted, None, None, None, None, None


class IntegerLstm:
    """A bidirectional LSTM in 16 bits. All of its inputs are projected before the recurrence."""

    def __init__(self, kernels: Kernels, lstm: nn.LSTM, packed: list[Packed] | None = None) -> None:
        self._kernels = kernels
        self.packed = project, forward, backward = packed or _pack_lstm(kernels, lstm)
        shape = torch.empty(8 * lstm.hidden_size, 1, lstm.input_size, device="meta")
        self._project = IntegerConv(kernels, shape, None, 16, packed=project)
        self._forward, self._backward = PackedConv(**forward), PackedConv(**backward)

    def __call__(self, x: Tensor) -> Tensor:
        gates = self._project(Signal(x), None, 0, [], len(x))
        return self._kernels.bilstm(self._forward, self._backward, gates.contiguous())


def _pack_lstm(kernels: Kernels, lstm: nn.LSTM) -> list[Packed]:
    """The projection of the inputs, then each direction's recurrent weights."""

    def both(name: str) -> list[Tensor]:
        return [lstm.get_parameter(f"{name}_{suffix}") for suffix in ("l0", "l0_reverse")]

    bias = torch.cat(both("bias_ih")) + torch.cat(both("bias_hh"))
    project = _pack(kernels, torch.cat(both("weight_ih"))[:, None], bias, 16)
    return [project, *(_pack(kernels, weight[:, None], None, 16) for weight in both("weight_hh"))]


def _pack(
    kernels: Kernels,
    weight: Tensor,
    bias: Tensor | None,
    bits: Bits,
    dilation: int = 1,
    fft_size: int = 0,
) -> Packed:
    """Outputs are padded to whole panels, and inputs to whole 32-bit words."""
    outputs, taps, inputs = weight.shape
    in_word, panel = 32 // bits, kernels.conv_panel
    weight = pad(weight, (0, -inputs % in_word, 0, 0, 0, -outputs % panel))
    if fft_size:
        levels, scales, sums = _quantise_spectra(weight, bits, fft_size)
        # The kernel makes a word from one lane of consecutive vectors, not from consecutive inputs.
        levels = levels.reshape(len(levels), -1, in_word, kernels.lanes).mT
    else:
        levels, scales, sums = _quantise(weight, bits)
    packed = levels.reshape(len(levels) // panel, panel, -1, in_word).transpose(1, 2).contiguous()
    return {
        "weights": packed.view(torch.int32),
        "scales": scales,
        "bias": torch.zeros(len(weight)) if bias is None else pad(bias, (0, len(weight) - outputs)),
        "sums": sums,
        "inputs": inputs,
        "outputs": len(weight),
        "taps": taps,
        "dilation": dilation,
        "bits": bits,
        "input_levels": (SPECTRUM_LEVELS if fft_size else INPUT_LEVELS)[bits],
        "fft_size": fft_size,
    }


def _quantise(weight: Tensor, bits: Bits) -> tuple[Tensor, Tensor, Tensor]:
    """The integer weights, with `sn_conv`'s scales and sums."""
    scales = _scales(weight.abs().flatten(1), bits, WEIGHT_LEVELS[bits])
    levels = (weight / scales[:, None, None]).round_()
    return _integers(levels, bits), scales, levels.sum((1, 2))


def _quantise_spectra(weight: Tensor, bits: Bits, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """The same in the frequency domain, as [outputs, plane, inputs], with a scale for each bin.

    A bin's parts are rounded before they are combined, so that its three products are exact.
    """
    real, imaginary = weight_spectra(weight, size)
    scales = _scales(real.abs().add_(imaginary.abs()), bits, WEIGHT_LEVELS[bits] - 1)
    c, d = (part.div_(scales[..., None]).round_() for part in (real, imaginary))
    # What the planes of a bin's real part add up to, and those of its imaginary part.
    c_sums, d_sums = c.sum(2), d.sum(2)
    sums = torch.cat([c_sums[:2], torch.stack([-d_sums, d_sums], 1)[2:].flatten(0, 1)])
    return weight_planes(_integers(c, bits), _integers(d, bits)).transpose(0, 1), scales, sums


def _scales(sizes: Tensor, bits: Bits, levels: int) -> Tensor:
    """For each row of absolute weights, a scale under which no input can overflow its sum."""
    headroom = SUM_LIMIT / (INPUT_LEVELS[bits] + 1) - sizes.shape[-1]
    return torch.maximum(sizes.amax(-1) / levels, sizes.sum(-1) / headroom).clamp(min=1e-30)


def _integers(levels: Tensor, bits: Bits) -> Tensor:
    return levels.to(torch.int8 if bits == 8 else torch.int16)
