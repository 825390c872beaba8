"""Reading a Llama or a Qwen2 in the layout of transformers, for our decoder."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedConfig
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from sonorant.engines.lm.backend import Backend
from sonorant.engines.lm.decoder import DecoderLayer, ModelArgs, precompute_rope, rope_frequencies
from sonorant.engines.weights import Weights, reading, require


def read_decoder(path: Path, config: PreTrainedConfig, positions: int) -> tuple[ModelArgs, Tensor]:
    """The sizes and the RoPE table that a config gives. `path` is named if it is refused."""
    require(path, config, hidden_act="silu")
    with reading(path, "a usable config"):
        args = ModelArgs(
            layers=config.num_hidden_layers,
            dim=config.hidden_size,
            heads=config.num_attention_heads,
            kv_heads=config.num_key_value_heads,
            head_dim=getattr(config, "head_dim", config.hidden_size // config.num_attention_heads),
            hidden=config.intermediate_size,
            norm_eps=config.rms_norm_eps,
        )
        match config.rope_parameters:
            case {"rope_type": "default", "rope_theta": base}:
                frequencies = rope_frequencies(args.head_dim, base)
            case {"rope_type": "llama3"}:
                frequencies, _ = ROPE_INIT_FUNCTIONS["llama3"](config)
            case other:
                raise ValueError(f"its RoPE is not supported: {other}")
    return args, precompute_rope(positions, frequencies)


def take_layer(
    weights: Weights, name: str, args: ModelArgs, backend: Backend, qkv_bias: bool = False
) -> DecoderLayer:
    def fused_qkv(part: str, *inputs: int) -> Tensor:
        queries, keys, values = (
            weights.take_stored(f"{name}.self_attn.{x}_proj.{part}", heads * args.head_dim, *inputs)
            for x, heads in (("q", args.heads), ("k", args.kv_heads), ("v", args.kv_heads))
        )
        # RoPE in transformers pairs a head's two halves, and ours pairs adjacent channels.
        halves = torch.unflatten(torch.cat([queries, keys]), 0, (-1, 2, args.head_dim // 2))
        return torch.cat([halves.transpose(1, 2).flatten(0, 2), values])

    qkv = backend.linear(fused_qkv("weight", args.dim), fused_qkv("bias") if qkv_bias else None)
    out = weights.take_stored(f"{name}.self_attn.o_proj.weight", args.dim, args.query_width)
    others = take_norms_and_mlp(weights, f"{name}.", args, backend)
    return DecoderLayer(qkv=qkv, out=backend.linear(out), **others)


def take_norms_and_mlp(
    weights: Weights, prefix: str, args: ModelArgs, backend: Backend
) -> dict[str, Any]:
    """The fields of a `DecoderLayer` other than its attention's projections."""

    def take(name: str, *shape: int) -> Tensor:
        return weights.take_stored(f"{prefix}{name}.weight", *shape)

    gate, up = (take(f"mlp.{part}_proj", args.hidden, args.dim) for part in ("gate", "up"))
    return {
        "attention_norm": backend.norm(take("input_layernorm", args.dim)),
        "feed_forward_norm": backend.norm(take("post_attention_layernorm", args.dim)),
        "gate_and_up": backend.gate_and_up(gate, up),
        "down": backend.linear(take("mlp.down_proj", args.dim, args.hidden)),
    }
