"""The flow's velocity estimator: a causal 1-D U-Net, all at one resolution."""

import math

import torch
from torch import Tensor
from torch.nn.functional import linear, mish, silu

from sonorant.engines.cosyvoice.flow.encoder import MELS
from sonorant.engines.cosyvoice.flow.layers import (
    HEAD_WIDTH,
    Block,
    ChunkState,
    TorchBlock,
    causal_conv,
)
from sonorant.engines.cosyvoice.flow.native import native_blocks
from sonorant.engines.nn.conv import StreamingConv
from sonorant.engines.nn.layers import LayerNorm, Linear
from sonorant.engines.weights import Weights

INPUTS = 4 * MELS
"""The noisy mel, the encoder's mu, the speaker embedding and the reference's mel."""
PREFIX = "decoder.estimator"


class Estimator:
    """It is built for the solver's fixed `times`, and each call names one of them by `step`."""

    def __init__(self, weights: Weights, times: Tensor, dtype: torch.dtype, compile: bool) -> None:
        width = weights.rows(f"{PREFIX}.final_block.block.0.bias")
        heads = weights.rows(f"{PREFIX}.down_blocks.0.1.0.attn1.to_q.weight") // HEAD_WIDTH
        time_embedding = _timestep_embedding(weights, times, 4 * width)
        native = native_blocks(width, times.device, dtype) if compile else None

        def block(name: str) -> Block:
            plain = TorchBlock(weights, name, width, heads, torch.float32 if native else dtype)
            return native(plain) if native else plain

        def stage(name: str, inputs: int) -> _UNetStage:
            blocks = [block(each) for each in weights.numbered(f"{name}.1")]
            return _UNetStage(weights, f"{name}.0", (width, inputs), time_embedding, dtype, blocks)

        def conv(name: str) -> StreamingConv:
            return causal_conv(*weights.take_layer(name, width, width, 3), dtype)

        self._down = stage(f"{PREFIX}.down_blocks.0", INPUTS)
        self._after_down = conv(f"{PREFIX}.down_blocks.0.2")
        self._middle = [stage(name, width) for name in weights.numbered(f"{PREFIX}.mid_blocks")]
        self._up = stage(f"{PREFIX}.up_blocks.0", 2 * width)
        self._after_up = conv(f"{PREFIX}.up_blocks.0.2")
        self._final = _ConvBlock(weights, f"{PREFIX}.final_block", (width, width), dtype)
        project = weights.take_layer(f"{PREFIX}.final_proj", MELS, width, 1)
        self._project = Linear(*project)

    def __call__(self, x: Tensor, step: int, chunk: ChunkState) -> Tensor:
        """From (2, frames, INPUTS) to (2, frames, MELS): conditional, then unconditional."""
        skip = self._down(x, step, chunk)
        x = self._after_down(skip, chunk)
        for stage in self._middle:
            x = stage(x, step, chunk)
        x = self._after_up(self._up(torch.cat([x, skip], 2), step, chunk), chunk)
        return self._project(self._final(x, chunk))


def _timestep_embedding(weights: Weights, times: Tensor, width: int) -> Tensor:
    """(steps, width). The times are fixed, so it is computed once, at load."""
    half = INPUTS // 2
    inv_freq = torch.exp(torch.arange(half, device=times.device) * (-math.log(10_000) / (half - 1)))
    angles = 1000 * times[:, None] * inv_freq
    x = torch.cat([angles.sin(), angles.cos()], 1)
    x = silu(linear(x, *weights.take_layer(f"{PREFIX}.time_mlp.linear_1", width, INPUTS)))
    return mish(linear(x, *weights.take_layer(f"{PREFIX}.time_mlp.linear_2", width, width)))


class _ConvBlock:
    def __init__(
        self, weights: Weights, name: str, shape: tuple[int, int], dtype: torch.dtype
    ) -> None:
        self._conv = causal_conv(*weights.take_layer(f"{name}.block.0", *shape, 3), dtype)
        self._norm = LayerNorm(weights, f"{name}.block.2", shape[0])

    def __call__(self, x: Tensor, chunk: ChunkState) -> Tensor:
        return mish(self._norm(self._conv(x, chunk)))


class _UNetStage:
    """A ResNet block that is conditioned on the timestep, then transformer blocks."""

    def __init__(
        self,
        weights: Weights,
        name: str,
        shape: tuple[int, int],
        time_embedding: Tensor,
        dtype: torch.dtype,
        blocks: list[Block],
    ) -> None:
        width = shape[0]
        self._first = _ConvBlock(weights, f"{name}.block1", shape, dtype)
        time_projection = weights.take_layer(f"{name}.mlp.1", width, time_embedding.shape[1])
        self._time_bias = linear(time_embedding, *time_projection)  # (steps, width)
        self._second = _ConvBlock(weights, f"{name}.block2", (width, width), dtype)
        self._shortcut = Linear(*weights.take_layer(f"{name}.res_conv", *shape, 1), dtype)
        self._blocks = blocks

    def __call__(self, x: Tensor, step: int, chunk: ChunkState) -> Tensor:
        hidden = self._first(x, chunk) + self._time_bias[step]
        x = self._second(hidden, chunk) + self._shortcut(x)
        for block in self._blocks:
            x = block(x, chunk)
        return x
