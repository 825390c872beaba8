"""The Dual-AR transformer, and sampling from it as the publisher does.

The slow stack takes one row (a token and 8 codes) for each position, and predicts the next token.
If that token is a frame, the fast stack then predicts the frame's codes, one codebook at a time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from sonorant.engines.fish.codec import CODEBOOK_SIZE, CODEBOOKS
from sonorant.engines.fish.config import FishConfig
from sonorant.engines.fish.prompt import FishTemplate
from sonorant.engines.interface import Sampling
from sonorant.engines.lm.backend import Backend
from sonorant.engines.lm.decoder import (
    Decoder,
    DecoderLayer,
    KVCache,
    ModelArgs,
    precompute_rope,
    rope_frequencies,
)
from sonorant.engines.lm.linear import LinearFn
from sonorant.engines.lm.sampling import Sampler, SamplingParams, TopPRule, with_defaults
from sonorant.engines.weights import Weights

DEFAULTS = Sampling(temperature=0.7, top_p=0.7, repetition_penalty=1.2, max_new_tokens=0, top_k=0)
TOP_P_RULE = TopPRule(after_temperature=False, keeps_crossing_token=False)
CHAT_TOKEN_PARAMS = SamplingParams(temperature=0.1, top_p=0.1)
"""For the token column of a chat reply. The request's settings apply to its codes."""
PENALTY_ROWS = 16

Sample = Callable[[int, Tensor, Tensor], Tensor]
"""Given a column of the row, [batch, choices] logits and their ids, picks [batch, 1] ids."""


@dataclass(frozen=True, eq=False)
class OutputHead:
    """An output layer cut down to the ids that can come next."""

    ids: Tensor
    logits: LinearFn


class DualAR:
    """The weights of both stacks. All state is in the caches that callers pass."""

    def __init__(
        self,
        config: FishConfig,
        weights: Weights,
        template: FishTemplate,
        backend: Backend,
        chats: bool,
    ) -> None:
        self.template = template
        self.device = backend.device
        self.window = config.max_seq_len
        dim, fast_dim, codes = config.dim, config.fast.dim, config.codebook_size

        def take(name: str, *shape: int) -> Tensor:
            return weights.take_stored(f"{name}.weight", *shape)

        def decoder(name: str, args: ModelArgs, positions: int, qkv_bias: bool) -> Decoder:
            names = (f"{name}.{index}" for index in range(args.layers))
            layers = [_take_layer(weights, each, args, backend, qkv_bias) for each in names]
            # The publisher rounds this table to bf16 at every precision, training included.
            table = precompute_rope(positions, rope_frequencies(args.head_dim, config.rope_base))
            return backend.decoder(args, layers, table.bfloat16())

        def head(norm: Tensor, output: Tensor, ids: Sequence[int]) -> OutputHead:
            index = torch.tensor(ids)
            logits = backend.head(norm, config.norm_eps, output[index])
            return OutputHead(index.to(self.device), logits)

        tokens = take("embeddings", config.vocab_size, dim)
        self._token_table = tokens.to(self.device, copy=True)
        code_table = take("codebook_embeddings", CODEBOOKS * codes, dim)
        self._code_table = code_table.to(self.device, copy=True)
        self._codebook_starts = torch.arange(CODEBOOKS, device=self.device) * codes
        self.slow = decoder("layers", config.slow, self.window, config.attention_qkv_bias)
        norm = take("norm", dim)
        output = tokens if config.tie_word_embeddings else take("output", *tokens.shape)
        self.speech_head = head(norm, output, [*template.frame_tokens, template.end])
        self.chat_head = head(norm, output, range(template.tokenizer.size)) if chats else None

        self._to_fast: LinearFn = lambda hidden: hidden
        if fast_dim != dim:
            self._to_fast = backend.linear(*weights.take_layer("fast_project_in", fast_dim, dim))
        self._fast_table = weights.take("fast_embeddings.weight", codes, fast_dim)
        self._fast = decoder("fast_layers", config.fast, CODEBOOKS, config.fast_qkv_bias)
        ids = range(template.code_offset, template.code_offset + CODEBOOK_SIZE)
        norm, output = take("fast_norm", fast_dim), take("fast_output", codes, fast_dim)
        self._code_head = head(norm, output, ids)
        weights.check_all_taken()

    def embed(self, rows: Tensor) -> Tensor:
        """From [positions, 1 + CODEBOOKS] to [positions, dim]."""
        rows = rows.to(self.device)
        codes = self._code_table[rows[:, 1:] + self._codebook_starts].float().sum(1)
        return self._token_table[rows[:, 0]].float() + codes * self._is_frame(rows[:, :1])

    def decode_rows(
        self, rows: Tensor, caches: Sequence[KVCache], head: OutputHead, sample: Sample
    ) -> Tensor:
        """Feed each sequence its last row, and sample the next. Both are [batch, 1 + CODEBOOKS]."""
        hidden = self.slow(self.embed(rows)[:, None], caches)[:, 0]
        tokens = sample(0, head.logits(hidden), head.ids)
        is_frame = self._is_frame(tokens)
        if not is_frame.any():
            return pad(tokens, (0, CODEBOOKS)).cpu()
        first_code = (tokens - self.template.frame_tokens.start) * is_frame
        known = [first_code] if self.template.token_is_first_code else []
        codes = self._decode_codebooks(hidden, known, sample)
        return torch.cat([tokens, codes * is_frame], 1).cpu()

    def _decode_codebooks(self, hidden: Tensor, codes: list[Tensor], sample: Sample) -> Tensor:
        """Complete `codes`. `hidden` is [batch, dim], from before the slow stack's final norm."""
        caches = [self._fast.new_cache() for _ in hidden]
        for cache in caches:
            cache.reserve(CODEBOOKS)
        # A code that is known goes in with the hidden state, which saves a pass over the weights.
        x = torch.cat([self._to_fast(hidden)[:, None], *(self._fast_table[c] for c in codes)], 1)
        while len(codes) < CODEBOOKS:
            logits = self._code_head.logits(self._fast(x, caches)[:, -1])
            codes.append(sample(len(codes) + 1, logits, self._code_head.ids))
            x = self._fast_table[codes[-1]]
        return torch.cat(codes, 1)

    def _is_frame(self, tokens: Tensor) -> Tensor:
        frame_tokens = self.template.frame_tokens
        return (tokens >= frame_tokens.start) & (tokens < frame_tokens.stop)


class FishTurn:
    """An assistant's turn that is being decoded. Its cache holds every row before `last`."""

    def __init__(
        self,
        prompt: Tensor,
        cache: KVCache,
        head: OutputHead,
        sampling: Sampling,
        rng: np.random.Generator,
    ) -> None:
        self.cache = cache
        self.head = head
        self.rng = rng
        self.params = with_defaults(sampling, DEFAULTS)
        self.last = prompt[-1]
        self.length = 0
        # The repetition penalty's window. As in the publisher's code, it starts as zeros, so id 0
        # is penalised until they are overwritten, and the turn's first row never enters it.
        self.recent = torch.zeros(PENALTY_ROWS, 1 + CODEBOOKS, dtype=torch.long)

    @property
    def token(self) -> int:
        return int(self.last[0])

    def append(self, row: Tensor) -> None:
        if self.length:
            self.recent[self.length % PENALTY_ROWS] = row
        self.last = row
        self.length += 1


class RowSampler:
    """The `Sample` function for the next row of a batch of turns that have one head."""

    def __init__(self, model: DualAR, turns: Sequence[FishTurn]) -> None:
        device = model.device
        self._template = model.template
        self._is_chat = turns[0].head is model.chat_head
        self._sampler = Sampler([turn.params for turn in turns], TOP_P_RULE, device)
        self._started = torch.tensor([[turn.length > 0] for turn in turns], device=device)
        self._recent = torch.stack([turn.recent for turn in turns]).to(device)
        uniform = np.stack([turn.rng.random(1 + CODEBOOKS) for turn in turns])
        self._uniform = torch.from_numpy(uniform).float().to(device)[..., None].unbind(1)

    def __call__(self, column: int, logits: Tensor, ids: Tensor) -> Tensor:
        sampler = self._sampler
        if column == 0 and self._is_chat:
            sampler = Sampler([CHAT_TOKEN_PARAMS], TOP_P_RULE, logits.device)
        elif column == 0:
            # A turn may not end before its first frame, or its text would be lost with no error.
            logits = logits.masked_fill(~self._started & (ids == self._template.end), -torch.inf)
        if column > 0 or self._template.token_is_first_code:
            seen = (self._recent[:, :, column, None] == ids).any(1)
            logits = sampler.penalise(logits, seen & self._started)
        return ids[sampler.sample(logits, self._uniform[column])]


def decode_step(model: DualAR, turns: Sequence[FishTurn]) -> None:
    """Append one row to each turn. Speech and chat have different heads, so they batch apart."""
    for head in {turn.head for turn in turns}:
        batch = [turn for turn in turns if turn.head is head]
        last, caches = torch.stack([turn.last for turn in batch]), [turn.cache for turn in batch]
        rows = model.decode_rows(last, caches, head, RowSampler(model, batch))
        for turn, row in zip(batch, rows, strict=True):
            turn.append(row)


def _take_layer(
    weights: Weights, layer: str, args: ModelArgs, backend: Backend, qkv_bias: bool
) -> DecoderLayer:
    def take(name: str, *shape: int) -> Tensor:
        return weights.take_stored(f"{layer}.{name}", *shape)

    bias = take("attention.wqkv.bias", args.qkv_width) if qkv_bias else None
    gate, up = (take(f"feed_forward.{x}.weight", args.hidden, args.dim) for x in ("w1", "w3"))
    return DecoderLayer(
        attention_norm=backend.norm(take("attention_norm.weight", args.dim)),
        qkv=backend.linear(take("attention.wqkv.weight", args.qkv_width, args.dim), bias),
        out=backend.linear(take("attention.wo.weight", args.dim, args.dim)),
        feed_forward_norm=backend.norm(take("ffn_norm.weight", args.dim)),
        gate_and_up=backend.gate_and_up(gate, up),
        down=backend.linear(take("feed_forward.w2.weight", args.dim, args.hidden)),
    )
