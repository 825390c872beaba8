"""Finite scalar quantisation: each eighth of a latent is rounded to four digits, one code."""

import math

import torch
from torch import Tensor

from sonorant.engines.fish.codec.layers import Linear, weight_and_bias
from sonorant.engines.weights import Weights

CODEBOOKS = 8
LEVELS = (8, 5, 5, 5)
CODEBOOK_SIZE = math.prod(LEVELS)
"""1000, although the file's name and the language models' heads say 1024."""


class Quantiser:
    def __init__(self, weights: Weights, width: int, device: torch.device) -> None:
        digits, share = len(LEVELS), width // CODEBOOKS
        groups = [f"quantizer.residual_fsq.rvqs.{group}" for group in range(CODEBOOKS)]
        self._to_digits = _side_by_side(
            [weight_and_bias(weights, f"{group}.project_in", digits, share) for group in groups]
        )
        self._to_latents = _side_by_side(
            [weight_and_bias(weights, f"{group}.project_out", share, digits) for group in groups]
        )
        self._levels = torch.tensor(LEVELS, device=device)
        self._middles = self._levels // 2
        self._places = self._levels.cumprod(0) // self._levels

    def codes(self, latents: Tensor) -> Tensor:
        """(frames, width) to (codebooks, frames)."""
        values = self._to_digits(latents).reshape(-1, CODEBOOKS, len(LEVELS))
        # The library that the codec was trained with bounds twice, so its codes mean that.
        digits = self._bound(self._bound(values)).round().long() + self._middles
        return (digits * self._places).sum(-1).T

    def latents(self, codes: Tensor) -> Tensor:
        digits = codes.T[:, :, None] // self._places % self._levels
        return self._to_latents(((digits - self._middles) / self._middles).flatten(1))

    def _bound(self, values: Tensor) -> Tensor:
        """Squash into the range that rounds to each digit's levels, keeping 0 where it is."""
        radius = (self._levels - 1) * (1 + 1e-3) / 2
        offset = (1 - self._levels % 2) / 2
        return (values + (offset / radius).atanh()).tanh() * radius - offset


def _side_by_side(layers: list[tuple[Tensor, Tensor]]) -> Linear:
    matrices, biases = zip(*layers, strict=True)
    return Linear(torch.block_diag(*matrices), torch.cat(biases))  # type: ignore[no-untyped-call]
