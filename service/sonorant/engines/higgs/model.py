"""The language model, and sampling from it as the publisher does.

The layers are those of transformers. Their `nn.Linear`s are replaced by the backend's, which may be
quantised, and their attention by `CachedAttention`, so that sequences of any lengths can batch.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from transformers import (
    AttentionInterface,
    HiggsAudioV2Config,
    HiggsAudioV2ForConditionalGeneration,
)

from sonorant.engines.higgs.codec import CODEBOOKS, CODES
from sonorant.engines.higgs.prompt import AUDIO, BEGIN, CHOICES, END, audio_rows
from sonorant.engines.interface import Sampling
from sonorant.engines.lm.backend import Backend
from sonorant.engines.lm.decoder import Attention, CachedAttention, KVCache, ModelArgs
from sonorant.engines.lm.linear import LinearFn, constant
from sonorant.engines.lm.sampling import Sampler, SamplingParams, TopPRule, resample_repeats
from sonorant.engines.weights import SafeTensors, read_hf_config, reading, require

ATTENTION = "sonorant_cached"
UNUSED = ("text_lm_head.", "audio_decoder_proj.")
WINDOW = 8192
"""The positions in the largest cache of the publisher's server."""
SENSITIVE = ("q_proj", "k_proj", "v_proj", "down_proj")

DEFAULTS = Sampling(
    temperature=0.3, top_p=0.95, top_k=50, ras_win_len=7, ras_win_max_num_repeat=2, max_new_tokens=0
)
TOP_P_RULE = TopPRule(after_temperature=True, keeps_crossing_token=True)


def read_model_config(path: Path) -> HiggsAudioV2Config:
    config = read_hf_config(path, HiggsAudioV2Config)
    require(path, config, num_codebooks=CODEBOOKS, codebook_size=CHOICES)
    require(path, config, audio_stream_bos_id=BEGIN, audio_stream_eos_id=END)
    require(path, config, attention_bias=False, mlp_bias=False)
    return config


class HiggsLayers:
    """A `Decoder` of audio positions. Given a mask it also takes text, which has its own MLPs."""

    def __init__(
        self, network: HiggsAudioV2ForConditionalGeneration, weights: SafeTensors, backend: Backend
    ) -> None:
        config = network.config
        self.args = _model_args(config)
        self.max_positions = WINDOW
        self._new_cache = partial(KVCache, self.args, backend.cache_dtype, backend.device)
        self._rotary = type(network.model.rotary_emb)(config).to(backend.device)
        self._layers = network.model.layers
        _load_module(self._layers, "model.layers", weights, backend)

    def new_cache(self) -> KVCache:
        return self._new_cache()

    def __call__(
        self, x: Tensor, caches: Sequence[KVCache], is_audio: Tensor | None = None
    ) -> Tensor:
        attention = CachedAttention(caches, x.shape[1], x.device)
        return self.forward(x, attention.positions, attention, is_audio)

    def forward(
        self, x: Tensor, positions: Tensor, attention: Attention, is_audio: Tensor | None = None
    ) -> Tensor:
        rope_table = self._rotary(x, positions)
        for layer in self._layers:
            x = layer(x, rope_table, audio_token_mask=is_audio, attention=attention)
        return x


class HiggsLM:
    """A `Decoder` that takes prompt rows, since its layers must know which of them are audio."""

    def __init__(self, config: HiggsAudioV2Config, path: Path, backend: Backend) -> None:
        AttentionInterface.register(ATTENTION, _attend)
        with reading(path.with_name("config.json"), "a usable config"), torch.device("meta"):
            network = HiggsAudioV2ForConditionalGeneration(config)
        config._attn_implementation = ATTENTION
        weights = SafeTensors(path, network, UNUSED)
        self._device = backend.device
        # This stays mapped from the file, since a request reads only a few of its rows.
        self._token_table = weights["model.embed_tokens.weight"]
        self._code_table = weights["model.embed_audio_tokens.embed_audio_tokens.weight"].clone()
        self._head = backend.projection(weights["audio_lm_head.weight"])
        self._norm = network.model.norm
        _load_module(self._norm, "model.norm", weights, backend)
        self._layers = HiggsLayers(network, weights, backend)
        self._audio_decoder = backend.compiled(self._layers)
        self.args = self._layers.args

    def new_cache(self) -> KVCache:
        return self._layers.new_cache()

    def __call__(self, x: Tensor, caches: Sequence[KVCache]) -> Tensor:
        """Continue each cache's sequence with [batch, steps, 1 + CODEBOOKS] rows."""
        is_audio = x[..., 0] == AUDIO
        hidden = self._embed(x, is_audio).to(self._device)
        if is_audio.all():
            return self._audio_decoder(hidden, caches)
        return self._layers(hidden, caches, is_audio.to(self._device))

    def logits(self, last_rows: Sequence[Sequence[int]], caches: Sequence[KVCache]) -> Tensor:
        """Feed each sequence a row of codes. Gives [batch, CODEBOOKS, CHOICES], on the CPU."""
        hidden = self(audio_rows(torch.tensor(last_rows))[:, None], caches)
        return self._head(self._norm(hidden[:, 0])).reshape(-1, CODEBOOKS, CHOICES).cpu()

    def _embed(self, rows: Tensor, is_audio: Tensor) -> Tensor:
        codes = self._code_table[rows[..., 1:] + CHOICES * torch.arange(CODEBOOKS)].float().sum(-2)
        tokens = self._token_table[rows[..., 0].clamp(min=0)].float()
        return torch.where(is_audio[..., None], codes, tokens)


class HiggsTurn:
    """An assistant's turn that is being decoded, as rows in the delay pattern.

    Its cache holds the prompt, and every one of `rows` but the last.
    """

    def __init__(self, cache: KVCache, params: SamplingParams, rng: np.random.Generator) -> None:
        self.cache = cache
        self.rows = [[BEGIN] * CODEBOOKS]
        self._params = params
        self._sampler = Sampler([params], TOP_P_RULE)
        self._rng = rng
        self._first_row_with_end: int | None = None
        self._first_frame_with_end: int | None = None

    @property
    def frames(self) -> int:
        """How many frames have all of their codes, and no END among them."""
        complete = max(len(self.rows) - CODEBOOKS, 0)
        return min(complete, self._first_frame_with_end or complete)

    @property
    def ended(self) -> bool:
        return self.frames == self._first_frame_with_end

    def extend(self, logits: Tensor) -> None:
        """Sample the next row from [CODEBOOKS, CHOICES] logits."""
        first, second = torch.from_numpy(self._rng.random((2, CODEBOOKS, 1))).float()
        codes = self._sampler.sample(self._force_delay(logits), first)
        codes = resample_repeats(codes, logits, second, self.rows, self._params, CODES)
        self._append(codes[:, 0].tolist())

    def _force_delay(self, logits: Tensor) -> Tensor:
        """Make the codebooks begin one row apart, and end one row apart once any has ended."""
        row, allowed = len(self.rows), logits.clone()
        if row <= CODEBOOKS:
            # A turn may not end before its first frame, or its text would be lost with no error.
            allowed[row - 1, END] = -torch.inf
            allowed[row:] = _only(BEGIN)
        if self._first_row_with_end is not None:
            allowed[: row - self._first_row_with_end] = _only(END)
        return allowed

    def _append(self, row: list[int]) -> None:
        for codebook, code in enumerate(row):
            if code == END:
                frame = len(self.rows) - 1 - codebook
                self._first_row_with_end = self._first_row_with_end or len(self.rows)
                self._first_frame_with_end = min(self._first_frame_with_end or frame, frame)
        self.rows.append(row)


class _BackendLinear(nn.Module):
    """Takes the place of an `nn.Linear`."""

    def __init__(self, linear: LinearFn, outputs: int) -> None:
        super().__init__()
        self._linear = linear
        self._outputs = outputs

    def forward(self, x: Tensor) -> Tensor:
        shape = (*x.shape[:-1], self._outputs)
        return self._linear(x.flatten(0, -2)).reshape(shape) if x.numel() else x.new_empty(shape)


def _load_module(module: nn.Module, prefix: str, weights: SafeTensors, backend: Backend) -> None:
    """Give a module on the meta device its weights. All but the linear layers' stay float32."""
    for name, _ in list(module.named_parameters(recurse=False)):
        setattr(module, name, constant(weights[f"{prefix}.{name}"], backend.device, torch.float32))
    for name, child in list(module.named_children()):
        if isinstance(child, nn.Linear):
            weight = weights[f"{prefix}.{name}.weight"]
            linear = backend.layer_linear(weight, None, sensitive=name in SENSITIVE)
            setattr(module, name, _BackendLinear(linear, child.out_features))
        else:
            _load_module(child, f"{prefix}.{name}", weights, backend)
    module.eval()


def _attend(
    module: nn.Module,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: None,
    *,
    attention: Attention,
    **unused: object,
) -> tuple[Tensor, None]:
    """Adapts our `Attention` to the signature of transformers' `AttentionInterface`."""
    layer: int = module.layer_idx  # type: ignore[assignment]
    return attention(layer, queries, keys, values).transpose(1, 2), None


def _only(code: int) -> Tensor:
    """Logits that allow one code."""
    return torch.where(torch.arange(CHOICES) == code, 0.0, -torch.inf)


def _model_args(config: HiggsAudioV2Config) -> ModelArgs:
    return ModelArgs(
        layers=config.num_hidden_layers,
        dim=config.hidden_size,
        heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads,
        head_dim=config.head_dim or config.hidden_size // config.num_attention_heads,
        hidden=config.intermediate_size,
        norm_eps=config.rms_norm_eps,
    )
