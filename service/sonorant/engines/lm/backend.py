"""Choosing how a decoder runs on this machine, and building its parts that way."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import rms_norm

from sonorant.engines.devices import pick_device, pick_kernels, pick_lm_dtype
from sonorant.engines.interface import LoadOptions
from sonorant.engines.kernels import Kernels
from sonorant.engines.lm.decoder import Decoder, DecoderLayer, ModelArgs, TorchDecoder
from sonorant.engines.lm.linear import LinearFn, constant, dense_linear, int8_linear
from sonorant.engines.lm.native import NativeDecoder, NativeLinear, native_gate_and_up
from sonorant.engines.lm.static import StaticDecoder
from sonorant.errors import ModelError, first_line

logger = logging.getLogger(__name__)

MAX_BATCH = 8
PREFILL_PRODUCTS = {"cpu": 25e9, "other": 1e12}
"""The multiplications in one step of a prefill: about a tenth of a second."""


@dataclass(frozen=True)
class Backend:
    """How a language model's products run: on the native kernels, torch or CUDA graphs."""

    device: torch.device
    dtype: torch.dtype
    bits: int
    """8 for integer weights; 16 leaves them in `dtype`."""
    kernels: Kernels | None = None
    graphs: bool = False

    @property
    def cache_dtype(self) -> torch.dtype:
        return torch.float32 if self.device.type == "cpu" else self.dtype

    def decoder(
        self, args: ModelArgs, layers: Sequence[DecoderLayer], rope_table: Tensor
    ) -> Decoder:
        """The fastest that works here, from layers whose parts this backend has made."""
        if self.kernels is not None:
            return NativeDecoder(self.kernels, args, layers, rope_table)
        rope_table = constant(rope_table, self.device, torch.float32)
        eager = TorchDecoder(args, layers, rope_table, self.cache_dtype)
        if not self.graphs:
            return eager
        compile = partial(torch.compile, mode="reduce-overhead", fullgraph=True, dynamic=False)
        try:
            static = StaticDecoder(eager, MAX_BATCH, compile)
            static.warm_up()
        except Exception as error:  # No Triton, no C compiler, an old GPU, or too little memory.
            logger.warning(
                "Running more slowly, without CUDA graphs (--no-compile skips the attempt): %s",
                first_line(error),
            )
            return eager
        return static

    def linear(self, weight: Tensor, bias: Tensor | None = None) -> LinearFn:
        """`weight` is [outputs, inputs]."""
        if self.kernels is not None:
            return NativeLinear(self.kernels, self.bits, weight, bias)
        if self.bits == 8:
            return int8_linear(weight, bias)
        return dense_linear(weight, bias, self.dtype, self.device)

    def gate_and_up(self, gate: Tensor, up: Tensor) -> LinearFn:
        if self.kernels is not None:
            return native_gate_and_up(self.kernels, self.bits, gate, up)
        return self.linear(torch.cat([gate, up]))

    def norm(self, weight: Tensor) -> Tensor:
        return constant(weight, self.device, torch.float32)

    def head(
        self, norm: Tensor, eps: float, weight: Tensor, bias: Tensor | None = None
    ) -> LinearFn:
        """From a decoder's output to logits: the final RMSNorm, then a linear layer."""
        scale, project = self.norm(norm), self.linear(weight, bias)
        return lambda hidden: project(rms_norm(hidden, scale.shape, scale, eps))

    def prefill_rows(self, args: ModelArgs) -> int:
        """Positions in one step of a prefill. It is fixed, so that a seed gives the same audio."""
        products = PREFILL_PRODUCTS["cpu" if self.device.type == "cpu" else "other"]
        return 8 * min(max(int(products / args.weight_count / 8), 1), 32)


def choose_backend(options: LoadOptions) -> Backend:
    device, bits = pick_device(options.device), 16 if options.quantize == "none" else 8
    if options.precision not in ("auto", "fp32", "bf16", "fp16"):
        raise ModelError(f"precision {options.precision} is not for this model: see --quantize")
    if bits < 16 and device.type != "cpu":
        raise ModelError(f"--quantize {options.quantize} runs only on the CPU: add --device cpu")
    # The kernels' only floating-point weights are bf16.
    needs_torch = options.precision in ("fp32", "fp16") and bits == 16
    kernels = None if needs_torch else pick_kernels(device, compile=options.compile)
    if kernels is not None:
        return Backend(device, torch.bfloat16, bits, kernels)
    graphs = device.type == "cuda" and options.compile
    return Backend(device, pick_lm_dtype(device, options.precision), bits, graphs=graphs)
