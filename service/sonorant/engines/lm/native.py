"""The decoder on the native kernels: packing its weights in the layouts of native/api.h."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from sonorant.engines.kernels import Kernels, PackedDecoder, PackedLayer, PackedMatrix
from sonorant.engines.lm.decoder import KVCache, LayerWeights, ModelArgs
from sonorant.engines.lm.linear import GROUP, SENSITIVE_BITS, quantise

SLICE = 512
"""Outputs that are packed at a time, so that the intermediate copies stay in the CPU's cache."""


class NativeLinear:
    """A `LinearFn` with weights of 16, 8 or 4 bits."""

    def __init__(
        self, kernels: Kernels, bits: int, weight: Tensor, bias: Tensor | None = None
    ) -> None:
        self._kernels = kernels
        self._matrix = _pack_matrix(weight, bits, kernels.matrix_panel, bias)

    def __call__(self, x: Tensor) -> Tensor:
        x = x.float().contiguous().view(len(x), self._matrix.inputs)
        return self._kernels.linear(self._matrix, x)


class NativeDecoder:
    """A `Decoder` that runs all of its layers in one native call."""

    def __init__(
        self,
        kernels: Kernels,
        bits: int,
        args: ModelArgs,
        layers: Iterable[LayerWeights],
        rope_table: Tensor,
    ) -> None:
        self._kernels = kernels
        self._args = args
        self._packed = PackedDecoder(
            [_pack_layer(layer, bits, kernels.matrix_panel) for layer in layers],
            _fp32_copy(rope_table),
            dim=args.dim,
            heads=args.heads,
            kv_heads=args.kv_heads,
            head_dim=args.head_dim,
            hidden=args.hidden,
            norm_eps=args.norm_eps,
        )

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


def _pack_layer(weights: LayerWeights, bits: int, panel: int) -> PackedLayer:
    gate_and_up = _pack_matrix(_interleave(weights.gate, weights.up, panel // 2), bits, panel)
    gate_and_up.outputs = len(weights.gate)  # The kernel joins each gate with its up.
    return PackedLayer(
        attention_norm=_fp32_copy(weights.attention_norm),
        feed_forward_norm=_fp32_copy(weights.feed_forward_norm),
        qkv=_pack_matrix(weights.qkv, max(bits, SENSITIVE_BITS), panel, weights.qkv_bias),
        out=_pack_matrix(weights.out, bits, panel),
        gate_and_up=gate_and_up,
        down=_pack_matrix(weights.down, max(bits, SENSITIVE_BITS), panel),
    )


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
    levels, scales, offsets = quantise(weight, bits)
    words = levels.view(torch.int32)
    if bits == 4:
        words = words[..., 0::2] | words[..., 1::2] << 4
    return torch.cat([torch.cat([scales, offsets], -1).view(torch.int32), words], -1)


def _interleave(gate: Tensor, up: Tensor, rows: int) -> Tensor:
    """One matrix that takes `rows` rows from each in turn."""
    both = [
        pad(half, (0, 0, 0, -len(half) % rows)).reshape(-1, rows, half.shape[1])
        for half in (gate, up)
    ]
    return torch.stack(both, 1).flatten(0, 2)


def _fp32_copy(tensor: Tensor) -> Tensor:
    return tensor.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
