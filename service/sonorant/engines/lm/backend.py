"""Choosing how a decoder runs on this machine, and building its parts that way."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from sonorant.engines.devices import has_fast_bf16, pick_device, pick_kernels, pick_lm_dtype
from sonorant.engines.interface import LoadOptions
from sonorant.engines.kernels import Kernels
from sonorant.engines.lm.decoder import Decoder, LayerWeights, ModelArgs, TorchDecoder
from sonorant.engines.lm.linear import (
    SENSITIVE_BITS,
    LinearFn,
    dense_linear,
    int4_linear,
    int8_linear,
)
from sonorant.engines.lm.native import NativeDecoder, NativeLinear
from sonorant.engines.lm.static import StaticDecoder, Traceable
from sonorant.errors import ModelError, first_line

logger = logging.getLogger(__name__)

MAX_BATCH = 8
BITS = {"none": 16, "int8": 8, "int4": 4}
PREFILL_PRODUCTS = {"cpu": 25e9, "other": 1e12}
"""The multiplications in one step of a prefill: about a tenth of a second."""


@dataclass(frozen=True)
class Backend:
    """How a language model's products run: on the native kernels, torch or CUDA graphs."""

    device: torch.device
    dtype: torch.dtype
    bits: int
    """8 or 4 for integer weights; 16 leaves them in `dtype`."""
    kernels: Kernels | None = None
    graphs: bool = False

    @property
    def cache_dtype(self) -> torch.dtype:
        """For the KV cache of a model that runs its own layers, and so does not use `decoder`."""
        is_narrow = self.device.type != "cpu" or has_fast_bf16(self.device)
        return self.dtype if is_narrow else torch.float32

    def decoder(
        self, args: ModelArgs, layers: Iterable[LayerWeights], rope_table: Tensor
    ) -> Decoder:
        if self.kernels is not None and args.head_dim % 8 == 0:
            return NativeDecoder(self.kernels, self.bits, args, layers, rope_table)
        cache_dtype = torch.float32 if self.device.type == "cpu" else self.dtype
        eager = TorchDecoder(args, layers, rope_table, self.layer_linear, cache_dtype, self.device)
        return self.compiled(eager)

    def compiled(self, eager: Traceable) -> Decoder:
        """The decoder under CUDA graphs, or as it is if they are off or do not work here."""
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

    def layer_linear(self, weight: Tensor, bias: Tensor | None, *, sensitive: bool) -> LinearFn:
        return self.linear(max(self.bits, SENSITIVE_BITS) if sensitive else self.bits, weight, bias)

    def projection(self, weight: Tensor, bias: Tensor | None = None) -> LinearFn:
        """A linear layer outside the decoder. It makes logits, so it is sensitive."""
        return self.layer_linear(weight, bias, sensitive=True)

    def prefill_rows(self, args: ModelArgs) -> int:
        """Positions in one step of a prefill. It is fixed, so that a seed gives the same audio."""
        products = PREFILL_PRODUCTS["cpu" if self.device.type == "cpu" else "other"]
        return 8 * min(max(int(products / args.weight_count / 8), 1), 32)

    def linear(self, bits: int, weight: Tensor, bias: Tensor | None) -> LinearFn:
        if self.kernels is not None:
            return NativeLinear(self.kernels, bits, weight, bias)
        if bits == 16:
            return dense_linear(weight, bias, self.dtype, self.device)
        return int8_linear(weight, bias) if bits == 8 else int4_linear(weight, bias)


def choose_backend(options: LoadOptions) -> Backend:
    device, bits = pick_device(options.device), BITS[options.quantize]
    if options.precision not in ("auto", "fp32", "bf16", "fp16"):
        raise ModelError(f"precision {options.precision} is not for this model: see --quantize")
    if bits < 16 and device.type != "cpu":
        raise ModelError(f"--quantize {options.quantize} runs only on the CPU: add --device cpu")
    if bits == 4:
        logger.warning(
            "--quantize int4 loses accuracy, and int8 hardly does: listen before you rely on it"
        )
    # The kernels' only floating-point weights are bf16.
    needs_torch = options.precision in ("fp32", "fp16") and bits == 16
    kernels = None if needs_torch else pick_kernels(device, compile=options.compile)
    if kernels is not None:
        return Backend(device, torch.bfloat16, bits, kernels)
    graphs = device.type == "cuda" and options.compile
    return Backend(device, pick_lm_dtype(device, options.precision), bits, graphs=graphs)
