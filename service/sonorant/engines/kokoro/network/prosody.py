"""How long each phoneme lasts, and the pitch and energy that it is spoken with."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from sonorant.engines.kokoro.network.layers import (
    STYLE_WIDTH,
    BiLstm,
    Norms,
    StyledBlock,
    StyleNorm,
)

WIDTH = 512


class Contour(nn.Module):
    """One value every half frame."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            [StyledBlock(512, 512), StyledBlock(512, 256, doubles=True), StyledBlock(256, 256)]
        )
        self.project = nn.Linear(256, 1)

    def forward(self, x: Tensor, norms: Norms) -> Tensor:
        for block in self.blocks:
            x = block(x, norms)
        values: Tensor = self.project(x)[:, 0]
        return values


class ProsodyPredictor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstms = nn.ModuleList(BiLstm(WIDTH + STYLE_WIDTH) for _ in range(3))
        self.norms = nn.ModuleList(StyleNorm(WIDTH) for _ in range(3))
        self.duration_lstm = BiLstm(WIDTH + STYLE_WIDTH)
        self.duration_project = nn.Linear(WIDTH, 50)
        self.contour_lstm = BiLstm(WIDTH + STYLE_WIDTH)
        self.pitch, self.energy = Contour(), Contour()

    def encode(self, context: Tensor, style: Tensor) -> Tensor:
        """[tokens, 512] -> [tokens, 640]"""
        styles = style.expand(len(context), -1)
        x = torch.cat([context, styles], 1)
        for lstm, norm in zip(self.lstms, self.norms, strict=True):
            x = torch.cat([layer_norm(lstm(x), (WIDTH,), *norm(style)), styles], 1)
        return x

    def durations(self, encoded: Tensor) -> Tensor:
        """Frames for each token, not yet rounded."""
        return torch.sigmoid(self.duration_project(self.duration_lstm(encoded))).sum(1)

    def contours(self, frames: Tensor, style: Tensor) -> tuple[Tensor, Tensor]:
        """[frames, 640] -> pitch in Hz and energy, each [2 * frames]"""
        x, norms = self.contour_lstm(frames), Norms(style)
        return self.pitch(x, norms), self.energy(x, norms)
