"""Small computations that a device, a 16-bit type or a variant of the kernels must get right.

Each runs beside plain float32 on the CPU before a model relies on it. The limits are several times
the usual rounding error: this finds a path that is broken here, and the tests judge accuracy.
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d, gelu, layer_norm, linear, scaled_dot_product_attention

from sonorant.engines.kernels import FLOW_BRANCHES, Kernels, PackedFlowBlock, PackedFlowMatrix
from sonorant.engines.lm.decoder import (
    DecoderLayer,
    ModelArgs,
    TorchDecoder,
    precompute_rope,
    rope_frequencies,
)
from sonorant.engines.lm.linear import LinearFn
from sonorant.engines.lm.native import NativeDecoder, NativeLinear, native_gate_and_up
from sonorant.engines.nn.conv import StreamState
from sonorant.engines.nn.fused_conv import Activation, Conv, Signal
from sonorant.engines.nn.native import Bits, IntegerConv, IntegerLstm, IntegerSnakeBlock
from sonorant.engines.parallel import one_torch_thread
from sonorant.errors import first_line

WIDTH, ROWS = 64, 50
LIMITS = {8: 0.08, 16: 0.03}
"""On the error, as a share of the result, by the bits that are computed in."""

Comparisons = Iterator[tuple[str, int, Tensor, Tensor]]
"""What was computed, in how many bits, its result, and the plain path's."""
Noise = Callable[..., Tensor]


def device_fault(device: torch.device, dtype: torch.dtype = torch.float32) -> str | None:
    """What goes wrong when torch computes there in that type, if anything."""
    return _first_fault(_on_device(device, dtype, _noise()))


def kernels_fault(kernels: Kernels) -> str | None:
    """What goes wrong in any kernel that a model could use, if anything."""
    families = _convolutions, _lstm, _albert, _decoder, *([_flow] if kernels.has_flow else [])
    return _first_fault(each for family in families for each in family(kernels, _noise()))


def _first_fault(comparisons: Comparisons) -> str | None:
    try:
        with torch.no_grad(), one_torch_thread():
            for name, bits, found, expected in comparisons:
                if not (found - expected).norm() < LIMITS[bits] * expected.norm():  # or is NaN
                    return f"its {name} gives wrong results"
    except Exception as error:  # torch raises several kinds as it starts CUDA.
        return first_line(error)
    return None


def _noise() -> Noise:
    return partial(torch.randn, generator=torch.Generator().manual_seed(0))


def _on_device(device: torch.device, dtype: torch.dtype, noise: Noise) -> Comparisons:
    """torch lists a GPU even if its build has no code for it. These use cuBLAS and cuDNN too."""
    operations: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "matrix product": lambda x, y: x @ y.mT,
        "convolution": lambda x, y: conv1d(x[0], y[0, :, :, :3]),
        "attention": lambda x, y: scaled_dot_product_attention(x, y, y),
    }
    x, y = noise(2, 1, 4, ROWS, WIDTH)
    for name, operation in operations.items():
        found = operation(x.to(device, dtype), y.to(device, dtype))
        yield name, 16, found.float().cpu(), operation(x, y)


def _convolutions(kernels: Kernels, noise: Noise) -> Comparisons:
    conv, x = Conv(WIDTH, WIDTH, 3, dilation=3, bias=False), noise(ROWS, WIDTH)
    conv.weight.copy_(noise(conv.weight.shape) / 8)
    scale, shift, alpha = noise(WIDTH), noise(WIDTH), 0.5 + noise(WIDTH).abs()
    snake, leaky = Activation((scale, shift), alpha), Activation((scale, shift), slope=0.2)
    widths: tuple[Bits, ...] = (16, 8) if kernels.has_int8 else (16,)
    for size, activation in ((0, leaky), (16, snake), (32, snake), (64, snake)):
        arguments = Signal(x[2:], x[:2]), activation, conv.padding, [Signal(x)], ROWS
        for bits in widths:
            found = IntegerConv(kernels, conv.weight, None, bits, conv.dilation, size)(*arguments)
            name = f"{bits}-bit {'FFT' if size else 'direct'} convolution"
            yield name, bits, found, conv.plain(*arguments)
    block = IntegerSnakeBlock([IntegerConv(kernels, conv.weight, None, 16, conv.dilation)] * 6)
    found = block(x, [(scale / 9, shift, alpha, 1)] * 6, StreamState(last=True))
    snake, y = Activation((scale / 9, shift), alpha), x
    for _ in range(3):
        y = conv(conv(y, snake), snake, y)
    yield "Snake block", 16, found, y
    slope = 1 + torch.sin(2 * alpha * (x * scale + shift))  # Snake's derivative
    gradients = kernels.activation_backward((scale, shift, alpha, 1), x, torch.ones_like(x))
    expected = slope * scale, (slope * x).sum(0), slope.sum(0)
    yield "gradient", 16, torch.vstack(gradients), torch.vstack(expected)


def _lstm(kernels: Kernels, noise: Noise) -> Comparisons:
    # Made with no values, since drawing them would disturb the global generator.
    lstm = nn.LSTM(WIDTH, 256, bidirectional=True, device="meta")
    values = {name: noise(each.shape) / 16 for name, each in lstm.named_parameters()}
    lstm.load_state_dict(values, assign=True)
    x = noise(4, WIDTH)
    yield "LSTM", 16, IntegerLstm(kernels, lstm)(x), lstm(x)[0]


def _albert(kernels: Kernels, noise: Noise) -> Comparisons:
    """One layer with one head, and no biases."""
    qkv, out, up, down = weights = [noise(outputs * WIDTH, WIDTH) / 8 for outputs in (3, 1, 1, 1)]
    x, norms = noise(ROWS, WIDTH), noise(4, WIDTH)
    query, key, value = (x @ qkv.T).chunk(3, -1)
    y = x + scaled_dot_product_attention(query, key, value) @ out.T
    y = layer_norm(y, [WIDTH], norms[0], norms[1])
    expected = layer_norm(y + gelu(y @ up.T) @ down.T, [WIDTH], norms[2], norms[3])
    kernels.albert([IntegerConv(kernels, w[:, None], None, 16).conv for w in weights], norms, 1, x)
    yield "ALBERT layer", 16, x, expected


def _decoder(kernels: Kernels, noise: Noise) -> Comparisons:
    args = ModelArgs(1, WIDTH, heads=2, kv_heads=1, head_dim=32, hidden=WIDTH, norm_eps=1e-5)
    out, gate, up, down = noise(4, WIDTH, WIDTH) / 8
    qkv, bias, norm = noise(args.qkv_width, WIDTH) / 8, noise(args.qkv_width), torch.ones(WIDTH)
    rope_table = precompute_rope(ROWS, rope_frequencies(args.head_dim, 1e4))
    x = noise(1, ROWS, WIDTH)

    def layers(make: Callable[..., LinearFn], gate_and_up: LinearFn) -> list[DecoderLayer]:
        return [DecoderLayer(norm, make(qkv, bias), make(out), norm, gate_and_up, make(down))]

    def dense(weight: Tensor, bias: Tensor | None = None) -> LinearFn:
        return partial(linear, weight=weight, bias=bias)

    plain = TorchDecoder(args, layers(dense, dense(torch.cat([gate, up]))), rope_table, x.dtype)
    expected = plain(x, [plain.new_cache()])
    for bits in (16, 8):
        gate_and_up = native_gate_and_up(kernels, bits, gate, up)
        packed = layers(partial(NativeLinear, kernels, bits), gate_and_up)
        native = NativeDecoder(kernels, args, packed, rope_table)
        caches = [native.new_cache()]
        # A prompt and a single step take different loops.
        found = torch.cat([native(x[:, :-1], caches), native(x[:, -1:], caches)], 1)
        yield f"{bits}-bit decoder", bits, found, expected
        found = NativeLinear(kernels, bits, qkv, bias)(x[0])
        yield f"{bits}-bit linear layer", bits, found, linear(x[0], qkv, bias)


def _flow(kernels: Kernels, noise: Noise) -> Comparisons:
    """A transformer block with one head, and no biases."""
    qkv, out, up, down = (noise(outputs * WIDTH, WIDTH) / 8 for outputs in (3, 1, 1, 1))
    x, ones, zeros = noise(FLOW_BRANCHES, ROWS, WIDTH), torch.ones(WIDTH), torch.zeros(WIDTH)
    query, key, value = (layer_norm(x, [WIDTH]) @ qkv.T).chunk(3, -1)
    y = x + scaled_dot_product_attention(query, key, value) @ out.T
    expected = y + gelu(layer_norm(y, [WIDTH]) @ up.T) @ down.T

    def packed(weight: Tensor, bias: Tensor | None = zeros) -> PackedFlowMatrix:
        pairs = weight.bfloat16().view(torch.int32).view(-1, WIDTH, WIDTH // 2).mT.contiguous()
        return PackedFlowMatrix(weights=pairs, bias=bias, inputs=WIDTH, outputs=len(weight))

    block = PackedFlowBlock(
        attention_scale=ones, attention_shift=zeros,
        feed_forward_scale=ones, feed_forward_shift=zeros,
        qkv=packed(qkv, None), out=packed(out), up=packed(up), down=packed(down),
    )  # fmt: skip
    kernels.flow(block, 0, x, [torch.empty(1, FLOW_BRANCHES, 1, ROWS, WIDTH, dtype=torch.int32)])
    yield "flow", 16, x, expected
