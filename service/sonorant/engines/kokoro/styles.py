"""Styles: the 256 numbers that tell Kokoro who speaks. Ours are built in; stock ones are files."""

import json
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from sonorant.engines.hub import fetch_file
from sonorant.engines.interface import LoadOptions, VoiceData
from sonorant.engines.kokoro.network.layers import STYLE_WIDTH
from sonorant.engines.kokoro.passes import MOST_PHONEMES
from sonorant.errors import ModelError, UnknownVoice

DATA = Path(__file__).with_name("data")
TYPICAL_LENGTH = 100
"""In phonemes."""

_STOCK_BY_PREFIX = {
    "af": "alloy aoede bella heart jessica kore nicole nova river sarah sky",
    "am": "adam echo eric fenrir liam michael onyx puck santa",
    "bf": "alice emma isabella lily", "bm": "daniel fable george lewis",
    "ef": "dora", "em": "alex santa", "ff": "siwis", "hf": "alpha beta", "hm": "omega psi",
    "if": "sara", "im": "nicola", "jf": "alpha gongitsune nezumi tebukuro", "jm": "kumo",
    "pf": "dora", "pm": "alex santa",
    "zf": "xiaobei xiaoni xiaoxiao xiaoyi", "zm": "yunjian yunxi yunxia yunyang",
}  # fmt: skip
STOCK_NAMES = tuple(
    f"{prefix}_{name}" for prefix, names in _STOCK_BY_PREFIX.items() for name in names.split()
)


@dataclass(frozen=True)
class Style:
    timbre: Tensor
    prosody: Tensor
    """One row, or as in the stock files a row for each number of phonemes."""
    british: bool = False
    """Whether it reads English as `en-gb`."""

    def prosody_for(self, phonemes: int, *, mandarin: bool = False) -> Tensor:
        if self.prosody.ndim == 2:
            return self.prosody[phonemes - 1]
        offsets = _prosody_offsets()
        return self.prosody + offsets["by_length"][phonemes - 1] + mandarin * offsets["mandarin"]

    def to_data(self) -> VoiceData:
        accent = {"british": np.ones(1, np.float32)} if self.british else {}
        return {"timbre": self.timbre.numpy(), "prosody": self.prosody.numpy(), **accent}

    @classmethod
    def from_data(cls, data: VoiceData) -> "Style":
        """This may come from a file that a user has edited."""
        timbre, prosody = (torch.tensor(data.get(name, ())) for name in ("timbre", "prosody"))
        one_row = (STYLE_WIDTH,)
        if timbre.shape != one_row or prosody.shape not in (one_row, (MOST_PHONEMES, STYLE_WIDTH)):
            raise ModelError(f"a Kokoro style is a timbre and a prosody of {STYLE_WIDTH} numbers")
        if not (timbre.isfinite().all() and prosody.isfinite().all()):
            raise ModelError("the voice's style has numbers that are not finite")
        return cls(timbre.float(), prosody.float(), "british" in data)


@cache
def _prosody_offsets() -> dict[str, Tensor]:
    """How prosody differs, on average, in shorter or longer passes, and in Mandarin."""
    return load_file(DATA / "prosody_offsets.safetensors")


def built_in_styles() -> dict[str, tuple[str, Style]]:
    """By name, with a description; the default first. `tools/choose_voices.py` makes them."""
    entries = json.loads((DATA / "voices.json").read_bytes())
    return {name: (entry["description"], Style.from_data(entry)) for name, entry in entries.items()}


def find_stock_style(name: str, options: LoadOptions) -> Style | None:
    if name not in STOCK_NAMES:
        return None
    folder = os.environ.get("SONORANT_STOCK_VOICES")
    if folder and (path := Path(folder, f"{name}.bin").expanduser()).is_file():
        return read_stock_style(path)
    try:
        path = fetch_file(options, f"voices/{name}.bin")
    except ModelError as error:
        raise UnknownVoice(
            f"the stock voice {name!r} is not available: the model's repository did not supply it, "
            f"and SONORANT_STOCK_VOICES names no folder with {name}.bin"
        ) from error
    return read_stock_style(path)


def read_stock_style(path: Path) -> Style:
    numbers = np.fromfile(path, "<f4", count=MOST_PHONEMES * 2 * STYLE_WIDTH)
    if len(numbers) != MOST_PHONEMES * 2 * STYLE_WIDTH:
        raise ModelError(f"{path.name} is cut short, or is not a Kokoro voice file")
    timbre, prosody = torch.from_numpy(numbers).view(MOST_PHONEMES, 2, STYLE_WIDTH).unbind(1)
    # Timbre hardly changes from row to row, and one timbre needs only one calibration.
    return Style(timbre[TYPICAL_LENGTH - 1].clone(), prosody.clone(), path.name.startswith("b"))
