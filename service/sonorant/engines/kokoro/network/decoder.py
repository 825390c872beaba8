"""From phonemes, pitch and energy to the features that the generator renders."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from sonorant.engines.kokoro.network.albert import TOKENS
from sonorant.engines.kokoro.network.conv import Conv
from sonorant.engines.kokoro.network.layers import LEAK, BiLstm, Norms, StyledBlock

WIDTH = 512


class TextEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.empty(TOKENS, WIDTH))
        self.convs = nn.ModuleList(Conv(WIDTH, WIDTH, 5) for _ in range(3))
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(3))
        self.lstm = BiLstm(WIDTH)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.tokens[ids]
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = leaky_relu(norm(conv(x)), LEAK)
        encoded: Tensor = self.lstm(x)
        return encoded


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.F0_conv = nn.Conv1d(1, 1, 3, stride=2, padding=1)
        self.N_conv = nn.Conv1d(1, 1, 3, stride=2, padding=1)
        self.asr_res = Conv(WIDTH, 64)
        self.encode = StyledBlock(WIDTH + 2, 1024)
        self.decode = nn.ModuleList(StyledBlock(1090, 1024) for _ in range(3))
        self.decode.append(StyledBlock(1090, WIDTH, doubles=True))

    def forward(self, text: Tensor, pitch: Tensor, energy: Tensor, norms: Norms) -> Tensor:
        """[frames, 512] and two [2 * frames] -> [2 * frames, 512]"""
        contours = torch.cat([self.F0_conv(pitch[None]), self.N_conv(energy[None])]).T
        x: Tensor = self.encode(torch.cat([text, contours], 1), norms)
        reminder = torch.cat([self.asr_res(text), contours], 1)
        for block in self.decode:
            x = block(torch.cat([x, reminder], 1), norms)
        return x
