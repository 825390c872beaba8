"""The whole network, and the two things that it does: plan an utterance and render it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from sonorant.engines.kokoro.network.albert import Albert
from sonorant.engines.kokoro.network.decoder import Decoder, TextEncoder
from sonorant.engines.kokoro.network.generator import Generator
from sonorant.engines.kokoro.network.layers import Norms, StyleNorm
from sonorant.engines.kokoro.network.prosody import ProsodyPredictor
from sonorant.engines.kokoro.network.source import ROW_SAMPLES, SAMPLE_RATE

FRAME_SAMPLES = 2 * ROW_SAMPLES
FRAME_RATE = SAMPLE_RATE // FRAME_SAMPLES
REACH = 16
"""Frames on either side that can affect a frame's audio: 11 in the decoder, 5 in the generator."""


@dataclass(frozen=True)
class Score:
    """What is to be rendered. All but `text` have two rows to a frame."""

    text: Tensor
    pitch: Tensor
    energy: Tensor
    source: Tensor

    def __len__(self) -> int:
        return len(self.text)

    @classmethod
    def joined(cls, scores: Sequence["Score"]) -> "Score":
        return cls(*map(torch.cat, zip(*(vars(score).values() for score in scores), strict=True)))

    def excerpt(self, frames: Tensor) -> "Score":
        rows = torch.stack([2 * frames, 2 * frames + 1], 1).flatten()
        return Score(self.text[frames], self.pitch[rows], self.energy[rows], self.source[rows])


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.albert = Albert()
        self.prosody = ProsodyPredictor()
        self.text_encoder = TextEncoder()
        self.decoder = Decoder()
        self.generator = Generator()

    @property
    def device(self) -> torch.device:
        return self.albert.tokens.device

    @cached_property
    def timbre_norms(self) -> list[StyleNorm]:
        modules = (*self.decoder.modules(), *self.generator.modules())
        return [module for module in modules if isinstance(module, StyleNorm)]

    def render(self, score: Score, frames: range, norms: Norms) -> Tensor:
        """The samples of those frames. Windows under the same `norms` join without a seam."""
        first = max(frames.start - REACH, 0)
        near = score.excerpt(torch.arange(first, min(frames.stop + REACH, len(score))))
        features = self.decoder(near.text, near.pitch, near.energy, norms)
        rows = range(2 * (frames.start - first), 2 * (frames.stop - first))
        samples: Tensor = self.generator(features, near.source, rows, norms)
        return samples
