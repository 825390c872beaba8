"""What is kept of a voice's references, and how each part of the model is prompted with it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sonorant.engines.cosyvoice.flow.encoder import FRAMES_PER_TOKEN, LOOK_AHEAD, MELS
from sonorant.engines.cosyvoice.flow.solver import SPEAKER_WIDTH
from sonorant.engines.cosyvoice.flow.stream import CHUNK_TOKENS
from sonorant.engines.cosyvoice.layout import Lead
from sonorant.engines.interface import VoiceData

FEWEST_FLOW_CHUNKS, MOST_FLOW_CHUNKS = 3, 10


@dataclass(frozen=True, eq=False)
class Voice:
    tokens: list[int]
    mel: Tensor
    speaker: Tensor
    transcript: list[int]
    languages: list[str]
    """Those of the transcript, without regions. There are none if no words are known."""

    @classmethod
    def blank(cls) -> Self:
        return cls([], torch.zeros(0, MELS), torch.zeros(SPEAKER_WIDTH), [], [])

    @classmethod
    def from_data(cls, data: VoiceData) -> Self:
        tokens, transcript, languages = (
            data[name].astype(int).tolist() for name in ("tokens", "transcript", "languages")
        )
        mel, speaker = torch.tensor(data["mel"]), torch.tensor(data["speaker"])
        return cls(tokens, mel, speaker, transcript, bytes(languages).decode().split())

    def to_data(self) -> VoiceData:
        return {
            "tokens": np.array(self.tokens, np.float32),
            "mel": self.mel.numpy(),
            "speaker": self.speaker.numpy(),
            "transcript": np.array(self.transcript, np.float32),
            "languages": np.array([*" ".join(self.languages).encode()], np.float32),
        }

    def lead(self, language: str) -> Lead:
        """In another language only the flow hears the reference, or its accent would carry over."""
        if without_region(language) in self.languages:
            return Lead(self.transcript, self.tokens)
        return Lead()

    def flow_prompt(self) -> tuple[list[int], Tensor, Tensor]:
        """The end of the reference: whole chunks, and the look-ahead that completes the last.

        All of it can then be worked through ahead of time, and the first new chunk is nearly all
        new speech. A short reference has nothing to spare, and stays whole.
        """
        chunks = min((len(self.tokens) - LOOK_AHEAD) // CHUNK_TOKENS, MOST_FLOW_CHUNKS)
        spare = len(self.tokens) - LOOK_AHEAD - chunks * CHUNK_TOKENS
        start = spare if chunks >= FEWEST_FLOW_CHUNKS else 0
        return self.tokens[start:], self.mel[start * FRAMES_PER_TOKEN :], self.speaker


def without_region(language: str) -> str:
    return language.partition("-")[0]
