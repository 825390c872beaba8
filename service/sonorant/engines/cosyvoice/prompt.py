"""CosyVoice2's prompts: the text tokenizer, and the order of text and speech tokens.

Every input is a row of one embedding table: the speech codes, two markers, then the text tokens.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tokenizers.models import BPE
from tokenizers.pre_tokenizers import ByteLevel
from torch import Tensor
from transformers import Qwen2Tokenizer

from sonorant.engines.cosyvoice.flow.encoder import CODES
from sonorant.engines.lm.tokenizer import HfTokenizer
from sonorant.engines.weights import reading
from sonorant.text.characters import has_speech
from sonorant.text.segment import Segment, Word

START, TASK, FIRST_TEXT = CODES, CODES + 1, CODES + 2
GROUP_TEXT, GROUP_SPEECH = 5, 15
"""Bistream alternates this many text tokens with this many speech tokens."""
DIRECTIONS = (
    "breath", "emphasis start", "emphasis end", "noise", "laughter", "cough", "clucking", "accent",
    "quick breath", "laughter start", "laughter end", "hissing", "sigh", "vocalized noise",
    "lipsmack", "mn",
)  # fmt: skip
"""The stage directions that have a token, in the order of their ids after `<|endofprompt|>`."""


@dataclass(frozen=True)
class PromptChunk:
    """Rows to prefill, after which the model decodes speech."""

    rows: list[int]
    length: int | None
    """How many codes it decodes before the next chunk. With None it goes on until it ends."""


@dataclass(frozen=True)
class PromptPrefix:
    """What comes before the text: a transcript and its speech, an instruction, or nothing."""

    text: Sequence[int] = ()
    speech: Sequence[int] = ()

    @property
    def can_interleave(self) -> bool:
        """Whether it has enough speech to fill bistream's groups, as it always did in training."""
        return len(self.speech) * GROUP_TEXT >= len(self.text) * GROUP_SPEECH

    def unistream(self, text: Sequence[int]) -> list[PromptChunk]:
        """All of the text, then all of the speech."""
        return [PromptChunk([START, *_text_rows([*self.text, *text]), TASK, *self.speech], None)]

    def bistream(self, text: Sequence[int]) -> list[PromptChunk]:
        """Groups of text and speech in turn, then what is left of each."""
        unread, speech = _text_rows([*self.text, *text]), list(self.speech)
        chunks, rows = [], [START]
        while len(unread) >= GROUP_TEXT:
            rows += unread[:GROUP_TEXT] + speech[:GROUP_SPEECH]
            if len(speech) < GROUP_SPEECH:
                chunks.append(PromptChunk(rows, GROUP_SPEECH - len(speech)))
                rows = []
            del unread[:GROUP_TEXT], speech[:GROUP_SPEECH]
        return [*chunks, PromptChunk([*rows, *unread, TASK, *speech], None)]

    def shared_rows(self, bistream: bool) -> list[int]:
        """The first rows, which are the same for any text, and so go in the prefix cache."""
        rows = (self.bistream if bistream else self.unistream)([])[0].rows
        return rows[: rows.index(TASK)]


class CosyVoiceTokenizer(HfTokenizer):
    """Qwen2's byte-level BPE, built from the checkpoint's files without their added tokens."""

    def __init__(self, vocabulary_path: Path, merges_path: Path, settings_path: Path) -> None:
        kind = "a tokenizer's file"
        with reading(vocabulary_path, kind):
            vocabulary = json.loads(vocabulary_path.read_bytes())
            last = max(vocabulary.values())
            if not all(byte in vocabulary for byte in ByteLevel.alphabet()):
                raise ValueError("some bytes have no token")
        with reading(merges_path, kind):
            # transformers takes pairs, despite its types.
            merges: Any = BPE.read_file(str(vocabulary_path), str(merges_path))[1]
            if not merges:
                raise ValueError("it is empty")
            no_controls: dict[str, Any] = dict.fromkeys(["unk_token", "eos_token", "pad_token"])
            qwen = Qwen2Tokenizer(vocabulary, merges, **no_controls)
        super().__init__(vocabulary_path, qwen.backend_tokenizer)
        with reading(settings_path, kind):
            added = json.loads(settings_path.read_bytes())["added_tokens_decoder"]
            numbers = {token["content"]: int(number) for number, token in added.items()}
        # The publisher's code adds this token as it loads, after all that the files hold.
        self.end_of_prompt: int = numbers.get("<|endofprompt|>", max([last, *numbers.values()]) + 1)
        self.directions = {name: n for n, name in enumerate(DIRECTIONS, self.end_of_prompt + 1)}
        self.size = max(self.size, self.end_of_prompt + 1 + len(DIRECTIONS))

    def encode_segment(self, segment: Segment) -> list[int]:
        """Its words, with a token for each stage direction that the model knows."""
        tokens: list[int] = []
        text = ""
        for part in segment.script:
            if isinstance(part, Word):
                text += part.spoken
            elif part.name in self.directions:
                tokens += [*self.encode(text), self.directions[part.name]]
                text = ""
        # Given only punctuation, the model babbles.
        return tokens + self.encode(text.strip()) if tokens or has_speech(text) else []


def as_prompt(rows: Sequence[int]) -> Tensor:
    """The [positions, 1] tensor that prefill takes."""
    return torch.tensor(rows)[:, None]


def _text_rows(tokens: Sequence[int]) -> list[int]:
    return [FIRST_TEXT + token for token in tokens]
