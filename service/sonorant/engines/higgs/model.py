"""The language model, and sampling from it as the publisher does.

It is a Llama whose audio positions have norms and MLPs of their own (DualFFN). So it runs as two
decoders, one for text and one for audio, that share their attention's weights and one KV cache.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from transformers import HiggsAudioV2Config

from sonorant.engines.higgs.codec import CODEBOOKS, CODES
from sonorant.engines.higgs.prompt import AUDIO, BEGIN, CHOICES, END, audio_rows
from sonorant.engines.interface import Sampling
from sonorant.engines.lm.backend import Backend
from sonorant.engines.lm.decoder import KVCache, ModelArgs
from sonorant.engines.lm.llama import take_layer, take_norms_and_mlp
from sonorant.engines.lm.sampling import Sampler, SamplingParams, TopPRule, resample_repeats
from sonorant.engines.weights import Weights, read_hf_config, require

WINDOW = 8192
"""The positions in the largest cache of the publisher's server."""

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


class HiggsLM:
    """A `Decoder` that takes prompt rows, since it must know which of them are audio."""

    def __init__(
        self, weights: Weights, args: ModelArgs, rope: Tensor, vocab_size: int, backend: Backend
    ) -> None:
        self._device, dim = backend.device, args.dim
        # This stays mapped from the file, since a request reads only a few of its rows.
        self._token_table = weights.take_stored("model.embed_tokens.weight", vocab_size, dim)
        name = "model.embed_audio_tokens.embed_audio_tokens.weight"
        self._code_table = weights.take_stored(name, CODEBOOKS * CHOICES, dim).clone()
        output = weights.take_stored("audio_lm_head.weight", CODEBOOKS * CHOICES, dim)
        self._head = backend.head(weights.take("model.norm.weight", dim), args.norm_eps, output)
        text, audio = [], []
        for name in (f"model.layers.{index}" for index in range(args.layers)):
            text.append(take_layer(weights, name, args, backend))
            own = take_norms_and_mlp(weights, f"{name}.audio_", args, backend)
            audio.append(replace(text[-1], **own))
        weights.check_all_taken(unused=("text_lm_head.", "audio_decoder_proj."))
        # Text is only ever prefilled, which needs no CUDA graph.
        self._text_decoder = replace(backend, graphs=False).decoder(args, text, rope)
        self._audio_decoder = backend.decoder(args, audio, rope)

    def new_cache(self) -> KVCache:
        return self._audio_decoder.new_cache()

    def __call__(self, x: Tensor, caches: Sequence[KVCache]) -> Tensor:
        """Continue each cache's sequence with [batch, steps, 1 + CODEBOOKS] rows.

        All sequences must have their audio at the same steps.
        """
        is_audio = x[..., 0] == AUDIO
        kinds, lengths = torch.unique_consecutive(is_audio[0], return_counts=True)
        decoders = (self._audio_decoder if kind else self._text_decoder for kind in kinds)
        runs = torch.split(self._embed(x, is_audio).to(self._device), lengths.tolist(), 1)
        return torch.cat([each(run, caches) for each, run in zip(decoders, runs, strict=True)], 1)

    def logits(self, last_rows: Sequence[Sequence[int]], caches: Sequence[KVCache]) -> Tensor:
        """Feed each sequence a row of codes. Gives [batch, CODEBOOKS, CHOICES], on the CPU."""
        hidden = self(audio_rows(torch.tensor(last_rows))[:, None], caches)
        return self._head(hidden[:, 0]).reshape(-1, CODEBOOKS, CHOICES).cpu()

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


def _only(code: int) -> Tensor:
    """Logits that allow one code."""
    return torch.where(torch.arange(CHOICES) == code, 0.0, -torch.inf)
