"""Bad arguments and a lack of memory raise exceptions, and leave the kernels usable."""

import multiprocessing
import os
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import torch

from sonorant.engines.kernel_variants import runnable_variants
from sonorant.engines.kernels import load_kernels
from sonorant.engines.lm.backend import Backend
from sonorant.engines.lm.decoder import KVCache
from sonorant.engines.lm.native import NativeLinear
from sonorant.engines.nn.fused_conv import Activation, Conv
from tests.lm.seeded import CPU, SHAPE, build, noise
from tests.native.variants import each_variant, on_kernels, threads

kernels = each_variant()


def conv_on(kernels, inputs, taps, dilation=1):
    conv = Conv(inputs, 64, taps, dilation, bias=False).requires_grad_(False)
    conv.weight.copy_(noise(64, taps, inputs))
    return on_kernels(kernels, conv, 16)


@pytest.mark.parametrize(
    "alpha",
    [
        torch.ones(32, dtype=torch.float64),
        torch.ones(64)[::2],
        torch.ones(32, device="meta"),
        torch.ones(31),
    ],
)
def test_a_tensor_of_the_wrong_type_layout_device_or_size_is_refused(kernels, alpha):
    conv = conv_on(kernels, 32, 3)
    with pytest.raises(ValueError, match="the kernels need a"):
        conv(torch.ones(5, 32), Activation(alpha=alpha))


def test_a_cache_of_another_type_or_shape_is_refused(kernels):
    stack = build(Backend(CPU, torch.bfloat16, 16, kernels))
    shallow = stack.new_cache()
    shallow.data = shallow.data[:1]
    for cache in (KVCache(SHAPE, torch.bfloat16, CPU), shallow):
        with pytest.raises(ValueError, match="the kernels need a"):
            stack(noise(1, 2, SHAPE.dim), [cache])


def test_calls_from_several_threads_do_not_share_scratch_memory(kernels):
    conv = conv_on(kernels, 64, 7)
    signals = [noise(rows, 64) for rows in range(200, 2000, 50)]
    with ThreadPoolExecutor(4) as pool:
        assert all(map(torch.equal, pool.map(conv, signals), map(conv, signals)))


@pytest.fixture(scope="module")
def exhausted():
    """What happens to each variant, in a process of its own. They share one import of torch."""
    command = [sys.executable, "-m", "tests.native.test_calls"]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    return {variant: words for variant, *words in map(str.split, output.splitlines())}


def test_running_out_of_memory_raises_and_the_next_call_works(kernels, exhausted):
    assert exhausted[kernels.variant] == ["MemoryError", "recovered"] * 3


def exhaust_memory(variant):
    """Each kernel gets room for its tensors, but not for its scratch memory."""
    os.environ["SONORANT_KERNELS"] = variant
    kernels, _ = load_kernels()
    print(kernels.variant, end=" ")
    conv = conv_on(kernels, 64, 3, dilation=200_000)
    small_conv = conv_on(kernels, 64, 3)
    linear = NativeLinear(kernels, 8, noise(1, 1), None)
    stack = build(Backend(CPU, torch.bfloat16, 8, kernels), positions=64)

    def decode(batch):
        return stack(noise(batch, 64, SHAPE.dim), [stack.new_cache() for _ in range(batch)])

    cases = [
        (lambda: conv(noise(9, 64)), lambda: small_conv(noise(9, 64))),
        (lambda: linear(torch.ones(1_000_000, 1)), lambda: linear(noise(9, 1))),
        (lambda: decode(800), lambda: decode(1)),
    ]
    with threads(2):
        expected = [modest() for _, modest in cases]
        limit = psutil.Process().memory_info().vms + 80 * 2**20
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        for (greedy, modest), before in zip(cases, expected, strict=True):
            try:
                greedy()
            except MemoryError:
                print("MemoryError", end=" ")
            print("recovered" if torch.equal(modest(), before) else "changed", end=" ")


if __name__ == "__main__":
    for variant in runnable_variants():
        if not variant.error:
            child = multiprocessing.get_context("fork").Process(
                target=exhaust_memory, args=[variant.name]
            )
            child.start()
            child.join()
            print(f"exit code {child.exitcode}" if child.exitcode else "", flush=True)
