"""The native transformer block against torch's, in float32."""

import ctypes

import pytest
import torch
from torch.nn.functional import gelu, layer_norm, linear, scaled_dot_product_attention

from sonorant.engines.cosyvoice.flow.layers import ChunkState, TorchBlock
from sonorant.engines.cosyvoice.flow.native import NativeBlocks, native_blocks
from sonorant.engines.weights import Weights
from tests.native.variants import each_variant, threads
from tests.support.cosyvoice.small_sound import layout, seeded_weights

CPU = torch.device("cpu")
NAME = "decoder.estimator.mid_blocks.0.1.0"
WIDTH, HEADS = 256, 8

kernels = each_variant()


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    """One block of the real size, with sharply peaked attention."""
    shapes = {name: shape for name, shape in layout("flow", "real").items() if NAME in name}
    tensors, path = seeded_weights(shapes), tmp_path_factory.mktemp("block") / "flow.pt"
    tensors[f"{NAME}.attn1.to_q.weight"] *= 3
    torch.save(tensors, path)
    return TorchBlock(Weights(path, CPU), NAME, WIDTH, HEADS, torch.float32)


@pytest.fixture(scope="module")
def block(kernels, twin):
    if not kernels.has_flow:
        pytest.skip("needs AVX-512 BF16")
    return NativeBlocks(kernels)(twin)


def run(block, lengths):
    rng, past, outputs = torch.Generator().manual_seed(0), [], []
    for rows in lengths:
        chunk = ChunkState(tuple(past))
        outputs.append(block(torch.randn(2, rows, WIDTH, generator=rng), chunk))
        past.append(chunk.cache)
    return torch.cat(outputs, 1)


@pytest.mark.parametrize("lengths", [(2,), (50, 14), (50, 50, 28), (50, 50, 50, 48)])
def test_it_equals_torchs_block_but_for_rounding(twin, block, lengths):
    errors = run(block, lengths) - run(twin, lengths)
    assert errors.std() < 0.008
    assert errors.abs().max() < 0.06


def in_memory(address, dtype, *shape):
    size = torch.Size(shape).numel() * dtype.itemsize
    memory = (ctypes.c_char * size).from_address(getattr(address, "value", address))
    return torch.frombuffer(memory, dtype=dtype).view(shape)


def stand_in_for_sn_flow(context, block, index, address, pages, count):
    """The kernel's arithmetic in torch, from raw memory in the layouts of native/api.h."""

    def product(matrix, x):
        panels = in_memory(
            matrix.weights, torch.bfloat16, matrix.outputs // 64, x.shape[-1] // 2, 64, 2
        )
        bias = in_memory(matrix.bias, torch.float32, matrix.outputs) if matrix.bias else None
        return linear(x, panels.transpose(1, 2).reshape(-1, matrix.inputs).float(), bias)

    def norm(x, *pointers):
        return layer_norm(x, [WIDTH], *(in_memory(p, torch.float32, WIDTH) for p in pointers))

    x = in_memory(address, torch.float32, 2, pages[count - 1].rows, WIDTH)
    kv = [in_memory(p.data, torch.bfloat16, index + 1, 2, HEADS, p.rows, 128)[index] for p in pages]
    qkv = product(block.qkv, norm(x, block.attention_scale, block.attention_shift))
    qkv = qkv.unflatten(2, (HEADS, 3 * 64)).transpose(1, 2)
    kv[-1].copy_(qkv[..., 64:])
    attended = scaled_dot_product_attention(qkv[..., :64], *torch.cat(kv, 2).float().chunk(2, 3))
    x += product(block.out, attended.transpose(1, 2).flatten(2))
    normed = norm(x, block.feed_forward_scale, block.feed_forward_shift)
    x += product(block.down, gelu(product(block.up, normed)))
    return 0


def test_weights_and_pages_are_laid_out_as_the_kernel_reads_them(kernels, twin, monkeypatch):
    """Unlike the others, this runs on processors that cannot run the kernel."""
    monkeypatch.setattr(kernels, "_flow", stand_in_for_sn_flow)
    blocks, lengths = NativeBlocks(kernels), (50, 50, 14)
    _, second = blocks(twin), blocks(twin)
    errors = run(second, lengths) - run(twin, lengths)
    assert errors.std() < 0.008
    assert errors.abs().max() < 0.06


@pytest.mark.parametrize("count", [1, 3, 23])
def test_the_number_of_threads_changes_nothing(block, count):
    with threads(2):
        expected = run(block, (50, 6))
    with threads(count):
        assert torch.equal(run(block, (50, 6)), expected)


def test_memory_is_reused_only_once_its_chunk_is_dropped(block):
    def page():
        chunk = ChunkState(())
        block(torch.zeros(2, 50, WIDTH), chunk)
        (kept,) = chunk.cache.values()
        return kept

    held, dropped = page(), page().data_ptr()
    assert page().data_ptr() == dropped != held.data_ptr()


@pytest.mark.parametrize("shape", [(1, 50, 256), (2, 49, 256), (2, 52, 256), (2, 50, 64)])
def test_a_chunk_that_would_overrun_memory_is_refused(block, shape):
    with pytest.raises(ValueError, match="cannot take a chunk"):
        block(torch.zeros(shape), ChunkState(()))


def test_torch_runs_the_blocks_unless_the_variant_and_the_model_suit(kernels, monkeypatch):
    monkeypatch.setenv("SONORANT_KERNELS", kernels.variant)
    assert (native_blocks(WIDTH, CPU, torch.bfloat16) is not None) == kernels.has_flow
    assert native_blocks(WIDTH, CPU, torch.float32) is None
    assert native_blocks(WIDTH + 32, CPU, torch.bfloat16) is None
