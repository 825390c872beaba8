"""Sampling: temperature, top-k, top-p, repetition penalty and repetition-aware sampling.

Nothing here draws random numbers. Callers pass uniform samples from each job's own generator, so
that a job's tokens do not depend on what else is in its batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sonorant.engines.interface import Sampling

LOWEST_TEMPERATURE = 1e-5


@dataclass(frozen=True)
class SamplingParams:
    """`Sampling` with every field decided. Each default here turns its feature off."""

    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    repetition_penalty: float = 1.0
    ras_win_len: int = 0
    ras_win_max_num_repeat: int = 1
    max_new_tokens: int = 0

    def token_limit(self, model_limit: int) -> int:
        return min(model_limit, self.max_new_tokens or model_limit)


def with_defaults(request: Sampling, defaults: Sampling) -> SamplingParams:
    """Merge a request with a model's defaults. The model ignores fields that have no default."""
    honoured = {name: value for name, value in vars(defaults).items() if value is not None}
    given = {name: value for name in honoured if (value := getattr(request, name)) is not None}
    return SamplingParams(**honoured | given)


def new_rng(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else seed % 2**64)


@dataclass(frozen=True)
class TopPRule:
    """The two points on which publishers' top-p differs. The likeliest token always stays."""

    after_temperature: bool
    """Add up the probabilities that temperature and top-k leave, in place of the model's own."""
    keeps_crossing_token: bool
    """Keep the token that takes the sum past `top_p`."""


class Sampler:
    """Samples from [batch, vocabulary] logits, with `params` for each row, or one for all rows."""

    def __init__(
        self, params: Sequence[SamplingParams], rule: TopPRule, device: torch.device | None = None
    ) -> None:
        self._rule = rule
        self._top_k = [each.top_k for each in params]
        rows = [
            (max(each.temperature, LOWEST_TEMPERATURE), each.top_p, each.repetition_penalty)
            for each in params
        ]
        table = torch.tensor(rows, dtype=torch.float32, device=device)
        self._temperature, self._top_p, self._penalty = table[..., None].unbind(1)  # [batch, 1]

    def penalise(self, logits: Tensor, seen: Tensor) -> Tensor:
        """Apply the repetition penalty to the tokens marked in `seen`, once to each."""
        penalised = torch.where(logits < 0, logits * self._penalty, logits / self._penalty)
        return torch.where(seen, penalised, logits)

    def sample(self, logits: Tensor, uniform: Tensor) -> Tensor:
        """[batch, 1] tokens, given [batch, 1] uniform samples."""
        weights, tokens = self.distribution(logits)
        return tokens.gather(-1, _inverse_cdf(weights, uniform))

    def distribution(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The candidates' weights in falling order, which may sum to under 1, and their tokens."""
        ranked, tokens = self._rank(logits)
        scaled = ranked / self._temperature
        if len(set(self._top_k)) > 1:
            width = scaled.shape[1]
            limits = tokens.new_tensor([[min(top_k or width, width)] for top_k in self._top_k])
            scaled.masked_fill_(torch.arange(width, device=scaled.device) >= limits, -torch.inf)
        if self._rule.after_temperature:
            probabilities = scaled.softmax(-1)
            return probabilities.masked_fill(self._beyond_top_p(probabilities), 0), tokens
        unscaled = logits.softmax(-1).gather(-1, tokens) if all(self._top_k) else ranked.softmax(-1)
        return scaled.masked_fill(self._beyond_top_p(unscaled), -torch.inf).softmax(-1), tokens

    def _rank(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """As many of the best logits as any row's top-k needs, and their tokens."""
        if all(self._top_k):
            return logits.topk(min(max(self._top_k), logits.shape[1]))
        if logits.device.type == "cpu":  # NumPy's sort is vectorised, and several times faster.
            tokens = torch.from_numpy((-logits.numpy()).argsort())
        else:
            tokens = logits.argsort(descending=True)
        return logits.gather(-1, tokens), tokens

    def _beyond_top_p(self, probabilities: Tensor) -> Tensor:
        cumulative = _cumsum(probabilities)
        if self._rule.keeps_crossing_token:
            beyond = cumulative - probabilities >= self._top_p
        else:
            beyond = cumulative > self._top_p
        beyond[:, 0] = False
        return beyond


def resample_repeats(
    tokens: Tensor,
    logits: Tensor,
    uniform: Tensor,
    history: Sequence[int] | Sequence[Sequence[int]],
    params: SamplingParams,
    first_marker: int,
) -> Tensor:
    """Repetition-aware sampling: a token that keeps recurring is drawn again, from all `logits`.

    `tokens` and `uniform` are [rows, 1]. `history` has each earlier step's token for every row.
    Tokens from `first_marker` up are not speech, and may repeat.
    """
    window = history[-params.ras_win_len :] if params.ras_win_len else []
    recent = torch.tensor(window).view(-1, len(tokens), 1)
    repeats = (recent == tokens).sum(0) >= max(params.ras_win_max_num_repeat, 1)
    stuck = repeats & (tokens < first_marker)
    if not stuck.any():
        return tokens
    return torch.where(stuck, _inverse_cdf(logits.softmax(-1), uniform), tokens)


def _inverse_cdf(weights: Tensor, uniform: Tensor) -> Tensor:
    """For each row, the index at which its cumulative weight reaches its uniform sample."""
    cumulative = _cumsum(weights)
    return (cumulative < uniform * cumulative[:, -1:]).sum(-1, keepdim=True)


def _cumsum(probabilities: Tensor) -> Tensor:
    return _fixed_point_cumsum(probabilities) if probabilities.is_cuda else probabilities.cumsum(-1)


def _fixed_point_cumsum(probabilities: Tensor) -> Tensor:
    """CUDA adds in an order that varies, and only with integers is the result then the same."""
    return (probabilities * 2.0**60).long().cumsum(-1) * 2.0**-60
