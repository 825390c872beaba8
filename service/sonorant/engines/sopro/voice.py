"""From references to a voice, and the cache of what the acoustic model computes from each voice.

As in the package, tensors have a batch of one, and mel frames are (1, bands, frames).
"""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from sopro import SoproTTS
from sopro.streaming import PromptState
from torch import Tensor

from sonorant.audio.clip import Clip
from sonorant.engines.interface import Reference, VoiceData
from sonorant.engines.sopro.rng import Rng
from sonorant.engines.stepping import Steps
from sonorant.errors import InvalidInput

MIN_SECONDS = 0.5
MAX_SECONDS = 30
"""The package ends a reference at a pause near 15 s, so more than this is not even resampled."""
VOICE_SEED = 0
PROMPT_CACHE_BYTES = 512 * 2**20


@dataclass(frozen=True, eq=False)
class Voice:
    """A prepared voice."""

    speaker: Tensor
    tokens: Tensor
    mel: Tensor
    noise: Tensor
    """What the acoustic model starts from, for each frame of the reference's whole tokens."""
    level_db: Tensor

    @classmethod
    def encode(cls, tts: SoproTTS, references: Sequence[Reference]) -> Self:
        """The references are joined into one clip. Their words are not needed."""
        samples = torch.from_numpy(_joined(references, tts.sample_rate))
        with Rng(VOICE_SEED, tts.device):
            made = tts.prepare_reference(ref_audio=samples)
            _, bands, frames = made.mel.shape
            noise = torch.randn((1, bands, frames - frames % tts.hop_ratio), device=tts.device)
        return cls(
            made.cond_vec, made.semantic_tokens, made.mel, noise, torch.tensor(made.level_db)
        )

    @classmethod
    def from_data(cls, data: VoiceData, device: torch.device) -> Self:
        tensors = {name: torch.tensor(array, device=device) for name, array in data.items()}
        return cls(**tensors | {"tokens": tensors["tokens"].long()})

    def to_data(self) -> VoiceData:
        return {name: tensor.float().cpu().numpy() for name, tensor in vars(self).items()}


class PromptCache:
    """The acoustic model's keys and values for recent voices. Only the worker thread uses it.

    They take 6 MB for each second of reference, so they are not part of the prepared voice.
    """

    def __init__(self, tts: SoproTTS) -> None:
        self._tts = tts
        self.max_bytes = PROMPT_CACHE_BYTES
        self._prompts: OrderedDict[bytes, PromptState] = OrderedDict()

    @property
    def bytes_held(self) -> int:
        pairs = (pair for each in self._prompts.values() for row in each.state.kv for pair in row)
        return sum(2 * pair[0].nbytes for pair in pairs if pair is not None)

    def open(self, voice: Voice) -> Steps[PromptState]:
        """Jobs that want one voice at the same time share the work: each step does a chunk."""
        prompt, head = self._find(voice), self._tts.model.acoustic_head
        frames, chunk = voice.noise.shape[-1], prompt.chunk_frames
        tokens, mel = voice.tokens[:, : frames // self._tts.hop_ratio], voice.mel[..., :frames]
        inputs = voice.noise, tokens, voice.speaker, mel, torch.ones_like(mel[:, :1])
        while prompt.state.cached < prompt.frames:
            head.solve_chunked(prompt.state, *inputs, chunk, prompt.state.cached + chunk)
            while self.bytes_held > self.max_bytes:
                self._prompts.popitem(last=False)
            yield []
        return prompt

    def _find(self, voice: Voice) -> PromptState:
        key = b"".join(each.cpu().numpy().tobytes() for each in (voice.speaker, voice.tokens))
        if key not in self._prompts:
            head, settings = self._tts.model.acoustic_head, self._tts.generation
            steps, chunk = settings.steps, settings.stream_chunk_frames
            # The last frames look ahead into the speech that follows, so each turn solves those.
            settled = voice.noise.shape[-1] - head.semantic_prelook.lookahead * self._tts.hop_ratio
            frames = settled - settled % chunk
            state = head.new_chunked_state(steps, frames)
            self._prompts[key] = PromptState(steps, chunk, frames, voice.noise, state)
        self._prompts.move_to_end(key)
        return self._prompts[key]


def _joined(references: Sequence[Reference], sample_rate: int) -> np.ndarray:
    parts, room = [], float(MAX_SECONDS)
    for clip in (reference.clip for reference in references):
        if room > 0:
            start = Clip(clip.samples[: int(room * clip.sample_rate)], clip.sample_rate)
            parts.append(start.resampled(sample_rate).samples)
        room -= clip.seconds
    if MAX_SECONDS - room < MIN_SECONDS:
        raise InvalidInput(f"this model needs at least {MIN_SECONDS} s of reference audio")
    return np.concatenate(parts)
