"""Conditional flow matching (CFM): tokens in and mel frames out, a chunk at a time.

Each chunk is solved by Euler steps with classifier-free guidance, after a reference whose KV cache
is shared.

    flow = Flow(path, device, dtype, compile)              # one for the engine
    stream = yield from flow.open(tokens, mel, speaker)    # one for each utterance
    frames = yield from stream.push(new_tokens, last=False)
"""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from sonorant.engines.cosyvoice.flow.encoder import (
    FRAMES_PER_TOKEN,
    LOOK_AHEAD,
    MELS,
    ConformerEncoder,
)
from sonorant.engines.cosyvoice.flow.estimator import Estimator
from sonorant.engines.cosyvoice.flow.layers import ChunkState, LayerCache
from sonorant.engines.lm.prompt_cache import DEFAULT_BYTES, PromptCache, prompt_key
from sonorant.engines.nn.layers import Linear
from sonorant.engines.stepping import Steps
from sonorant.engines.weights import Weights

FILE_NAME = "flow.pt"
SPEAKER_WIDTH = 192
STEPS = 10
CFG_RATE = 0.7
NOISE_FRAMES = 15_000

CHUNK_TOKENS = 25
RECENT_CHUNKS = 15
"""A chunk attends to the reference and to this many seconds of its own speech. The publisher's
attends to all of it, but each second's KV cache takes 115 MB, or twice that in float32."""


@dataclass(frozen=True, eq=False)
class ChunkCache:
    """A finished chunk's KV cache: the encoder's, and the estimator's at each solver step."""

    encoder: LayerCache
    steps: tuple[LayerCache, ...]


class Flow:
    """The encoder and the estimator, and the KV caches of recent voices. Every job shares it."""

    def __init__(
        self, path: Path, device: torch.device, dtype: torch.dtype, compile: bool = True
    ) -> None:
        weights = Weights(path, device, "is not CosyVoice2's flow")
        times = 1 - torch.cos(torch.linspace(0, 1, STEPS + 1) * math.pi / 2)
        self._dts: list[float] = times.diff().tolist()
        self._encoder = ConformerEncoder(weights, dtype)
        speaker = weights.take_layer("spk_embed_affine_layer", MELS, SPEAKER_WIDTH)
        self._speaker = Linear(*speaker)
        self._estimator = Estimator(weights, times[:-1].to(device), dtype, compile)
        weights.check_all_taken()
        # The publisher starts every utterance from this same noise, which is not in the file.
        noise = torch.randn(MELS, NOISE_FRAMES, generator=torch.Generator().manual_seed(0))
        self._noise = noise.T.to(device)
        self.limit_cache(DEFAULT_BYTES)

    def limit_cache(self, max_bytes: int) -> None:
        """The latest voice stays even if it is larger, or each turn would solve it again."""
        self.voices: PromptCache[MelStream] = PromptCache(
            max_bytes, lambda stream: min(stream.nbytes, max_bytes)
        )

    def open(self, tokens: Sequence[int], mel: Tensor, speaker: Tensor) -> Steps["MelStream"]:
        """A new utterance in a voice: its tokens, their (frames, 80) mel and CAM++'s vector."""
        key = prompt_key(torch.tensor(tokens), mel, speaker)
        if (stream := self.voices.get(key)) is None:
            stream = MelStream(self, tokens, mel, speaker)
            yield from stream.push(())
            stream = self.voices.setdefault(key, stream)
        # A stream rebinds its fields and never mutates them, so a shallow copy is independent.
        return copy(stream)

    def solve(
        self,
        tokens: Sequence[int],
        count: int,
        start: int,
        speaker: Tensor,
        reference: Tensor,
        past: Sequence[ChunkCache],
    ) -> Steps[tuple[Tensor, ChunkCache]]:
        """The mel of the first `count` tokens, and their cache. Other tokens are look-ahead.

        `start` is the chunk's first frame, counted from the beginning of the `reference` mel.
        """
        device, frames = self._noise.device, count * FRAMES_PER_TOKEN
        encoder_state = ChunkState([cache.encoder for cache in past])
        mu = self._encoder(torch.tensor(tokens, device=device), count, encoder_state)
        voice = self._speaker(normalize(speaker.to(device), dim=0)).expand(frames, MELS)
        known = reference[start : start + frames].to(device)
        condition = torch.cat([mu, voice, pad(known, (0, 0, 0, frames - len(known)))], 1)
        conditions = torch.stack([condition, torch.zeros_like(condition)])
        x = self._noise[start % NOISE_FRAMES :][:frames]
        step_caches = []
        for step, dt in enumerate(self._dts):
            yield []
            state = ChunkState([cache.steps[step] for cache in past])
            inputs = torch.cat([x.expand(2, frames, MELS), conditions], 2)
            conditional, unconditional = self._estimator(inputs, step, state)
            x = x + dt * ((1 + CFG_RATE) * conditional - CFG_RATE * unconditional)
            step_caches.append(state.cache)
        yield []
        return x, ChunkCache(encoder_state.cache, tuple(step_caches))


class MelStream:
    """The flow's state for one utterance, owned by its job. Chunks count from the reference."""

    def __init__(self, flow: Flow, tokens: Sequence[int], mel: Tensor, speaker: Tensor) -> None:
        if mel.shape != (FRAMES_PER_TOKEN * len(tokens), MELS):
            raise ValueError(f"{len(tokens)} tokens cannot have a mel of {tuple(mel.shape)}")
        self._flow, self._reference, self._speaker = flow, mel, speaker
        self._reference_chunks = -(-len(tokens) // CHUNK_TOKENS)
        self._pending = tuple(tokens)
        self._past: tuple[ChunkCache, ...] = ()
        self._frames_done = 0

    @property
    def nbytes(self) -> int:
        """The size of its KV cache."""
        caches = (cache for chunk in self._past for cache in (chunk.encoder, *chunk.steps))
        return sum(kept.nbytes for cache in caches for kept in cache.values())

    @property
    def wanted(self) -> int:
        """How many more tokens complete the next chunk."""
        return CHUNK_TOKENS + LOOK_AHEAD - len(self._pending)

    def push(self, tokens: Sequence[int], last: bool = False) -> Steps[Tensor]:
        """The (frames, 80) mel that these tokens complete, which is often empty.

        The frames are the same however the tokens are divided. Nothing may follow the `last`.
        """
        self._pending += tuple(tokens)
        pieces = [torch.empty(0, MELS)]
        while self.wanted <= 0 or (last and self._pending):
            pieces.append((yield from self._next_chunk()))
        return torch.cat(pieces)

    def _next_chunk(self) -> Steps[Tensor]:
        tokens, start = self._pending[: CHUNK_TOKENS + LOOK_AHEAD], self._frames_done
        count = min(len(tokens), CHUNK_TOKENS)
        mel, cache = yield from self._flow.solve(
            tokens, count, start, self._speaker, self._reference, self._past
        )
        past, kept = (*self._past, cache), self._reference_chunks
        self._past = past[:kept] + past[kept:][-RECENT_CHUNKS:]
        self._pending = self._pending[count:]
        self._frames_done += len(mel)
        return mel[max(len(self._reference) - start, 0) :].cpu()
