"""However a signal is cut into chunks, a streaming layer gives what torch gives in one pass."""

from itertools import pairwise
from random import Random

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from sonorant.engines.nn.conv import (
    StreamState,
    conv1d,
    conv1d_channels_last,
    conv_transpose1d,
)

INPUTS, OUTPUTS = 4, 6


@pytest.fixture(params=range(40))
def rng(request):
    with torch.random.fork_rng():
        torch.manual_seed(request.param)
        yield Random(request.param)


def chunks_of(x, rng):
    """Cuts may coincide, so any chunk may be empty, the first and the last included."""
    length = len(x)
    cuts = sorted(rng.choices([0, length, *range(length)], k=rng.choice([0, 1, 4, 2 * length])))
    return [x[start:stop] for start, stop in pairwise([0, *cuts, length])]


def stream(layer, chunks):
    state, outputs = StreamState(), []
    for number, chunk in enumerate(chunks, 1):
        state.last = number == len(chunks)
        outputs.append(layer(chunk, state))
    return outputs


def assert_same(chunks, expected):
    assert_close(torch.cat(chunks), expected, rtol=0, atol=1e-4)


def test_the_channels_last_convolution_equals_torchs(rng):
    groups = rng.choice([1, 2])
    options = {name: rng.randint(1, 3) for name in ("stride", "padding", "dilation")}
    x, weight = torch.randn(30, INPUTS), torch.randn(OUTPUTS, rng.randint(1, 7), INPUTS // groups)
    bias = rng.choice([None, torch.randn(OUTPUTS)])
    y = conv1d_channels_last(x, weight, bias, **options)
    assert_same([y], functional.conv1d(x.T, weight.mT, bias, groups=groups, **options).T)
    assert y.is_contiguous()


def test_a_convolution_equals_one_pass(rng):
    taps, dilation, padding = rng.randint(1, 7), rng.randint(1, 3), rng.randint(0, 5)
    options = {"stride": rng.randint(1, taps), "dilation": dilation, "padding": padding}
    x = torch.randn(rng.randint(20, 40), INPUTS)
    weight, bias = torch.randn(OUTPUTS, INPUTS, taps), torch.randn(OUTPUTS)
    outputs = stream(conv1d(weight, bias, **options), chunks_of(x, rng))
    assert_same(outputs, functional.conv1d(x.T, weight, bias, **options).T)


def test_a_causal_convolution_equals_one_pass_and_never_lags(rng):
    taps, dilation, groups = rng.randint(1, 7), rng.randint(1, 5), rng.choice([1, INPUTS])
    x = torch.randn(rng.randint(1, 40), INPUTS)
    weight, bias = torch.randn(INPUTS, INPUTS // groups, taps), torch.randn(INPUTS)
    chunks = chunks_of(x, rng)
    outputs = stream(conv1d(weight, bias, dilation=dilation, causal=True), chunks)
    padded = functional.pad(x.T, ((taps - 1) * dilation, 0))
    assert_same(outputs, functional.conv1d(padded, weight, bias, 1, 0, dilation, groups).T)
    assert list(map(len, outputs)) == list(map(len, chunks))


def test_a_transposed_convolution_equals_one_pass(rng):
    stride = rng.randint(1, 5)
    taps = rng.randint(stride, 4 * stride)
    options = {"stride": stride, "padding": rng.randint(0, (taps - stride) // 2)}
    x = torch.randn(rng.randint(1, 20), INPUTS)
    weight, bias = torch.randn(INPUTS, OUTPUTS, taps), torch.randn(OUTPUTS)
    outputs = stream(conv_transpose1d(weight, bias, **options), chunks_of(x, rng))
    assert_same(outputs, functional.conv_transpose1d(x.T, weight, bias, **options).T)


def test_a_causal_transposed_convolution_equals_one_pass_and_never_lags(rng):
    stride = rng.randint(1, 8)
    x = torch.randn(rng.randint(1, 20), INPUTS)
    weight, bias = torch.randn(INPUTS, OUTPUTS, stride * rng.randint(1, 2)), torch.randn(OUTPUTS)
    chunks = chunks_of(x, rng)
    outputs = stream(conv_transpose1d(weight, bias, stride=stride, causal=True), chunks)
    assert_same(
        outputs, functional.conv_transpose1d(x.T, weight, bias, stride).T[: len(x) * stride]
    )
    assert list(map(len, outputs)) == [len(chunk) * stride for chunk in chunks]


def test_branches_that_lag_by_different_amounts_are_summed_in_step(rng):
    x, bias = torch.randn(rng.randint(1, 40), INPUTS), torch.randn(INPUTS)
    weights = [torch.randn(INPUTS, INPUTS, rng.choice([1, 3, 7, 11])) for _ in range(2)]
    one, other = (conv1d(weight, bias) for weight in weights)

    def block(x, state):
        y = state.add("branches", one(x, state), other(x, state))
        return state.delay("skip", x, len(y)) + y

    branches = (functional.conv1d(x.T, weight, bias, padding="same").T for weight in weights)
    assert_same(stream(block, chunks_of(x, rng)), x + sum(branches))


def test_reflection_pads_only_the_ends_of_the_whole_signal(rng):
    x, before, after = torch.randn(30, INPUTS), rng.randint(0, 4), rng.randint(0, 4)
    chunks = [x[:0], x[:5], *chunks_of(x[5:-5], rng), x[-5:]]
    outputs = stream(lambda x, state: state.reflect("key", x, before, after), chunks)
    assert_same(outputs, functional.pad(x.T, (before, after), mode="reflect").T)


def test_one_layer_serves_interleaved_signals():
    signals = torch.arange(40.0).reshape(2, 20, 1)
    layer, states = conv1d(torch.ones(1, 1, 3), torch.zeros(1), causal=True), {}
    outputs = [
        [layer(chunk, states.setdefault(job, StreamState())) for job, chunk in enumerate(chunks)]
        for chunks in signals.split(5, 1)
    ]
    for signal, chunks in zip(signals, zip(*outputs, strict=True), strict=True):
        assert_same(chunks, layer(signal, StreamState()))
