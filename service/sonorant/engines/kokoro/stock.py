"""Reading the files of stock voices."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sonorant.engines.hub import fetch_file
from sonorant.engines.interface import LoadOptions
from sonorant.engines.kokoro.network.layers import STYLE_WIDTH
from sonorant.engines.kokoro.network.model import MAX_PHONEMES
from sonorant.engines.kokoro.stock_names import STOCK_FILES, describe, local_files
from sonorant.engines.kokoro.voices import TYPICAL_LENGTH, Style
from sonorant.errors import ModelError, UnknownVoice

MAX_ROWS = 512


def find_stock_style(name: str, options: LoadOptions) -> Style | None:
    if path := local_files().get(name):
        return read_stock_style(path)
    if name not in STOCK_FILES:
        return None
    elsewhere = f"SONORANT_STOCK_VOICES names no folder with {name}.bin or {name}.pt"
    try:
        path = fetch_file(options, STOCK_FILES[name])
    except ModelError as error:
        if isinstance(options.source, Path):  # Another try would not find it either.
            raise UnknownVoice(f"the model has no voice {name!r}, and {elsewhere}") from None
        raise ModelError(f"{elsewhere}, and Sonorant {error}") from error
    return read_stock_style(path)


def read_stock_style(path: Path) -> Style:
    """A file has a style for each length of chunk. Those of Kokoro 0.19 have a row or two more."""
    row = 2 * STYLE_WIDTH
    try:
        if path.suffix.lower() == ".pt":
            numbers = _read_tensor(path).flatten()
        else:
            numbers = torch.from_numpy(np.fromfile(path, "<f4", count=(MAX_ROWS + 1) * row))
    except OSError as error:
        raise ModelError(f"{path.name} cannot be read: {error.strerror}") from None
    has_size = len(numbers) % row == 0 and MAX_PHONEMES <= len(numbers) // row <= MAX_ROWS
    # Text or audio, read as floats, is huge, minute or not a number. Styles are about 0.1 to 1.
    if not (has_size and 1e-3 < numbers.abs().max() < 100):
        raise ModelError(f"{path.name} is cut short, or is not a Kokoro voice file")
    timbre, prosody = numbers.view(-1, 2, STYLE_WIDTH)[:MAX_PHONEMES].unbind(1)
    british = describe(path.stem).language == "en-gb"
    # Timbre hardly changes from row to row, and one timbre needs only one calibration.
    return Style(timbre[TYPICAL_LENGTH - 1].clone(), prosody.clone(), british)


def _read_tensor(path: Path) -> Tensor:
    """Empty if the file holds anything but rows of styles."""
    with path.open("rb") as file, suppress(Exception):  # A damaged file can raise nearly anything.
        saved = torch.load(file, map_location="cpu", weights_only=True)
        if isinstance(saved, Tensor) and saved.shape[1:].numel() == 2 * STYLE_WIDTH:
            return saved[:MAX_PHONEMES].detach().to_dense().float()
    return torch.zeros(0)
