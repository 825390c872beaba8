"""Every way of running the layers, against plain fp32 torch, which tests/fish holds to Fish's."""

import pytest
import torch
from transformers import Qwen2Config, Qwen2Model

from sonorant.engines.lm.backend import Backend
from sonorant.engines.lm.linear import quantise
from sonorant.engines.lm.llama import read_decoder, take_layer
from sonorant.engines.lm.native import NativeLinear
from sonorant.engines.weights import Weights
from tests.lm.seeded import CPU, EXACT, SHAPE, build, noise
from tests.native.variants import each_variant, threads

TOLERANCE = {16: 0.01, 8: 0.025}

kernels = each_variant()


def read(decoder, x, *sizes):
    cache = decoder.new_cache()
    return torch.cat([decoder(part[None], [cache])[0] for part in x.split(list(sizes))])


def error(found, expected):
    return float((found - expected).norm() / expected.norm())


def test_a_qwen2_in_the_layout_of_transformers_matches_it(tmp_path):
    config = Qwen2Config(
        vocab_size=1,
        hidden_size=32,
        intermediate_size=40,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    qwen = Qwen2Model(config).requires_grad_(False)
    for index, parameter in enumerate(qwen.parameters()):
        parameter.copy_(0.3 * noise(*parameter.shape, seed=index))
    qwen.norm = torch.nn.Identity()
    torch.save(qwen.state_dict(), path := tmp_path / "qwen.pt")
    args, rope_table = read_decoder(path, config, 9)
    layer = take_layer(Weights(path, CPU), "layers.0", args, EXACT, qkv_bias=True)
    decoder, x = EXACT.decoder(args, [layer], rope_table), noise(9, 32)
    expected = qwen(inputs_embeds=x[None]).last_hidden_state[0]
    assert error(read(decoder, x, 5, 1, 3), expected) < 1e-5


@pytest.mark.parametrize("bits", [16, 8])
def test_the_kernels_follow_fp32(kernels, bits):
    x = noise(40, SHAPE.dim)
    found = read(build(Backend(CPU, torch.bfloat16, bits, kernels)), x, 19, 1, 1, 19)
    assert error(found, read(build(EXACT), x, 40)) < TOLERANCE[bits]


@pytest.mark.parametrize(
    ("dtype", "bits"), [(torch.float16, 16), *((torch.bfloat16, bits) for bits in TOLERANCE)]
)
def test_torchs_narrow_products_follow_fp32(dtype, bits):
    x = noise(12, SHAPE.dim)
    found = read(build(Backend(CPU, dtype, bits)), x, 11, 1)
    assert error(found, read(build(EXACT), x, 12)) < TOLERANCE[bits]


def test_integer_products_are_exact_for_their_rounded_weights(kernels):
    weight, bias = noise(37, 128), noise(37)
    weight[0] = 0
    weight[1] = weight[1].sign()  # The extreme levels, which would saturate a careless sum.
    x = (60 * noise(11, 128)).round().clamp(-127, 127)
    x[:, ::64], x[0], x[1] = 127, 127 * weight[1], 0
    levels, steps, offsets = quantise(weight)
    rounded = (levels * steps.float() + offsets).flatten(1)
    assert error(NativeLinear(kernels, 8, weight, bias)(x), x @ rounded.T + bias) < 1e-5


@pytest.mark.parametrize("bits", [16, 8])
def test_the_kernels_give_a_row_the_same_bits_in_any_batch_or_split(kernels, bits):
    decoder = build(Backend(CPU, torch.bfloat16, bits, kernels))
    sequences = [noise(length, SHAPE.dim) for length in range(3, 14)]
    caches = [decoder.new_cache() for _ in sequences]
    for x, cache in zip(sequences, caches, strict=True):
        decoder(x[None, :-2], [cache])
    together = decoder(torch.stack([x[-2:] for x in sequences]), caches)
    for x, found in zip(sequences, together, strict=True):
        assert torch.equal(found, read(decoder, x, *[1] * len(x))[-2:])


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("bits", [16, 8])
def test_the_kernels_give_the_same_bytes_on_any_number_of_threads(kernels, bits, count):
    backend = Backend(CPU, torch.bfloat16, bits, kernels)
    decoder, head = build(backend), backend.linear(noise(101, SHAPE.dim), noise(101))

    def prefill_and_decode():
        caches = [decoder.new_cache() for _ in range(3)]
        hidden = [decoder(noise(3, steps, SHAPE.dim), caches) for steps in (11, 1, 1, 2)]
        hidden.append(decoder(noise(1, 1, SHAPE.dim), caches[:1]))  # fewer rows than threads
        written = [cache.data[:, :, :, : cache.length] for cache in caches]
        return [*hidden, *written, *(head(x.flatten(0, 1)) for x in hidden)]

    with threads(1):
        alone = prefill_and_decode()
    with threads(count):
        assert all(map(torch.equal, prefill_and_decode(), alone))


def test_the_kernels_refuse_to_pass_the_last_position(kernels):
    with pytest.raises(ValueError, match="only 48 positions"):
        read(build(Backend(CPU, torch.bfloat16, 16, kernels)), noise(49, SHAPE.dim), 48, 1)
