"""The Qwen2 model that predicts speech tokens, and sampling from it as the publisher does."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from sonorant.engines.cosyvoice.flow.encoder import CODES, TOKENS_PER_SECOND
from sonorant.engines.cosyvoice.prompt import PromptPrefix, as_prompt
from sonorant.engines.interface import Event, Sampling
from sonorant.engines.lm.backend import Backend
from sonorant.engines.lm.batching import Prefiller
from sonorant.engines.lm.decoder import KVCache, ModelArgs
from sonorant.engines.lm.llama import take_layer
from sonorant.engines.lm.sampling import Sampler, TopPRule, resample_repeats, with_defaults
from sonorant.engines.stepping import Advance
from sonorant.engines.weights import Weights

BODY = "llm.model.model"
"""The prefix of Qwen2's own tensors in llm.pt."""
END = CODES
"""The output that ends a turn."""
POSITIONS = 8192
"""More than the longest prefix, segment and speech together."""

DEFAULTS = Sampling(
    temperature=1.0, top_p=0.8, top_k=25, ras_win_len=10, ras_win_max_num_repeat=1, max_new_tokens=0
)
TOP_P_RULE = TopPRule(after_temperature=False, keeps_crossing_token=True)

MIN_CODES_PER_TEXT_TOKEN, MAX_CODES_PER_TEXT_TOKEN = 2, 20
CODES_ALWAYS_ALLOWED = 3 * TOKENS_PER_SECOND
"""The ratio above would give a single word less than a second, silences included."""
MAX_CODES = 60 * TOKENS_PER_SECOND


class CosyVoiceLM:
    """The language model's weights. All state is in the caches that callers pass."""

    def __init__(
        self, weights: Weights, args: ModelArgs, rope: Tensor, vocab_size: int, backend: Backend
    ) -> None:
        self._device, dim = backend.device, args.dim
        markers = weights.take_stored("llm_embedding.weight", 2, dim)
        codes = weights.take_stored("speech_embedding.weight", CODES + 3, dim)[:CODES]
        text = weights.take_stored(f"{BODY}.embed_tokens.weight", vocab_size, dim)
        self._table = torch.cat([x.to(self._device, backend.dtype) for x in (codes, markers, text)])
        names = (f"{BODY}.layers.{index}" for index in range(args.layers))
        layers = [take_layer(weights, name, args, backend, qkv_bias=True) for name in names]
        self.decoder = backend.decoder(args, layers, rope)
        # Of the two outputs past END one is unused, and the other asks for bistream's next group
        # of text. A turn knows when that is due by counting, so the head omits both.
        output = (each[: END + 1] for each in weights.take_layer("llm_decoder", CODES + 3, dim))
        self._head = backend.head(weights.take(f"{BODY}.norm.weight", dim), args.norm_eps, *output)
        weights.check_all_taken(unused=("llm.model.lm_head.",))

    def embed(self, rows: Tensor) -> Tensor:
        """From [positions, 1] to [positions, dim]."""
        return self._table[rows[:, 0].to(self._device)].float()

    def logits(self, rows: Sequence[int], caches: Sequence[KVCache]) -> Tensor:
        """Feed each sequence its last row. Gives [batch, CODES + 1], on the CPU."""
        hidden = self.decoder(self.embed(as_prompt(rows))[:, None], caches)[:, 0]
        return self._head(hidden).cpu()


class CosyVoiceTurn:
    """One segment that is being decoded, with a KV cache of its own."""

    def __init__(
        self,
        prefix: PromptPrefix,
        text: Sequence[int],
        bistream: bool,
        cache: KVCache,
        sampling: Sampling,
        rng: np.random.Generator,
    ) -> None:
        self.cache = cache
        self.rows: list[int] = []
        """The whole sequence: prompt rows and sampled codes. The cache holds all but the last."""
        self.codes: list[int] = []
        self.finish_reason: Literal["stop", "length"] | None = None
        self._params = with_defaults(sampling, DEFAULTS)
        self._sampler = Sampler([self._params], TOP_P_RULE)
        self._rng = rng
        self._shared_rows = prefix.shared_rows(bistream)
        self._chunks = prefix.bistream(text) if bistream else prefix.unistream(text)
        allowed = max(MAX_CODES_PER_TEXT_TOKEN * len(text), CODES_ALWAYS_ALLOWED)
        self._max_codes = self._params.token_limit(min(allowed, MAX_CODES))
        interleaved = sum(chunk.length or 0 for chunk in self._chunks)
        self._min_codes = max(MIN_CODES_PER_TEXT_TOKEN * len(text), interleaved)

    def generate(self, prefiller: Prefiller) -> Iterator["list[Event] | Advance[CosyVoiceTurn]"]:
        """The steps that prefill each chunk and decode after it. Each `Advance` adds a code."""
        yield from prefiller.load_prefix(as_prompt(self._shared_rows), self.cache)
        for chunk in self._chunks:
            self.rows += chunk.rows
            yield from prefiller.prefill(as_prompt(self.rows)[:-1], self.cache)
            for _ in range(chunk.length or self._max_codes + 1):
                yield Advance(self)
                if self.finish_reason:
                    return

    def extend(self, logits: Tensor) -> None:
        """Add a code, or finish, given [CODES + 1] logits."""
        if len(self.codes) < self._min_codes:
            logits[END] = -torch.inf
        token = self.sample(logits)
        if token == END:
            self.finish_reason = "stop"
        elif len(self.codes) == self._max_codes:
            self.finish_reason = "length"
        else:
            self.codes.append(token)
            self.rows.append(token)

    def sample(self, logits: Tensor) -> int:
        first, second = torch.from_numpy(self._rng.random((2, 1, 1))).float()
        token = self._sampler.sample(logits[None], first)
        return int(resample_repeats(token, logits[None], second, self.codes, self._params, END))
