"""Higgs's prompts: the chat template, speaker tags, and references as parts of a conversation.

A prompt is an integer tensor of [positions, 1 + CODEBOOKS]: a token, or AUDIO and a row of codes.
Codes are in the delay pattern: code k of frame f is in row f + 1 + k, between BEGINs and ENDs.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from sonorant.engines.higgs.codec import CODEBOOKS, CODES
from sonorant.engines.interface import Reference, VoiceData
from sonorant.engines.lm.speak_loop import History
from sonorant.engines.lm.tokenizer import Tokenizer
from sonorant.errors import TooLarge
from sonorant.text.characters import has_speech
from sonorant.text.segment import Direction, Segment, Word

AUDIO = -1
BEGIN, END = CODES, CODES + 1
CHOICES = CODES + 2

SYSTEM_TEXT = "Generate audio following instruction."
DEFAULT_SCENE = "Audio is recorded from a quiet room."
CONTROLS = (
    *("begin_of_text", "start_header_id", "end_header_id", "eot_id"),
    *("scene_desc_start", "scene_desc_end", "audio_out_bos", "audio_eos"),
)

MAX_SCENE_ROWS = 1024
MAX_ANCHOR_ROWS = 2048
MAX_RECENT_ROWS = 1024

_TAG = re.compile(r"\[SPEAKER([0-9]{1,2})\]:?")
_STRIPPED_TAG = re.compile(r"\W*SPEAKER([0-9]{1,2})\W*")
_FINAL_PUNCTUATION = re.compile(r"""[.!?,;:"'>]\Z""")

# The model was trained on Western punctuation, in Chinese too.
_WESTERN = str.maketrans("。：；？！（）【】《》、—·“”「」『』‘’", '.:;?!()[]<>,-.""""""\'\'')
_WESTERN_RUNS = str.maketrans({"，": ", ", "…": "..."})


class HiggsTemplate:
    """The publisher's chat template, built from ids so that text never becomes a control token."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._controls = {name: _token_rows([tokenizer.control(name)]) for name in CONTROLS}

    def system(self, scene: str, samples: Tensor) -> Tensor:
        """The system turn. `samples` are the references with no transcript, each from `sample`."""
        control = self._controls
        return torch.cat(
            [
                control["begin_of_text"],
                self._header("system", f"{SYSTEM_TEXT}\n\n"),
                control["scene_desc_start"],
                self._text(f"\n{scene}\n" + "\n" * bool(len(samples))),
                samples,
                control["scene_desc_end"],
                control["eot_id"],
            ]
        )

    def sample(self, speaker: int, frames: Tensor) -> Tensor:
        label = [self._text(f"SPEAKER{speaker}: "), self._controls["audio_out_bos"]]
        return torch.cat([*label, self._audio(frames), self._text("\n")])

    def request(self, text: str) -> Tensor:
        """A user's turn, and the assistant's up to its first row of audio."""
        user = [self._header("user", text), self._controls["eot_id"]]
        return torch.cat([*user, self._header("assistant", ""), self._controls["audio_out_bos"]])

    def exchange(self, request: Tensor, frames: Tensor) -> Tensor:
        """A `request`, completed by the assistant's speech."""
        return torch.cat([request, self._audio(frames), self._controls["eot_id"]])

    def _audio(self, frames: Tensor) -> Tensor:
        return torch.cat([audio_rows(apply_delay(frames)), self._controls["audio_eos"]])

    def _header(self, role: str, text: str) -> Tensor:
        start, end = self._controls["start_header_id"], self._controls["end_header_id"]
        return torch.cat([start, self._text(role), end, self._text(f"\n\n{text}")])

    def _text(self, text: str) -> Tensor:
        return _token_rows(self._tokenizer.encode(text))


@dataclass(frozen=True)
class SpeakerLine:
    """The text of one turn, and who says it."""

    speaker: int | None
    """None until the text has named one."""
    text: str

    @property
    def tagged(self) -> str:
        return self.text if self.speaker is None else f"[SPEAKER{self.speaker}] {self.text}"


class Dialogue:
    """Splits text into lines by speaker. A tag such as `[SPEAKER1]` holds until the next one."""

    def __init__(self, speaker: int | None) -> None:
        self._speaker = speaker

    def lines(self, segments: Iterable[Segment]) -> Iterator[SpeakerLine]:
        text = " ".join("".join(map(_as_tagged, segment.script)) for segment in segments)
        for index, piece in enumerate(_TAG.split(text)):
            if index % 2:
                self._speaker = int(piece)
            elif has_speech(piece):
                yield SpeakerLine(self._speaker, _tidied(piece))


@dataclass(frozen=True, eq=False)
class ReferenceRows:
    """A prepared voice: its references, as prompt rows."""

    samples: Tensor
    """References whose words are not known, which go in the scene."""
    turns: Tensor
    """The others, as earlier turns of the conversation."""
    speakers: tuple[int, ...]

    @classmethod
    def build(
        cls, template: HiggsTemplate, references: Sequence[Reference], codes: Sequence[Tensor]
    ) -> Self:
        """Reference n is speaker n, unless its transcript has tags."""
        scripts = [list(Dialogue(n).lines(each.transcript)) for n, each in enumerate(references)]
        speakers: list[int] = []
        for number, lines in enumerate(scripts):
            speakers += [line.speaker or 0 for line in lines] or [number]
        samples, turns = [_token_rows([])], [_token_rows([])]
        for number, (lines, frames) in enumerate(zip(scripts, codes, strict=True)):
            if lines:
                text = "\n".join(line.tagged if any(speakers) else line.text for line in lines)
                turns.append(template.exchange(template.request(text), frames))
            else:
                samples.append(template.sample(number, frames))
        return cls(torch.cat(samples), torch.cat(turns), tuple(speakers))

    @classmethod
    def from_data(cls, data: VoiceData) -> Self:
        samples, turns = (torch.tensor(data[name]).long() for name in ("samples", "turns"))
        return cls(samples, turns, tuple(map(int, data["speakers"])))

    def to_data(self) -> VoiceData:
        parts = {"samples": self.samples, "turns": self.turns, "speakers": self.speakers}
        return {name: torch.as_tensor(part).float().numpy() for name, part in parts.items()}

    @property
    def first_speaker(self) -> int | None:
        """Who says text that has no tag. With only speaker 0, prompts have no tags."""
        return self.speakers[0] if any(self.speakers) else None

    def prefix(self, template: HiggsTemplate, instructions: str) -> Tensor:
        """The rows that every prompt of a job begins with: the scene, then the references."""
        system = template.system(instructions.strip() or DEFAULT_SCENE, self.samples)
        if (length := len(system) - len(self.samples)) > MAX_SCENE_ROWS:
            raise TooLarge(
                f"the instructions take {length} positions, and this model allows {MAX_SCENE_ROWS}"
            )
        return torch.cat([system, self.turns])


def new_history(prefix: Tensor) -> History:
    return History(prefix, max_anchor_rows=MAX_ANCHOR_ROWS, max_recent_rows=MAX_RECENT_ROWS)


def apply_delay(frames: Tensor) -> Tensor:
    """From [frames, CODEBOOKS] to rows, of which the first is all BEGIN and the last all END."""
    rows = torch.full((len(frames) + CODEBOOKS + 1, CODEBOOKS), END)
    for codebook in range(CODEBOOKS):
        rows[: codebook + 1, codebook] = BEGIN
        rows[codebook + 1 : codebook + 1 + len(frames), codebook] = frames[:, codebook]
    return rows


def revert_delay(rows: Sequence[Sequence[int]], start: int, stop: int) -> Tensor:
    """Frames `start` to `stop`. As in the publisher's code, a stray BEGIN becomes the last code."""
    frames = [
        [rows[frame + 1 + codebook][codebook] for codebook in range(CODEBOOKS)]
        for frame in range(start, stop)
    ]
    return torch.tensor(frames, dtype=torch.long).view(-1, CODEBOOKS).clamp(max=CODES - 1)


def audio_rows(codes: Tensor) -> Tensor:
    return pad(codes, (1, 0), value=AUDIO)


def _token_rows(tokens: list[int]) -> Tensor:
    return pad(torch.tensor(tokens, dtype=torch.long)[:, None], (0, CODEBOOKS))


def _as_tagged(part: Word | Direction) -> str:
    """A speaker's tag may come as a direction, or without its brackets as a word."""
    if isinstance(part, Direction):
        kind, _, number = part.name.partition(" ")
        return f"[SPEAKER{number}] " if kind == "speaker" else ""
    tag = _STRIPPED_TAG.fullmatch(part.written)
    return f"[SPEAKER{tag[1]}] " if tag else part.spoken


def _tidied(text: str) -> str:
    text = " ".join(text.translate(_WESTERN).translate(_WESTERN_RUNS).split())
    return text if _FINAL_PUNCTUATION.search(text) else f"{text}."
