"""The decoder on the native kernels: packing its weights in the layouts of native/api.h."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from sonorant.engines.kernels import Kernels, PackedDecoder, PackedLayer, PackedMatrix
from sonorant.engines.lm.decoder import DecoderLayer, KVCache, ModelArgs
from sonorant.engines.lm.linear import GROUP, LinearFn, quantise

SLICE = 512
"""Outputs that are packed at a time, so that the intermediate copies stay in the CPU's cache."""


class NativeLinear:
    """A `LinearFn` with weights of 16 or 8 bits."""

    def __init__(
        self, kernels: Kernels, bits: int, weight: Tensor, bias: Tensor | None = None
    ) -> None:
        self._kernels = kernels
        self.matrix = _pack_matrix(weight, bits, kernels.matrix_panel, bias)

    def __call__(self, x: Tensor) -> Tensor:
        x = x.float().contiguous().view(len(x), self.matrix.inputs)
        return self._kernels.linear(self.matrix, x)


class NativeDecoder:
    """A `Decoder` that runs all of its layers in one native call. They hold `NativeLinear`s."""

    def __init__(
        self, kernels: Kernels, args: ModelArgs, layers: Sequence[DecoderLayer], rope_table: Tensor
    ) -> None:
        self._kernels = kernels
        self._args = args
        packed = [_pack_layer(layer) for layer in layers]
        self._packed = PackedDecoder(packed, _fp32_copy(rope_table), vars(args))

    def new_cache(self) -> KVCache:
        return KVCache(self._args, torch.float32, torch.device("cpu"))

    def __call__(self, x: Tensor, caches: Sequence[KVCache]) -> Tensor:
        steps = x.shape[1]
        if max(cache.length for cache in caches) + steps > self._packed.positions:
            raise ValueError(f"the decoder has only {self._packed.positions} positions")
        x = _fp32_copy(x).view(len(caches), steps, self._args.dim)
        starts = [cache.extend(steps) for cache in caches]
        spans = [(cache.data, start) for cache, start in zip(caches, starts, strict=True)]
        self._kernels.decode(self._packed, x, spans)
        return x


def native_gate_and_up(kernels: Kernels, bits: int, gate: Tensor, up: Tensor) -> NativeLinear:
    """Only for a `NativeDecoder`, whose kernel joins each gate with its up in the same panel."""
    rows = kernels.matrix_panel // 2
    halves = [pad(x, (0, 0, 0, -len(x) % rows)).reshape(-1, rows, x.shape[1]) for x in (gate, up)]
    linear = NativeLinear(kernels, bits, torch.stack(halves, 1).flatten(0, 2))
    linear.matrix.outputs = len(gate)
    return linear


def _pack_layer(layer: DecoderLayer) -> PackedLayer:
    def packed(part: Tensor | LinearFn) -> object:
        return part.matrix if isinstance(part, NativeLinear) else part

    return PackedLayer(**{name: packed(part) for name, part in vars(layer).items()})


def _pack_matrix(weight: Tensor, bits: int, panel: int, bias: Tensor | None = None) -> PackedMatrix:
    outputs, inputs = weight.shape
    panels, groups = -(-outputs // panel), -(-inputs // GROUP)
    # [panel, group, word, output in the panel]
    packed = torch.empty(panels, groups, GROUP * bits // 32 + (bits < 16), panel, dtype=torch.int32)
    for part, place in zip(
        torch.split(weight, SLICE), torch.split(packed, SLICE // panel), strict=True
    ):
        words = _words(pad(part, (0, -inputs % GROUP, 0, -len(part) % panel)).contiguous(), bits)
        place.copy_(words.view(len(place), panel, groups, -1).permute(0, 2, 3, 1))
    bias = None if bias is None else _fp32_copy(bias)
    return PackedMatrix(weights=packed, bias=bias, inputs=inputs, outputs=outputs, bits=bits)


def _words(weight: Tensor, bits: int) -> Tensor:
    """Each output's weights as 32-bit words. A group of integers follows its scale and offset."""
    if bits == 16:
        return weight.bfloat16().view(torch.int32)
    levels, scales, offsets = quantise(weight)
    header = torch.cat([scales, offsets], -1)
    return torch.cat([header.view(torch.int32), levels.view(torch.int32)], -1)


def _fp32_copy(tensor: Tensor) -> Tensor:
    return tensor.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
