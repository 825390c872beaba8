"""Stock voices: the model's own voice files, and any others in `SONORANT_STOCK_VOICES`."""

import os
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sonorant.engines.hub import fetch_file
from sonorant.engines.interface import LoadOptions, NamedVoice
from sonorant.engines.kokoro.network.layers import STYLE_WIDTH
from sonorant.engines.kokoro.network.model import MAX_PHONEMES
from sonorant.engines.kokoro.voices import TYPICAL_LENGTH, Style
from sonorant.errors import ModelError, UnknownVoice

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
_LANGUAGES = {
    "a": ("en", "American"), "b": ("en-gb", "British"), "e": ("es", "Spanish"),
    "f": ("fr", "French"), "h": ("hi", "Hindi"), "i": ("it", "Italian"), "j": ("ja", "Japanese"),
    "p": ("pt", "Portuguese"), "z": ("zh", "Mandarin"),
}  # fmt: skip
_PREFIX = re.compile(f"([{''.join(_LANGUAGES)}])([fm])_")
"""Kokoro's voice names start with a letter for the language and one for the sex."""


def stock_voices() -> list[NamedVoice]:
    """The model's own, whether or not they have been downloaded, and those in the folder."""
    return [_describe(name) for name in sorted({*STOCK_NAMES, *_local_files()})]


def find_stock_style(name: str, options: LoadOptions) -> Style | None:
    if path := _local_files().get(name):
        return read_stock_style(path)
    if name not in STOCK_NAMES:
        return None
    try:
        path = fetch_file(options, f"voices/{name}.bin")
    except ModelError as error:
        raise UnknownVoice(
            f"the stock voice {name!r} is not available: the model's repository did not supply it, "
            f"and SONORANT_STOCK_VOICES names no folder with {name}.bin or {name}.pt"
        ) from error
    return read_stock_style(path)


def read_stock_style(path: Path) -> Style:
    """A file has a style for each length of chunk. Those of Kokoro 0.19 have a row or two more."""
    size = MAX_PHONEMES * 2 * STYLE_WIDTH
    try:
        if path.suffix.lower() == ".pt":
            numbers = _read_tensor(path).flatten()[:size]
        else:
            numbers = torch.from_numpy(np.fromfile(path, "<f4", count=size))
    except OSError as error:
        raise ModelError(f"{path.name} cannot be read: {error.strerror}") from None
    if len(numbers) != size:
        raise ModelError(f"{path.name} is cut short, or is not a Kokoro voice file")
    timbre, prosody = numbers.view(MAX_PHONEMES, 2, STYLE_WIDTH).unbind(1)
    british = _describe(path.stem).language == "en-gb"
    # Timbre hardly changes from row to row, and one timbre needs only one calibration.
    return Style(timbre[TYPICAL_LENGTH - 1].clone(), prosody.clone(), british)


def _read_tensor(path: Path) -> Tensor:
    """Empty if the file holds anything but rows of styles."""
    with path.open("rb") as file, suppress(Exception):  # A damaged file can raise nearly anything.
        saved = torch.load(file, map_location="cpu", weights_only=True)
        if isinstance(saved, Tensor) and saved.shape[1:].numel() == 2 * STYLE_WIDTH:
            return saved[:MAX_PHONEMES].detach().to_dense().float()
    return torch.zeros(0)


def _local_files() -> dict[str, Path]:
    """By name. Paths come from the folder's listing, so no request can name another file."""
    folder = os.environ.get("SONORANT_STOCK_VOICES")
    paths = sorted(Path(folder).expanduser().glob("[!.]*"), reverse=True) if folder else []
    return {
        path.stem: path
        for path in paths
        if path.suffix.lower() in (".bin", ".pt") and path.stem.isprintable()
    }


def _describe(name: str) -> NamedVoice:
    if (prefix := _PREFIX.match(name)) is None:
        return NamedVoice(name, "A voice file")
    language, adjective = _LANGUAGES[prefix[1]]
    return NamedVoice(name, f"{adjective} {'woman' if prefix[2] == 'f' else 'man'}", language)
