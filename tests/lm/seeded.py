"""A small decoder with seeded weights."""

import torch

from sonorant.engines.lm.backend import Backend
from sonorant.engines.lm.decoder import DecoderLayer, ModelArgs, precompute_rope, rope_frequencies

CPU = torch.device("cpu")
EXACT = Backend(CPU, torch.float32, 16)
META = Backend(torch.device("meta"), torch.float32, 16)
"""Builds a model of any size without its memory."""
# No size fills its last panel, group or vector of heads.
SHAPE = ModelArgs(layers=2, dim=72, heads=20, kv_heads=2, head_dim=8, hidden=139, norm_eps=1e-5)


def noise(*size, seed=0):
    return torch.randn(size, generator=torch.Generator().manual_seed(seed + sum(size)))


def seeded_layer(backend, shape, seed):
    def matrix(outputs, inputs, salt=0):
        return (noise(outputs, inputs, seed=seed + salt) / inputs**0.5).bfloat16()

    gate, up = (matrix(shape.hidden, shape.dim, salt) for salt in (1, 2))
    bias = 0.3 * noise(shape.qkv_width, seed=seed)
    return DecoderLayer(
        attention_norm=backend.norm(1 + 0.2 * noise(shape.dim, seed=seed)),
        qkv=backend.linear(matrix(shape.qkv_width, shape.dim), bias),
        out=backend.linear(matrix(shape.dim, shape.query_width)),
        feed_forward_norm=backend.norm(1 + 0.2 * noise(shape.dim, seed=seed + 1)),
        gate_and_up=backend.gate_and_up(gate, up),
        down=backend.linear(matrix(shape.dim, shape.hidden)),
    )


def build(backend, shape=SHAPE, positions=48):
    layers = [seeded_layer(backend, shape, 1000 * index) for index in range(shape.layers)]
    rope_table = precompute_rope(positions, rope_frequencies(shape.head_dim, 100.0))
    return backend.decoder(shape, layers, rope_table)
