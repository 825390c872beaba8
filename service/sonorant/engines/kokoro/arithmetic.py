"""Fitting Kokoro's network to the fastest arithmetic that this machine has."""

from collections.abc import Iterator
from functools import partial
from inspect import getfile
from pathlib import Path
from typing import Any

import torch
from torch import nn

from sonorant.engines.cache import cached
from sonorant.engines.devices import pick_dtype, pick_kernels
from sonorant.engines.interface import LoadOptions, Precision
from sonorant.engines.kernel_variants import LIBRARIES
from sonorant.engines.kernels import Kernels
from sonorant.engines.kokoro.checkpoint import load_network, weight_sources
from sonorant.engines.kokoro.network.generator import SnakeBlock
from sonorant.engines.kokoro.network.layers import BiLstm
from sonorant.engines.kokoro.network.model import BERT_LAYERS, Network
from sonorant.engines.nn.fft_conv import FftConv
from sonorant.engines.nn.fused_conv import Conv
from sonorant.engines.nn.native import Bits, IntegerConv, IntegerLstm, IntegerSnakeBlock
from sonorant.engines.stepping import Steps

# The fastest FFT size for each (taps, channels) of the generator, by `benchmarks.convolutions` on
# Zen 5. Other layers are direct: they have so few rows that reading spectra would cost more than it
# saves. The choice is not measured at start-up, since a seed must give the same bytes every time.
NATIVE_FFT_SIZES: dict[tuple[int, ...], int] = {
    (3, 256): 16,
    (7, 256): 32,
    (11, 256): 32,
    (3, 128): 16,
    (7, 128): 64,
    (11, 128): 64,
}
TORCH_FFT_SIZES = {(3, 256): 16, (7, 256): 32, (11, 256): 32, (7, 128): 32, (11, 128): 32}


def tune(network: Network, device: torch.device, options: LoadOptions) -> Precision:
    """Move the network to the device in the precision asked for, and say which that is."""
    wanted = options.precision
    kernels = None if wanted in ("fp32", "bf16") else pick_kernels(device, wanted, options.compile)
    use_bf16 = kernels is None and pick_dtype(device, wanted) == torch.bfloat16
    precision: Precision = "bf16" if use_bf16 else "fp32"
    if kernels is not None:
        precision = "int8" if kernels.has_int8 and wanted != "int16" else "int16"
        _use_kernels(network, kernels, 8 if precision == "int8" else 16, options)
    elif use_bf16:
        _use_bf16(network)
    elif device.type == "cpu":
        for conv in _snake_convs(network):
            if size := TORCH_FFT_SIZES.get((conv.weight.shape[1], conv.weight.shape[2])):
                conv.kernel = FftConv(conv, size)
    network.to(device)
    return precision


def tune_for_gradients(module: nn.Module, network: Network) -> Steps[None]:
    """Put a module on the network's kernels, if it has any, and pack both for the backward pass.

    Packing takes seconds in all, so this pauses after each layer.
    """
    module.to(network.device)
    if not isinstance(native := network.decoder.asr_res.kernel, IntegerConv):
        return
    bits: Bits = 8 if native.conv.bits == 8 else 16
    for conv in (*module.modules(), *network.generator.modules()):
        if isinstance(conv, Conv):
            conv.kernel = conv.kernel or IntegerConv(native.kernels, conv.weight, conv.bias, bits)
            if isinstance(conv.kernel, IntegerConv):
                _ = conv.kernel.transposed
            yield []


def forget_gradients(network: Network) -> None:
    """Drop what was packed for the backward pass."""
    for conv in network.modules():
        if isinstance(conv, Conv) and isinstance(conv.kernel, IntegerConv):
            vars(conv.kernel).pop("transposed", None)


def _snake_convs(network: Network) -> set[Conv]:
    """The convolutions of the generator's residual blocks, which are nine tenths of the work."""
    blocks = [module for module in network.modules() if isinstance(module, SnakeBlock)]
    return {conv for block in blocks for conv in block.modules() if isinstance(conv, Conv)}


def _use_kernels(network: Network, kernels: Kernels, bits: Bits, options: LoadOptions) -> None:
    def pack() -> dict[str, Any]:
        # Packing reads every float weight. A mapping of its own gives them back when it is dropped.
        layers = _integer_layers(load_network(options), kernels, bits, {})
        return {name: layer.packed for name, layer in layers}

    code = Path(__file__), Path(getfile(IntegerConv)), LIBRARIES / "manifest.json"
    packed = cached("kokoro-packed", [*weight_sources(options), *code, kernels.variant, bits], pack)
    for name, layer in _integer_layers(network, kernels, bits, packed):
        network.get_submodule(name).kernel = layer  # type: ignore[assignment]
    _fuse(network, kernels)


def _integer_layers(
    network: Network, kernels: Kernels, bits: Bits, packed: dict[str, Any]
) -> Iterator[tuple[str, IntegerConv | IntegerLstm]]:
    """Each layer's name and kernel. Weights that are not in `packed` are packed now."""
    # Rounding to 8 bits would show in the phases that go in, and the log magnitudes that come out.
    generator = network.generator
    exact = generator.first.source_conv, generator.second.source_conv, generator.conv_post
    transformed = {*_snake_convs(network), generator.conv_post}
    for name, layer in network.named_modules():
        if isinstance(layer, Conv):
            weight, bias, own_bits = layer.weight, layer.bias, 16 if layer in exact else bits
            size = NATIVE_FFT_SIZES[weight.shape[1:]] if layer in transformed else 0
            ready = packed.get(name)
            yield name, IntegerConv(kernels, weight, bias, own_bits, layer.dilation, size, ready)
        elif isinstance(layer, BiLstm):
            yield name, IntegerLstm(kernels, layer.lstm, bits, packed.get(name))


def _fuse(network: Network, kernels: Kernels) -> None:
    """Run each Snake block, and all of PL-BERT's layers, in a single call."""
    for block in network.modules():
        if isinstance(block, SnakeBlock):
            block.kernel = IntegerSnakeBlock([conv.kernel for conv, _, _ in block.layers])
    bert: Any = network.albert
    linears = [layer.kernel.conv for layer in (bert.qkv, bert.attended, bert.up, bert.down)]
    norms = torch.stack([*bert.attention_norm.parameters(), *bert.output_norm.parameters()])
    bert.kernel = partial(kernels.albert, linears, norms, BERT_LAYERS)


def _use_bf16(network: Network) -> None:
    """Convert every convolution but the last, whose log magnitudes need a longer mantissa."""
    for module in network.modules():
        if isinstance(module, Conv) and module is not network.generator.conv_post:
            module.to(torch.bfloat16)
    # Copy the other parameters too, so that nothing keeps the mapped checkpoint in memory.
    for parameter in network.parameters():
        if parameter.dtype == torch.float32:
            parameter.data = parameter.data.clone()
