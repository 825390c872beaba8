"""Calling the native kernels safely.

This mirrors native/api.h, which describes each structure and function.
"""

import ctypes
import threading
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_float, c_int, c_int64, c_size_t, c_void_p
from enum import IntEnum
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sonorant.engines.kernel_variants import KernelsUnavailable, load_fastest
from sonorant.engines.parallel import allowed_threads

ABI_VERSION = 3

FLOW_HEAD_WIDTH = 64
FLOW_BRANCHES = 2

Pieces = tuple[Tensor, Tensor | None]
"""An `sn_signal`: a chunk, and any rows that are held from before it."""
ActivationParams = tuple[Tensor | None, Tensor | None, Tensor | None, float]
"""The scale, shift, alpha and slope of `sn_activation`."""


class _Status(IntEnum):
    OK = 0
    NEEDS_SCRATCH = 1
    BAD_SHAPE = 2
    UNSUPPORTED = 3


class _Floats(c_void_p):
    dtype = torch.float32


class _Words(c_void_p):
    dtype = torch.int32


def _address(
    tensor: Tensor | None, shape: tuple[int, ...] | None = None, dtype: torch.dtype = torch.float32
) -> int | None:
    """Every tensor passes through here, because the kernels trust what they are told of memory."""
    if tensor is None:
        return None
    if tensor.dtype is not dtype or not tensor.is_cpu or not tensor.is_contiguous():
        found = f"{tensor.dtype} on {tensor.device} with strides {tensor.stride()}"
        raise ValueError(f"the kernels need a contiguous {dtype} tensor on the CPU, not {found}")
    if shape is not None and tensor.shape != shape:
        raise ValueError(f"the kernels need a tensor of {shape}, not {tuple(tensor.shape)}")
    return tensor.data_ptr()


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class _Weights(ctypes.Structure):
    """A structure that takes tensors for its pointers, and keeps alive all that it points to."""

    def __init__(self, **values: Any) -> None:
        self._values = values
        for name, kind, *_ in self._fields_:
            value = values[name]
            if issubclass(kind, _Floats | _Words):
                value = _address(value, dtype=kind.dtype)
            setattr(self, name, value)


class _Context(ctypes.Structure):
    _fields_ = _fields(
        (c_void_p, "scratch"), (c_size_t, "scratch_size scratch_needed"), (c_int, "threads")
    )


class PackedConv(_Weights):
    _fields_ = _fields((_Words, "packed"), (c_int, "inputs outputs taps dilation bits fft_size"))


class _Signal(ctypes.Structure):
    _fields_ = _fields((c_void_p, "held chunk"), (c_int, "held_rows chunk_rows"))

    @classmethod
    def of(cls, signal: Pieces, channels: int, at_least: int = 0) -> "_Signal":
        chunk, held = signal
        chunk_rows, held_rows = chunk.shape[0], 0 if held is None else held.shape[0]
        if held_rows + chunk_rows < at_least:
            raise ValueError(f"a residual has fewer than {at_least} rows")
        addresses = _address(held, (held_rows, channels)), _address(chunk, (chunk_rows, channels))
        return cls(*addresses, held_rows, chunk_rows)


class _Activation(ctypes.Structure):
    _fields_ = _fields((c_void_p, "scale shift alpha"), (c_float, "slope"))

    @classmethod
    def of(cls, activation: ActivationParams, channels: int) -> "_Activation":
        (scale, shift, alpha, slope), shape = activation, (channels,)
        return cls(_address(scale, shape), _address(shift, shape), _address(alpha, shape), slope)


class PackedMatrix(_Weights):
    _fields_ = _fields((_Words, "weights"), (_Floats, "bias"), (c_int, "inputs outputs bits"))


class PackedLayer(_Weights):
    _fields_ = _fields(
        (_Floats, "attention_norm feed_forward_norm"), (PackedMatrix, "qkv out gate_and_up down")
    )


class PackedDecoder(_Weights):
    _fields_ = _fields(
        (POINTER(PackedLayer), "layers"),
        (_Floats, "rope_table"),
        (c_int, "depth dim heads kv_heads head_dim hidden"),
        (c_float, "norm_eps"),
    )

    def __init__(
        self, layers: list[PackedLayer], rope_table: Tensor, sizes: dict[str, Any]
    ) -> None:
        self._layers = layers  # The array holds copies of them, which keep no tensor alive.
        self.positions = len(rope_table)
        array = (PackedLayer * len(layers))(*layers)
        super().__init__(**sizes | {"layers": array}, depth=len(layers), rope_table=rope_table)


class _KVCache(ctypes.Structure):
    _fields_ = _fields((c_void_p, "data"), (c_int64, "capacity start"))


class PackedFlowMatrix(_Weights):
    _fields_ = _fields((_Words, "weights"), (_Floats, "bias"), (c_int, "inputs outputs"))


class PackedFlowBlock(_Weights):
    _fields_ = _fields(
        (_Floats, "attention_scale attention_shift feed_forward_scale feed_forward_shift"),
        (PackedFlowMatrix, "qkv out up down"),
    )


class _FlowPage(ctypes.Structure):
    _fields_ = _fields((c_void_p, "data"), (c_int, "rows"))


_STRUCTURES = (
    *(_Context, PackedConv, _Signal, _Activation, PackedMatrix, PackedLayer, PackedDecoder),
    *(_KVCache, PackedFlowMatrix, PackedFlowBlock, _FlowPage),
)


class _Info(ctypes.Structure):
    _fields_ = _fields(
        (c_int, "abi_version"),
        (c_int * len(_STRUCTURES), "struct_sizes"),
        (c_int, "lanes matrix_panel has_int8 has_flow"),
    )


class _ThreadContext(threading.local):
    """A calling thread's scratch memory. It only grows, and is freed when the thread ends."""

    def __init__(self) -> None:
        self.context = _Context()

    def grow(self) -> None:
        # A quarter is spare because attention needs a little more at every step.
        self._memory = np.empty(self.context.scratch_needed * 5 // 4, np.uint8)
        self.context.scratch = self._memory.ctypes.data
        self.context.scratch_size = len(self._memory)


class Kernels:
    """One variant of the library. Any thread may call it, and it uses `allowed_threads`.

    A call raises `MemoryError` if there is no room for its scratch memory, and `ValueError` for a
    tensor that the kernel cannot take.
    """

    def __init__(self, library: ctypes.CDLL, variant: str) -> None:
        library.sn_get_info.argtypes, library.sn_get_info.restype = (), POINTER(_Info)
        info, name = library.sn_get_info().contents, f"the {variant} variant"
        if info.abi_version != ABI_VERSION:
            raise KernelsUnavailable(f"{name} has ABI {info.abi_version}, not {ABI_VERSION}")
        if list(info.struct_sizes) != [ctypes.sizeof(each) for each in _STRUCTURES]:
            raise KernelsUnavailable(f"{name} has structures of other sizes than this ABI's")
        self.variant = variant
        self.lanes: int = info.lanes
        self.matrix_panel: int = info.matrix_panel
        self.has_int8, self.has_flow = bool(info.has_int8), bool(info.has_flow)
        self._local = _ThreadContext()

        def declare(name: str, *argtypes: Any) -> Callable[..., int]:
            function = library[name]
            function.argtypes, function.restype = (POINTER(_Context), *argtypes), c_int
            return function

        data, conv = c_void_p, POINTER(PackedConv)
        signal, activation = POINTER(_Signal), POINTER(_Activation)
        self._packed_size = declare("sn_packed_size", conv, POINTER(c_int64))
        self._pack_conv = declare("sn_pack_conv", conv, data, data)
        self._conv1d = declare("sn_conv1d", conv, activation, signal, c_int, signal, data, c_int)
        self._activation_backward = declare(
            "sn_activation_backward", activation, data, c_int, c_int, data, data, data
        )
        self._snake_block = declare(
            "sn_snake_block", conv, activation, data, c_int, c_int, c_int, data, signal, data, c_int
        )
        self._albert = declare("sn_albert", conv, data, c_int, data, c_int)
        self._bilstm = declare("sn_bilstm", conv, conv, data, c_int, data)
        self._linear = declare("sn_linear", POINTER(PackedMatrix), data, c_int, data)
        self._decode = declare(
            "sn_decode", POINTER(PackedDecoder), data, POINTER(_KVCache), c_int, c_int
        )
        self._flow = declare(
            "sn_flow", POINTER(PackedFlowBlock), c_int, data, POINTER(_FlowPage), c_int
        )

    def pack_conv(self, weight: Tensor, bias: Tensor | None, sizes: dict[str, int]) -> Tensor:
        """What a `PackedConv` of those sizes points to."""
        words, shape = (c_int64 * 1)(), (sizes["outputs"], sizes["taps"], sizes["inputs"])
        self._call(self._packed_size, PackedConv(packed=None, **sizes), words)
        packed = torch.empty(words[0], dtype=torch.int32)
        addresses = _address(weight, shape), _address(bias, shape[:1])
        self._call(self._pack_conv, PackedConv(packed=packed, **sizes), *addresses)
        return packed

    def conv1d(
        self,
        conv: PackedConv,
        activation: ActivationParams,
        x: Pieces,
        padding: int,
        residuals: Sequence[Pieces],
        rows: int,
    ) -> Tensor:
        inputs, outputs = conv.inputs, conv.outputs
        skips = (_Signal * 2)(*(_Signal.of(each, outputs, rows) for each in residuals))
        y = torch.empty(rows, outputs)
        activated = _Activation.of(activation, inputs), _Signal.of(x, inputs)
        self._call(self._conv1d, conv, *activated, padding, skips, _address(y), rows)
        return y

    def activation_backward(
        self, activation: ActivationParams, x: Tensor, gradient: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The gradients of x, the scale and the shift. The first overwrites `gradient`."""
        rows, channels = x.shape
        scale, shift = torch.empty(2, channels)
        inputs = _Activation.of(activation, channels), _address(x), rows, channels
        outputs = _address(gradient, (rows, channels)), _address(scale), _address(shift)
        self._call(self._activation_backward, *inputs, *outputs)
        return gradient, scale, shift

    def snake_block(
        self,
        convs: Sequence[PackedConv],
        activations: Sequence[ActivationParams],
        x: Tensor,
        seen: int,
        last: bool,
        history: Tensor,
        addend: Pieces | None,
        rows: int,
    ) -> Tensor:
        channels, reach = convs[0].inputs, sum((each.taps - 1) * each.dilation for each in convs)
        params = (_Activation * 6)(*(_Activation.of(each, channels) for each in activations))
        chunk = _address(x, (x.shape[0], channels)), x.shape[0], seen, last
        skip = _Signal.of(addend, channels, rows) if addend else _Signal()
        y = torch.empty(rows, channels)
        rest = _address(history, (reach, channels)), skip, _address(y), rows
        self._call(self._snake_block, (PackedConv * 6)(*convs), params, *chunk, *rest)
        return y

    def albert(self, linears: Sequence[PackedConv], norms: Tensor, depth: int, x: Tensor) -> None:
        """Update [rows, width] in place."""
        rows, width = x.shape[0], linears[0].inputs
        rest = _address(norms, (4, width)), depth, _address(x, (rows, width)), rows
        self._call(self._albert, (PackedConv * 4)(*linears), *rest)

    def bilstm(self, directions: Sequence[PackedConv], gates: Tensor) -> Tensor:
        """From [rows, 2 * 4 * hidden] gates, which it overwrites, to [rows, 2 * hidden]."""
        (forward, backward), rows = directions, gates.shape[0]
        y = torch.empty(rows, 2 * forward.inputs)
        address = _address(gates, (rows, 2 * forward.outputs))
        self._call(self._bilstm, forward, backward, address, rows, _address(y))
        return y

    def linear(self, matrix: PackedMatrix, x: Tensor) -> Tensor:
        rows = x.shape[0]
        y = torch.empty(rows, matrix.outputs)
        self._call(self._linear, matrix, _address(x, (rows, matrix.inputs)), rows, _address(y))
        return y

    def decode(
        self, decoder: PackedDecoder, x: Tensor, caches: Sequence[tuple[Tensor, int]]
    ) -> None:
        """Update [batch, steps, dim] in place. Each cache comes with its first position to fill."""
        batch, steps = len(caches), x.shape[1]
        structures = (_KVCache * batch)()
        for index, (data, start) in enumerate(caches):
            capacity = data.shape[3]
            if not 0 <= start <= min(capacity, decoder.positions) - steps:
                raise ValueError(f"there is no room for {steps} positions from {start}")
            shape = (decoder.depth, 2, decoder.kv_heads, capacity, decoder.head_dim)
            structures[index] = _KVCache(_address(data, shape), capacity, start)
        address = _address(x, (batch, steps, decoder.dim))
        self._call(self._decode, decoder, address, structures, batch, steps)

    def flow(self, block: PackedFlowBlock, index: int, x: Tensor, pages: Sequence[Tensor]) -> None:
        """Update [branches, rows, width] in place, and fill block `index` of the last page."""
        heads = block.out.inputs // FLOW_HEAD_WIDTH
        structures = (_FlowPage * len(pages))()
        for number, page in enumerate(pages):
            blocks, _, _, rows, _ = page.shape
            if not 0 <= index < blocks:
                raise ValueError(f"a page of {blocks} blocks has no block {index}")
            shape = (blocks, FLOW_BRANCHES, heads, rows, FLOW_HEAD_WIDTH)
            structures[number] = _FlowPage(_address(page, shape, torch.int32), rows)
        address = _address(x, (FLOW_BRANCHES, pages[-1].shape[3], block.up.inputs))
        self._call(self._flow, block, index, address, structures, len(pages))

    def _call(self, function: Callable[..., int], *arguments: object) -> None:
        context = self._local.context
        context.threads = allowed_threads()
        while (status := function(context, *arguments)) == _Status.NEEDS_SCRATCH:
            self._local.grow()
        if status:
            name = f"{function.__name__} of the {self.variant} kernels"
            raise ValueError(f"{name} refused its arguments: {_Status(status).name}")


def load_kernels(
    find_fault: Callable[[Kernels], str | None] = lambda kernels: None,
) -> tuple[Kernels, str | None]:
    return load_fastest(Kernels, find_fault)
