"""The estimator's transformer blocks on the native kernels: their weights and their KV pages."""

import math
import weakref
from collections import deque
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sonorant.engines.cosyvoice.flow.layers import HEAD_WIDTH, Block, ChunkState, TorchBlock
from sonorant.engines.devices import pick_kernels
from sonorant.engines.kernels import FLOW_BRANCHES, Kernels, PackedFlowBlock, PackedFlowMatrix

PANEL = 64
PAGE_ROWS = 50
SPARE_PAGES = 120
"""Dropped pages that are kept for reuse: 1.4 GB, which is what 12 s of speech fills. In a virtual
machine, the first write to new memory can take as long as the arithmetic that fills it."""


class NativeBlocks:
    """Makes one estimator's blocks, all of one size. A page holds a chunk's KV for all of them."""

    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels
        self._blocks: list[PackedFlowBlock] = []
        self._spare: deque[NDArray[np.int32]] = deque(maxlen=SPARE_PAGES)

    def __call__(self, weights: TorchBlock) -> Block:
        """The twin of a float32 block."""
        self._blocks.append(_pack_block(weights))
        return partial(self._run_block, len(self._blocks) - 1)

    def _run_block(self, index: int, x: Tensor, chunk: ChunkState) -> Tensor:
        """It overwrites `x`, which is [branches, rows, width]."""
        block, rows = self._blocks[index], x.shape[1]
        fits_a_page = 0 < rows <= PAGE_ROWS and rows % 2 == 0
        if x.shape != (FLOW_BRANCHES, rows, block.up.inputs) or not fits_a_page:
            raise ValueError(f"the kernel cannot take a chunk of {tuple(x.shape)}")
        if self not in chunk.cache:
            chunk.cache[self] = self._new_page(rows)
        x = x.float().contiguous()
        self._kernels.flow(block, index, x, [cache[self] for cache in (*chunk.past, chunk.cache)])
        return x

    def _new_page(self, rows: int) -> Tensor:
        """[block, branch, head, row, channel]. Its memory is reused once the tensor is dropped."""
        heads = len(self._blocks), FLOW_BRANCHES, self._blocks[0].out.inputs // HEAD_WIDTH
        row = math.prod(heads) * HEAD_WIDTH
        # NumPy, unlike torch, asks for huge pages.
        memory = self._spare.pop() if self._spare else np.empty(PAGE_ROWS * row, np.int32)
        page = memory[: rows * row].reshape(*heads, rows, HEAD_WIDTH)
        weakref.finalize(page, self._spare.append, memory)
        return torch.from_numpy(page)


def native_blocks(width: int, device: torch.device, dtype: torch.dtype) -> NativeBlocks | None:
    """None where torch must run the blocks."""
    if dtype != torch.bfloat16 or width % PANEL:
        return None
    kernels = pick_kernels(device, log=False)  # The language model's backend logs the outcome.
    return NativeBlocks(kernels) if kernels is not None and kernels.has_flow else None


def _pack_block(weights: TorchBlock) -> PackedFlowBlock:
    width = weights.query.shape[1]
    qkv = torch.cat([weights.query, weights.key_value]).view(3, -1, HEAD_WIDTH, width)
    return PackedFlowBlock(
        attention_scale=weights.attention_norm.scale.contiguous(),
        attention_shift=weights.attention_norm.shift.contiguous(),
        feed_forward_scale=weights.ffn_norm.scale.contiguous(),
        feed_forward_shift=weights.ffn_norm.shift.contiguous(),
        qkv=_pack_matrix(qkv.transpose(0, 1).flatten(0, 2), None),
        out=_pack_matrix(*weights.out),
        up=_pack_matrix(*weights.up),
        down=_pack_matrix(*weights.down),
    )


def _pack_matrix(weight: Tensor, bias: Tensor | None) -> PackedFlowMatrix:
    outputs, inputs = weight.shape
    pairs = weight.bfloat16().reshape(-1, PANEL, inputs // 2, 2).transpose(1, 2).contiguous()
    bias = None if bias is None else bias.contiguous()
    return PackedFlowMatrix(
        weights=pairs.view(torch.int32), bias=bias, inputs=inputs, outputs=outputs
    )
