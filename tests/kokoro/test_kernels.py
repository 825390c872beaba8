"""Each kernel against plain torch, on awkward shapes and in each variant that runs here."""

from copy import copy
from itertools import pairwise

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sonorant.engines.kokoro.network.generator import SnakeBlock
from sonorant.engines.kokoro.network.layers import AdaINCache, BiLstm
from sonorant.engines.nn.conv import StreamState
from sonorant.engines.nn.fft_conv import FftConv
from sonorant.engines.nn.fused_conv import Activation, Conv
from sonorant.engines.nn.native import IntegerConv, IntegerLstm, IntegerSnakeBlock
from tests.native.variants import each_variant, on_kernels, threads

kernels = each_variant()
TOLERANCE = {8: 0.03, 16: 0.002}
FFT_SIZES = (16, 32, 64)
examples = settings(max_examples=40, derandomize=True, deadline=None)


def random_conv(*shape):
    torch.manual_seed(0)
    conv = Conv(*shape).requires_grad_(False)
    conv.weight.normal_()
    conv.bias.normal_()
    return conv


def random_activation(channels, snake):
    affine = torch.randn(channels), torch.randn(channels)
    return Activation(affine, 0.2 + 3 * torch.rand(channels) if snake else None, slope=0.2)


def relative_error(ours, expected):
    assert ours.shape == expected.shape
    return float((ours - expected).norm() / expected.norm())


@pytest.mark.parametrize("bits", [16, 8])
@examples
@given(
    rows=st.integers(1, 400),
    inputs=st.sampled_from([17, 64, 130]),
    outputs=st.sampled_from([22, 64, 128]),
    taps=st.sampled_from([(1, 1), (2, 1), (3, 5), (11, 3)]),
    snake=st.booleans(),
)
def test_direct_convolutions_match_torch(kernels, rows, inputs, outputs, taps, snake, bits):
    conv, x = random_conv(inputs, outputs, *taps), torch.randn(rows, inputs)
    residuals = 10 * torch.randn(2, *conv(x).shape)
    arguments = x, random_activation(inputs, snake), *residuals
    ours = on_kernels(kernels, conv, bits)(*arguments)
    assert relative_error(ours, conv(*arguments)) < TOLERANCE[bits]


@pytest.mark.parametrize("size", FFT_SIZES)
@examples
@given(
    rows=st.integers(1, 1500),
    channels=st.sampled_from([(64, 128), (128, 64), (64, 22)]),
    taps=st.sampled_from([3, 7, 11]),
    dilation=st.sampled_from([1, 3, 5]),
    snake=st.booleans(),
)
def test_fft_convolutions_match_torch(kernels, size, rows, channels, taps, dilation, snake):
    conv, x = random_conv(*channels, taps, dilation), torch.randn(rows, channels[0])
    arguments = x, random_activation(channels[0], snake), 10 * torch.randn(rows, channels[1])
    expected = conv(*arguments)
    for bits, tolerance in TOLERANCE.items():
        # A signal much shorter than the taps has few products to hide the same rounding in.
        tolerance *= 1 if rows > conv.reach else 3
        assert (
            relative_error(on_kernels(kernels, conv, bits, size)(*arguments), expected) < tolerance
        )
    conv.kernel = FftConv(conv, size)
    assert relative_error(conv(*arguments), expected) < 1e-5


@pytest.mark.parametrize("algorithm", ["plain", "torch FFT", "direct", "FFT"])
@examples
@given(cuts=st.lists(st.integers(0, 200), max_size=6), taps=st.sampled_from([(3, 1), (11, 5)]))
def test_chunks_give_what_the_whole_signal_does(kernels, algorithm, cuts, taps):
    conv, x = random_conv(64, 64, *taps), torch.randn(200, 64)
    activation, state = random_activation(64, snake=True), StreamState()
    ours = copy(conv)
    if algorithm == "torch FFT":
        ours.kernel = FftConv(conv, 32)
    elif algorithm != "plain":
        ours = on_kernels(kernels, conv, 16, 32 if algorithm == "FFT" else 0)
    outputs = []
    for number, (start, stop) in enumerate(pairwise([0, *sorted(cuts), 200])):
        state.last = number == len(cuts)
        outputs.append(
            ours(x[start:stop], activation, 30 * x[start:stop], -x[start:stop], state=state)
        )
    assert relative_error(torch.cat(outputs), conv(x, activation, 29 * x)) < TOLERANCE[16]


@pytest.mark.parametrize(
    ("shape", "size", "snake"),
    [
        ((130, 64, 3), 0, False),
        ((64, 128, 2), 0, False),
        ((64, 22, 7), 0, True),
        ((64, 22, 7), 64, False),
        ((64, 64, 11, 5), 32, True),
        ((128, 64, 3, 3), 16, True),
    ],
)
def test_gradients_match_torchs(kernels, shape, size, snake):
    conv = random_conv(*shape)
    x, activation = torch.randn(150, shape[0]), random_activation(shape[0], snake)
    residual, direction = torch.randn(2, *conv(x).shape)
    wanted = [each.requires_grad_() for each in (x, *activation.affine, residual)]

    def gradients(layer):
        with torch.enable_grad():
            # Real gradients are tiny, so this also shows that no fixed scale swamps them.
            return torch.autograd.grad(layer(x, activation, residual), wanted, 1e-9 * direction)

    ours = on_kernels(kernels, conv, 16, size)
    with threads(3):
        found = gradients(ours)
    assert max(map(relative_error, found, gradients(conv))) < TOLERANCE[16]
    assert all(map(torch.equal, found, gradients(ours)))


@pytest.mark.parametrize("activation", [None, Activation(slope=0.1)])
def test_a_layer_with_no_norm_gives_its_inputs_gradient(kernels, activation):
    conv, x = random_conv(70, 64, 2), torch.randn(30, 70, requires_grad=True)
    with torch.enable_grad():
        layers = on_kernels(kernels, conv, 16), conv
        found, expected = (torch.autograd.grad(f(x, activation).square().sum(), x) for f in layers)
    assert relative_error(*found, *expected) < TOLERANCE[16]


def test_a_loud_row_or_channel_costs_distant_ones_no_precision(kernels):
    conv, x = random_conv(256, 64), torch.randn(20, 256)
    conv.weight[..., :128], x[:, 0], x[0] = 0, 1e4, 1e4
    assert relative_error(on_kernels(kernels, conv, 8)(x)[1:], conv(x)[1:]) < TOLERANCE[8]


def random_block(kernels, taps, size):
    """A plain block, its twin on the kernels, and statistics for both."""
    torch.manual_seed(0)
    block, affines = SnakeBlock(64, taps).requires_grad_(False), {}
    for conv, norm, alpha in block.layers:
        conv.weight.normal_(std=0.03), conv.bias.normal_(), alpha.uniform_(0.2, 2)
        affines[norm] = torch.rand(64), torch.randn(64)
    twin, convs = copy(block), [conv for conv, _, _ in block.layers]
    layers = [IntegerConv(kernels, c.weight, c.bias, 16, c.dilation, size) for c in convs]
    twin.kernel = IntegerSnakeBlock(layers)
    return block, twin, AdaINCache(None, affines)


@settings(examples, max_examples=20)
@given(
    cuts=st.lists(st.integers(0, 150), max_size=6),
    rows=st.sampled_from([150, 151, 1900]),  # The last is more than one slice at size 16.
    shape=st.sampled_from([(3, 0), (7, 16), (11, 32)]),
    adds=st.booleans(),
)
def test_a_snake_block_in_chunks_matches_its_layers(kernels, cuts, rows, shape, adds):
    block, twin, adain = random_block(kernels, *shape)
    x, *addend = torch.randn(1 + adds, rows, 64)

    def in_chunks():
        state, outputs = StreamState(), []
        for number, (start, stop) in enumerate(pairwise([0, *sorted(cuts), rows])):
            state.last = number == len(cuts)
            outputs.append(twin(x[start:stop], adain, state, *(a[start:stop] for a in addend)))
        assert state.histories
        return torch.cat(outputs)

    found = in_chunks()
    assert relative_error(found, block(x, adain, StreamState(last=True), *addend)) < TOLERANCE[16]
    with threads(3):
        assert torch.equal(in_chunks(), found)


@pytest.mark.parametrize(("bits", "weight"), [(16, 1), (8, 1), (8, -1)])
@pytest.mark.parametrize(("inputs", "size"), [(1090, 0), (256, 32)])
def test_the_largest_sum_does_not_overflow(kernels, inputs, size, bits, weight):
    conv = Conv(inputs, 64, 11, bias=False).requires_grad_(False)
    conv.weight.fill_(weight)
    y = on_kernels(kernels, conv, bits, size)(torch.ones(99, inputs))
    assert float(y[50, 0]) == pytest.approx(11 * inputs * weight, rel=0.02)


@pytest.mark.parametrize("size", [0, 32])
def test_silence_gives_the_bias(kernels, size):
    conv = random_conv(64, 64, 3)
    y = on_kernels(kernels, conv, 16, size)(torch.zeros(5, 64))
    assert torch.equal(y, conv.bias.expand(5, -1))


@pytest.mark.parametrize("size", [0, 32])
@pytest.mark.parametrize("bits", [16, 8])
def test_the_result_does_not_depend_on_the_threads(kernels, bits, size):
    conv, x = on_kernels(kernels, random_conv(64, 192, 7, 3), bits, size), torch.randn(999, 64)
    with threads(1):
        alone = conv(x)
    with threads(5):
        assert torch.equal(conv(x), alone)


def test_wrong_shapes_never_reach_raw_memory(kernels):
    conv = on_kernels(kernels, random_conv(32, 64, 3), 16)
    with pytest.raises(ValueError, match=r"\(5, 32\), not \(5, 31\)"):
        conv(torch.ones(5, 31))
    with pytest.raises(ValueError, match="residual"):
        conv(torch.ones(5, 32), None, torch.ones(4, 64))
    with pytest.raises(ValueError, match="BAD_SHAPE"):
        on_kernels(kernels, random_conv(64, 64, 3), 16, 24)(torch.ones(5, 64))


@pytest.mark.parametrize("rows", [1, 90])
def test_the_lstm_matches_torch(kernels, rows):
    torch.manual_seed(0)
    layer, x = BiLstm(40), 3 * torch.randn(rows, 40)
    assert relative_error(IntegerLstm(kernels, layer.lstm)(x), layer(x)) < 0.002


def test_the_lstm_gives_the_same_bytes_on_any_number_of_threads(kernels):
    lstm, x = IntegerLstm(kernels, BiLstm(40).lstm), torch.randn(9, 40)
    with threads(1):
        alone = lstm(x)
    with threads(3):
        assert torch.equal(lstm(x), alone)


@pytest.mark.parametrize("hidden", [16, 128, 512])
def test_an_lstm_of_another_size_is_refused(kernels, hidden):
    lstm = IntegerLstm(kernels, torch.nn.LSTM(40, hidden, bidirectional=True))
    with pytest.raises(ValueError, match="BAD_SHAPE"):
        lstm(torch.randn(3, 40))
