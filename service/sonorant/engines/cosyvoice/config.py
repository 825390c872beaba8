"""The language model's config.json, and the names and shapes of the tensors that it implies."""

from collections.abc import Iterator
from typing import Literal, Self

import torch
from pydantic import BaseModel, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from sonorant.engines.lm.decoder import LayerWeights, ModelArgs, interleave_halves
from sonorant.engines.weights import Tensors, TensorShapes

CODES = 6561
"""The size of the speech tokens' vocabulary."""
TOKENS_PER_SECOND = 25
BODY = "llm.model.model"
"""The prefix of Qwen2's own tensors in llm.pt."""


class CosyVoiceConfig(BaseModel):
    """The fields of Qwen2's config that matter here. The others are ignored."""

    model_type: Literal["qwen2"]
    vocab_size: PositiveInt
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt
    rms_norm_eps: PositiveFloat
    rope_theta: PositiveFloat

    # Other values would change the arithmetic.
    hidden_act: Literal["silu"] = "silu"
    use_sliding_window: Literal[False] = False
    rope_scaling: None = None

    @property
    def args(self) -> ModelArgs:
        return ModelArgs(
            layers=self.num_hidden_layers,
            dim=self.hidden_size,
            heads=self.num_attention_heads,
            kv_heads=self.num_key_value_heads,
            head_dim=self.hidden_size // self.num_attention_heads,
            hidden=self.intermediate_size,
            norm_eps=self.rms_norm_eps,
        )

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        self.args.check_heads()
        return self

    def tensor_shapes(self) -> TensorShapes:
        dim, layer = self.hidden_size, _layer_shapes(self.args)
        return {
            "llm_embedding.weight": (2, dim),
            f"{BODY}.embed_tokens.weight": (self.vocab_size, dim),
            **{
                f"{BODY}.layers.{index}.{name}": size
                for index in range(self.num_hidden_layers)
                for name, size in layer.items()
            },
            f"{BODY}.norm.weight": (dim,),
            "llm.model.lm_head.weight": (self.vocab_size, dim),
            "llm_decoder.weight": (CODES + 3, dim),
            "llm_decoder.bias": (CODES + 3,),
            "speech_embedding.weight": (CODES + 3, dim),
        }


def layer_weights(tensors: Tensors, args: ModelArgs) -> Iterator[LayerWeights]:
    for layer in (f"{BODY}.layers.{index}" for index in range(args.layers)):
        yield LayerWeights(
            attention_norm=tensors[f"{layer}.input_layernorm.weight"],
            qkv=_fused_qkv(tensors, layer, "weight", args),
            qkv_bias=_fused_qkv(tensors, layer, "bias", args),
            out=tensors[f"{layer}.self_attn.o_proj.weight"],
            feed_forward_norm=tensors[f"{layer}.post_attention_layernorm.weight"],
            gate=tensors[f"{layer}.mlp.gate_proj.weight"],
            up=tensors[f"{layer}.mlp.up_proj.weight"],
            down=tensors[f"{layer}.mlp.down_proj.weight"],
        )


def _fused_qkv(tensors: Tensors, layer: str, part: str, args: ModelArgs) -> Tensor:
    queries, keys, values = (tensors[f"{layer}.self_attn.{each}_proj.{part}"] for each in "qkv")
    return torch.cat([interleave_halves(torch.cat([queries, keys]), args.head_dim), values])


def _layer_shapes(args: ModelArgs) -> TensorShapes:
    dim, kv_width = args.dim, args.kv_heads * args.head_dim
    return {
        "self_attn.q_proj.weight": (dim, dim),
        "self_attn.q_proj.bias": (dim,),
        "self_attn.k_proj.weight": (kv_width, dim),
        "self_attn.k_proj.bias": (kv_width,),
        "self_attn.v_proj.weight": (kv_width, dim),
        "self_attn.v_proj.bias": (kv_width,),
        "self_attn.o_proj.weight": (dim, dim),
        "mlp.gate_proj.weight": (args.hidden, dim),
        "mlp.up_proj.weight": (args.hidden, dim),
        "mlp.down_proj.weight": (dim, args.hidden),
        "input_layernorm.weight": (dim,),
        "post_attention_layernorm.weight": (dim,),
    }
