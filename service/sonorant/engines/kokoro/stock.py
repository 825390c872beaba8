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
from sonorant.engines.kokoro.stock_names import STOCK_NAMES, describe, local_files
from sonorant.engines.kokoro.voices import TYPICAL_LENGTH, Style
from sonorant.errors import ModelError, UnknownVoice


def find_stock_style(name: str, options: LoadOptions) -> Style | None:
    if path := local_files().get(name):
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
