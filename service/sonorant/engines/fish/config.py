"""A checkpoint's config.json."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from sonorant.engines.fish.codec import CODEBOOK_SIZE
from sonorant.engines.lm.decoder import ModelArgs
from sonorant.errors import ModelError


class FishConfig(BaseModel):
    """Defaults are the publisher's. An unknown key may change the arithmetic, so it is refused."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model_type: Literal["dual_ar"]
    vocab_size: PositiveInt = 32000
    max_seq_len: PositiveInt = 2048
    rope_base: PositiveFloat = 10000
    norm_eps: PositiveFloat = 1e-5
    tie_word_embeddings: bool = True
    codebook_size: int = Field(gt=CODEBOOK_SIZE)
    num_codebooks: Literal[8]

    n_layer: PositiveInt = 32
    dim: PositiveInt = 4096
    n_head: PositiveInt = 32
    n_local_heads: PositiveInt | Literal[-1] = -1
    intermediate_size: PositiveInt | None = None
    attention_qkv_bias: bool = False

    n_fast_layer: PositiveInt = 4
    fast_dim: PositiveInt | None = None
    fast_n_head: PositiveInt | None = None
    fast_n_local_heads: PositiveInt | None = None
    fast_intermediate_size: PositiveInt | None = None
    fast_attention_qkv_bias: bool | None = None

    is_reward_model: Literal[False] = False
    share_codebook_embeddings: Literal[True] = True
    scale_codebook_embeddings: Literal[False] = False

    # The publisher's code recomputes the first two, and uses the rest in training only.
    head_dim: object = None
    fast_head_dim: object = None
    dropout: object = None
    initializer_range: object = None
    use_gradient_checkpointing: object = None

    @property
    def slow(self) -> ModelArgs:
        kv_heads = self.n_head if self.n_local_heads == -1 else self.n_local_heads
        hidden = self.intermediate_size or -(-(8 * self.dim // 3) // 256) * 256
        dim, heads = self.dim, self.n_head
        return ModelArgs(self.n_layer, dim, heads, kv_heads, dim // heads, hidden, self.norm_eps)

    @property
    def fast(self) -> ModelArgs:
        dim, heads = self.fast_dim or self.dim, self.fast_n_head or self.n_head
        kv_heads = self.fast_n_local_heads or self.slow.kv_heads
        hidden = self.fast_intermediate_size or self.slow.hidden
        layers, head_dim = self.n_fast_layer, dim // heads
        return ModelArgs(layers, dim, heads, kv_heads, head_dim, hidden, self.norm_eps)

    @property
    def fast_qkv_bias(self) -> bool:
        given = self.fast_attention_qkv_bias
        return self.attention_qkv_bias if given is None else given

    def model_post_init(self, context: object) -> None:
        _ = self.slow, self.fast  # They check their own sizes.

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except OSError as error:
            raise ModelError(f"{path} cannot be read: {error.strerror}") from None
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join([*map(str, first["loc"][:1]), first["msg"]])
            raise ModelError(f"{path} is not of Fish Speech 1.4, 1.5 or Agent: {cause}") from None
