"""Telling which model a checkpoint folder holds."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sonorant.errors import ModelError

if TYPE_CHECKING:
    from sonorant.engines.catalogue import Model

_RELATIVES = {
    "codec.pth": "OpenAudio S1 or Fish Audio S2",
    "firefly-gan-vq-fsq-4x1024-*.pth": "Fish Speech 1.2 or older",
    "cosyvoice3.yaml": "CosyVoice3",
    "speech_tokenizer_v1.onnx": "CosyVoice 1",
}
"""By a file of their folders, which would otherwise pass for a damaged copy of a known model."""


def model_in(folder: Path, models: Sequence["Model"]) -> "Model":
    for file, relative in _RELATIVES.items():
        if any(folder.glob(file)):
            raise ModelError(f"{folder} is {relative}, which Sonorant does not run")
    marked = [model for model in models if (folder / model.marker).is_file()]
    if not marked and any(folder.glob("kokoro*.pth")):
        kokoro = next(model for model in models if model.name == "kokoro")
        raise ModelError(
            f"{folder} has Kokoro's PyTorch checkpoint, and Sonorant reads its ONNX export: "
            f"use --model kokoro, or a copy of {kokoro.source}"
        )
    if not marked:
        markers = ", ".join(f"{model.marker} ({model.name})" for model in models)
        raise ModelError(f"{folder} is not a checkpoint folder: it has none of {markers}")
    if not marked[0].config:
        return marked[0]
    config = _read_config(folder / "config.json")
    matching = [model for model in marked if model.config.items() <= config.items()]
    if not matching:
        names = " or ".join(model.name for model in marked)
        raise ModelError(f"{folder} is not a checkpoint folder: its config.json is not of {names}")
    return max(matching, key=lambda model: len(model.config))


def _read_config(path: Path) -> dict[str, object]:
    try:
        config = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not JSON"
        raise ModelError(f"{path} cannot be read: {cause}") from None
    return config if isinstance(config, dict) else {}
