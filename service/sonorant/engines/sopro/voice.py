"""From references to a voice, and what the acoustic model computes once from each voice.

As in the package, tensors have a batch of one, and mel frames are (1, bands, frames).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from sopro import SoproTTS
from sopro.streaming import PromptState
from torch import Tensor

from sonorant.engines.interface import Reference, VoiceData
from sonorant.engines.lm.engine import join_references
from sonorant.engines.lm.prompt_cache import PromptCache, prompt_key
from sonorant.engines.sopro.rng import Rng
from sonorant.engines.stepping import Steps

VOICE_SEED = 0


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
        """The package ends the joined references at a pause near 15 s, and needs no words."""
        samples = join_references(references, tts.sample_rate)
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


def solve_prompt(
    tts: SoproTTS, voice: Voice, prompts: PromptCache[PromptState]
) -> Steps[PromptState]:
    """The acoustic model's keys and values for a voice: 6 MB for each second of reference.

    Jobs that want one voice at the same time share the work: each step does a chunk.
    """
    head, steps = tts.model.acoustic_head, tts.generation.steps
    frames, chunk = voice.noise.shape[-1], tts.generation.stream_chunk_frames
    key = prompt_key(voice.speaker, voice.tokens)
    if (prompt := prompts.get(key)) is None:
        # The last frames look ahead into the speech that follows, so each turn solves those.
        settled = (frames - head.semantic_prelook.lookahead * tts.hop_ratio) // chunk * chunk
        state = head.new_chunked_state(steps, settled)
        prompt = PromptState(steps, chunk, settled, voice.noise, state)
    tokens, mel = voice.tokens[:, : frames // tts.hop_ratio], voice.mel[..., :frames]
    inputs = voice.noise, tokens, voice.speaker, mel, torch.ones_like(mel[:, :1])
    while prompt.state.cached < prompt.frames:
        head.solve_chunked(prompt.state, *inputs, chunk, prompt.state.cached + chunk)
        prompts[key] = prompt
        yield []
    return prompt


def prompt_bytes(prompt: PromptState) -> int:
    return sum(2 * pair[0].nbytes for row in prompt.state.kv for pair in row if pair is not None)
