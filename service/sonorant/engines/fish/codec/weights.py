"""The published file, read strictly: each tensor is taken once, in its shape, and none is left."""

from pathlib import Path
from typing import NoReturn

import torch
from torch import Tensor

from sonorant.errors import ModelError

_TRAINING_PREFIX = "generator."


class Weights:
    def __init__(self, path: Path, device: torch.device) -> None:
        self._path = path
        self._device = device
        self._tensors = self._unwrapped(self._read())

    def length(self, name: str) -> int:
        """Of a vector. No config comes with the file, so the widths are read from its biases."""
        return self._find(name).numel()

    def take(self, name: str, *shape: int) -> Tensor:
        tensor = self._find(name)
        if tensor.shape != shape:
            self._refuse(f"its {name} has the shape {tuple(tensor.shape)}, not {shape}")
        del self._tensors[name]
        return tensor.to(self._device, torch.float32)

    def take_normed(self, layer: str, *shape: int) -> Tensor:
        """A weight that is stored as a direction, and a gain for each index of its first axis."""
        gain = self.take(f"{layer}.parametrizations.weight.original0", shape[0], 1, 1)
        direction = self.take(f"{layer}.parametrizations.weight.original1", *shape)
        return direction * (gain / direction.square().sum((1, 2), keepdim=True).sqrt())

    def check_all_taken(self) -> None:
        if self._tensors:
            self._refuse(f"it has {len(self._tensors)} other tensor(s), as {min(self._tensors)}")

    def _read(self) -> object:
        try:
            self._path.open("rb").close()
        except OSError as error:
            raise ModelError(f"{self._path} cannot be read: {error.strerror}") from None
        try:
            return torch.load(self._path, map_location="cpu", weights_only=True)
        except Exception as error:  # A damaged archive or pickle can raise nearly anything.
            raise ModelError(
                f"{self._path} is cut short, damaged or not a file of tensors: download it again"
            ) from error

    def _unwrapped(self, saved: object) -> dict[str, Tensor]:
        if isinstance(saved, dict):
            saved = saved.get("state_dict", saved)
        if not isinstance(saved, dict) or not all(map(torch.is_tensor, saved.values())):
            self._refuse("it is not a table of tensors")
        tensors = {str(name): tensor for name, tensor in saved.items()}
        # A training checkpoint keeps the codec beside its discriminators.
        generator = {
            name.removeprefix(_TRAINING_PREFIX): tensor
            for name, tensor in tensors.items()
            if name.startswith(_TRAINING_PREFIX)
        }
        return generator or tensors

    def _find(self, name: str) -> Tensor:
        if name not in self._tensors:
            self._refuse(f"it has no {name}")
        return self._tensors[name]

    def _refuse(self, cause: str) -> NoReturn:
        raise ModelError(f"{self._path} is not the Firefly codec of Fish 1.4 and 1.5: {cause}")
