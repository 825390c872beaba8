"""The Arm variants, cross-compiled and held to torch under qemu-user."""

import platform
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

from native import build
from sonorant.engines.kokoro.network.layers import BiLstm
from sonorant.engines.lm.backend import Backend
from sonorant.engines.lm.linear import quantise
from sonorant.engines.lm.native import NativeLinear
from sonorant.engines.nn.fused_conv import Activation, Conv, Signal
from sonorant.engines.nn.native import IntegerConv, IntegerLstm
from sonorant.engines.selftest import kernels_fault
from tests.lm import seeded
from tests.lm.seeded import CPU, EXACT, SHAPE, noise
from tests.native.emulated import emulated_kernels
from tests.native.variants import threads

COMPILER, EMULATOR = "aarch64-linux-gnu-g++", "qemu-aarch64"
SYSTEM_ROOT = "/usr/aarch64-linux-gnu"
# The cores of the Raspberry Pi 4 and 5. On the first, a dot-product instruction is illegal.
PROCESSORS = {"neon": "cortex-a72", "neon-dotprod": "cortex-a76"}

pytestmark = [
    pytest.mark.skipif(platform.machine() == "aarch64", reason="Arm needs no emulator"),
    pytest.mark.skipif(
        not (shutil.which(COMPILER) and shutil.which(EMULATOR)),
        reason=f"needs {COMPILER} and {EMULATOR}",
    ),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("aarch64")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CXX", COMPILER)
        assert build.build(folder, "aarch64") == dict.fromkeys(PROCESSORS)
    driver = Path(__file__).with_name("remote_call.c")
    subprocess.run([COMPILER, "-xc", driver, "-o", folder / "remote_call"], check=True)
    return folder


@pytest.fixture(scope="module", params=build.variants_for("aarch64"), ids=lambda each: each.name)
def kernels(request, folder):
    name, file = request.param.name, request.param.file
    command = [EMULATOR, "-L", SYSTEM_ROOT, "-cpu", PROCESSORS[name], folder / "remote_call"]
    with emulated_kernels(command, folder / file, name) as kernels:
        yield kernels


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def on_one_and_three_threads(run):
    with threads(1), torch.no_grad():
        alone = run()
    with threads(3), torch.no_grad():
        assert torch.equal(run(), alone)
    return alone


def error(found, expected):
    assert found.shape == expected.shape
    return float(((found - expected).norm() / expected.norm()).detach())


def random_conv(*shape):
    conv = Conv(*shape).requires_grad_(False)
    conv.weight.normal_()
    conv.bias.normal_()
    return conv


def random_activation(channels, snake):
    affine = torch.randn(channels), torch.randn(channels)
    return Activation(affine, 0.5 + torch.rand(channels) if snake else None, slope=0.2)


def test_eight_bits_are_offered_only_with_dot_products(kernels):
    assert (kernels.has_int8, kernels.has_flow) == (kernels.variant == "neon-dotprod", False)


def test_the_self_test_passes(kernels):
    assert kernels_fault(kernels) is None


@pytest.mark.parametrize("bits", [16, 8])
@pytest.mark.parametrize(
    ("inputs", "taps", "dilation", "fft_size", "rows", "snake"),
    [
        # Words of inputs that end between vectors, and less than one vector of them.
        (43, 3, 2, 0, 251, True),
        (3, 1, 1, 0, 7, False),
        # Frames that end in a tile of 6, 4 and 2.
        (32, 3, 1, 16, 165, False),
        (32, 7, 5, 32, 201, True),
        (48, 11, 1, 64, 401, True),
    ],
)
def test_convolutions_match_torch(kernels, bits, inputs, taps, dilation, fft_size, rows, snake):
    conv, activation = random_conv(inputs, 32, taps, dilation), random_activation(inputs, snake)
    x = Signal(held=torch.randn(2, inputs), chunk=torch.randn(rows - 2, inputs))
    residual = Signal(held=5 * torch.randn(3, 32), chunk=5 * torch.randn(rows - 3, 32))
    arguments = x, activation, conv.padding, [residual, Signal(torch.randn(rows, 32))], rows
    kernel = IntegerConv(kernels, conv.weight, conv.bias, bits, dilation, fft_size)
    found = on_one_and_three_threads(lambda: kernel(*arguments))
    assert error(found, conv.plain(*arguments)) < (0.03 if bits == 8 else 0.002)


@pytest.mark.parametrize("snake", [True, False])
def test_the_activations_gradients_match_torch(kernels, snake):
    activation = random_activation(70, snake)
    x, gradient = torch.randn(2, 33, 70)
    params = *activation.affine, activation.alpha, activation.slope
    found = on_one_and_three_threads(
        lambda: torch.vstack(kernels.activation_backward(params, x, gradient.clone()))
    )
    leaves = [tensor.requires_grad_() for tensor in (x, *activation.affine)]
    expected = torch.autograd.grad(activation(x), leaves, gradient)
    assert max(map(error, found.split([33, 1, 1]), map(torch.atleast_2d, expected))) < 1e-4


def test_the_lstm_matches_torch(kernels):
    layer, x = BiLstm(40), 3 * torch.randn(9, 40)
    with torch.no_grad():
        lstm = IntegerLstm(kernels, layer.lstm)
    assert error(on_one_and_three_threads(lambda: lstm(x)), layer(x)) < 0.002


@pytest.mark.parametrize("bits", [16, 8])
def test_linear_layers_are_exact_for_their_rounded_weights(kernels, bits):
    weight, bias = noise(37, 128), noise(37)
    weight[1] = weight[1].sign()  # The extreme levels, which would overflow a careless sum.
    x = (60 * noise(11, 128)).round().clamp(-127, 127)
    x[:, ::64], x[0], x[1] = 127, 127 * weight[1], -127
    rounded = weight.bfloat16().float()
    if bits < 16:
        levels, steps, offsets = quantise(weight)
        rounded = (levels * steps.float() + offsets).flatten(1)
    linear = NativeLinear(kernels, bits, weight, bias)
    assert error(on_one_and_three_threads(lambda: linear(x)), x @ rounded.T + bias) < 1e-5


@pytest.mark.parametrize(("bits", "tolerance"), [(16, 0.01), (8, 0.025)])
def test_the_decoder_follows_fp32_however_its_input_is_split(kernels, bits, tolerance):
    stack, x = seeded.build(Backend(CPU, torch.bfloat16, bits, kernels)), noise(1, 11, SHAPE.dim)

    def read(stack, *sizes):
        cache = stack.new_cache()
        return torch.cat([stack(part, [cache]) for part in x.split(sizes, 1)], 1)

    found = on_one_and_three_threads(lambda: read(stack, 10, 1))
    assert error(found, read(seeded.build(EXACT), 11)) < tolerance
    assert torch.equal(read(stack, 4, 7), found)
