"""flow.pt and hift.pt, read strictly in any of their published layouts."""

from pathlib import Path
from typing import NoReturn

import torch
from torch import Tensor

from sonorant.engines.cosyvoice.checkpoint import TRAINING_NOTES
from sonorant.engines.fish.codec import weights
from sonorant.errors import ModelError


class Weights(weights.Weights):
    def __init__(self, path: Path, device: torch.device, part: str) -> None:
        self._part = part
        super().__init__(path, device)

    def rows(self, name: str) -> int:
        """The length of a tensor's first axis. The config is a program, so sizes come from here."""
        return max((*self._find(name).shape[:1], 1))

    def numbered(self, prefix: str) -> list[str]:
        """The names of a list of layers. There is at least one."""
        count = 1
        while any(name.startswith(f"{prefix}.{count}.") for name in self._tensors):
            count += 1
        return [f"{prefix}.{index}" for index in range(count)]

    def take_layer(self, name: str, *shape: int) -> tuple[Tensor, Tensor]:
        return self.take(f"{name}.weight", *shape), self.take(f"{name}.bias", shape[0])

    def _unwrapped(self, saved: object) -> dict[str, Tensor]:
        if isinstance(saved, dict):
            saved = {_renamed(str(n)): v for n, v in saved.items() if n not in TRAINING_NOTES}
        return {name: tensor.detach() for name, tensor in super()._unwrapped(saved).items()}

    def _refuse(self, cause: str) -> NoReturn:
        raise ModelError(f"{self._path} is not CosyVoice2's {self._part}: {cause}")


def _renamed(name: str) -> str:
    """Files of December 2024 have torch's older names for a weight's gain and direction."""
    gain, direction = (f".parametrizations.weight.original{index}" for index in range(2))
    return name.replace(".weight_g", gain).replace(".weight_v", direction)
