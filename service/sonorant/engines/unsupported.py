"""Relatives of the catalogue's models that Sonorant does not run, and what to tell their users.

Their folders look much like those of the models that do run. Loading one would fail on a tensor's
name or shape, which reads like a damaged download.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from sonorant.errors import ModelError


@dataclass(frozen=True)
class UnsupportedModel:
    title: str
    name_pattern: str
    """Found in its names and in those of its hub repositories."""
    marker: str
    """A glob for a file that its folder has, and that no supported model's has."""
    instead: str
    """The nearest model in the catalogue."""


UNSUPPORTED = (
    UnsupportedModel(
        "OpenAudio S1 or Fish Audio S2",
        r"openaudio|(?:^|[/-])s[12](?:-|$)",
        "codec.pth",
        "fish-speech-1.5",
    ),
    UnsupportedModel(
        "Fish Speech 1.2 or older",
        r"fish-speech-1(?:\.[012]|$)",
        "firefly-gan-vq-fsq-4x1024-*.pth",
        "fish-speech-1.5",
    ),
    UnsupportedModel("CosyVoice3", r"cosyvoice-?3(?!00)", "cosyvoice3.yaml", "cosyvoice2"),
    UnsupportedModel("CosyVoice 1", r"cosyvoice-300m", "speech_tokenizer_v1.onnx", "cosyvoice2"),
)


def refuse_unsupported_name(name: str) -> None:
    for model in UNSUPPORTED:
        if re.search(model.name_pattern, name, re.IGNORECASE):
            raise _refusal(repr(name), model)


def refuse_unsupported_folder(folder: Path) -> None:
    for model in UNSUPPORTED:
        if any(folder.glob(model.marker)):
            raise _refusal(str(folder), model)


def _refusal(subject: str, model: UnsupportedModel) -> ModelError:
    return ModelError(
        f"{subject} is {model.title}, which Sonorant does not run: "
        f"the nearest model that it does run is {model.instead}"
    )
