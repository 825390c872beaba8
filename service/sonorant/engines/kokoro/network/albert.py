"""The phoneme-level ALBERT that gives the prosody predictor its context."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

from sonorant.engines.kokoro.network.conv import Conv

TOKENS = 178
POSITIONS = 512
EMBEDDING, WIDTH, HIDDEN, HEADS, LAYERS = 128, 768, 2048, 12, 12
EPSILON = 1e-12


class Albert(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.empty(TOKENS, EMBEDDING))
        self.positions = nn.Parameter(torch.empty(POSITIONS, EMBEDDING))
        self.embedding_norm = nn.LayerNorm(EMBEDDING, EPSILON)
        self.widen = Conv(EMBEDDING, WIDTH)
        self.qkv, self.attended = Conv(WIDTH, 3 * WIDTH), Conv(WIDTH, WIDTH)
        self.attention_norm = nn.LayerNorm(WIDTH, EPSILON)
        self.up, self.down = Conv(WIDTH, HIDDEN), Conv(HIDDEN, WIDTH)
        self.output_norm = nn.LayerNorm(WIDTH, EPSILON)
        self.narrow = Conv(WIDTH, 512)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.widen(self.embedding_norm(self.tokens[ids] + self.positions[: len(ids)]))
        for _ in range(LAYERS):  # ALBERT's layers share one set of weights
            x = self.attention_norm(self.attended(self._attend(x), residual=x))
            x = self.output_norm(self.down(gelu(self.up(x), approximate="tanh"), residual=x))
        context: Tensor = self.narrow(x)
        return context

    def _attend(self, x: Tensor) -> Tensor:
        # 3 x [1, heads, tokens, 64]
        query, key, value = self.qkv(x).view(1, len(x), 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        return scaled_dot_product_attention(query, key, value)[0].transpose(0, 1).flatten(1)
