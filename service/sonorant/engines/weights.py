"""Reading a checkpoint's files strictly. No code in them runs, and a fault is one clear error."""

from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn, TypeVar

import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor

from sonorant.errors import ModelError

ConfigT = TypeVar("ConfigT", bound=BaseModel)
Tensors = Mapping[str, Tensor]
TensorShapes = dict[str, tuple[int, ...]]

_TRAINING_NOTES = ("epoch", "step")
_TRAINING_PREFIX = "generator."
_GAIN = ".parametrizations.weight.original0"
_DIRECTION = ".parametrizations.weight.original1"


def parse_config(path: Path, kind: type[ConfigT], model: str) -> ConfigT:
    try:
        return kind.model_validate_json(path.read_bytes())
    except OSError as error:
        raise _unreadable(path, error) from None
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join([*map(str, first["loc"][:1]), first["msg"]])
        raise ModelError(f"{path} is not of {model}: {cause}") from None


def map_tensors(path: Path, expected: TensorShapes, complaint: str, prefix: str = "") -> Tensors:
    """Exactly the expected tensors, mapped from the file. `prefix` is taken off their names."""
    tensors = {name.removeprefix(prefix): each for name, each in _table(path, mmap=True).items()}
    if any(name in expected and not each.is_floating_point() for name, each in tensors.items()):
        cause = "it is already quantised (use the original, with --quantize)"
        raise ModelError(f"{path} {complaint}: {cause}")
    found = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    check_shapes(path, found, expected, complaint)
    return tensors


def check_shapes(path: Path, found: TensorShapes, expected: TensorShapes, complaint: str) -> None:
    faults = []
    for name in expected | found:
        if name not in found:
            faults.append(f"it has no {name}")
        elif name not in expected:
            faults.append(f"it has an unexpected {name}")
        elif found[name] != expected[name]:
            faults.append(f"its {name} has the shape {found[name]}, not {expected[name]}")
    if faults:
        more = f", among {len(faults)} differences" if len(faults) > 1 else ""
        raise ModelError(f"{path} {complaint}: {faults[0]}{more}")


def modern_name(name: str) -> str:
    """Some files have torch's older names for a weight's gain and direction."""
    return name.replace(".weight_g", _GAIN).replace(".weight_v", _DIRECTION)


class Weights:
    """A file with no config: each tensor is taken once, in its shape, and none may be left."""

    def __init__(self, path: Path, device: torch.device, part: str) -> None:
        self._path = path
        self._device = device
        self._part = part
        tensors = {modern_name(name): each for name, each in _table(path, mmap=False).items()}
        # A training checkpoint keeps the network beside its discriminators.
        generator = {
            name.removeprefix(_TRAINING_PREFIX): tensor
            for name, tensor in tensors.items()
            if name.startswith(_TRAINING_PREFIX)
        }
        self._tensors = generator or tensors

    def rows(self, name: str) -> int:
        """The length of a tensor's first axis, from which a network learns its widths."""
        return max((*self._find(name).shape[:1], 1))

    def numbered(self, prefix: str) -> list[str]:
        """The names of a list of layers. There is at least one."""
        count = 1
        while any(name.startswith(f"{prefix}.{count}.") for name in self._tensors):
            count += 1
        return [f"{prefix}.{index}" for index in range(count)]

    def take(self, name: str, *shape: int) -> Tensor:
        tensor = self._find(name)
        if tensor.shape != shape:
            self._refuse(f"its {name} has the shape {tuple(tensor.shape)}, not {shape}")
        del self._tensors[name]
        return tensor.to(self._device, torch.float32)

    def take_layer(self, name: str, *shape: int) -> tuple[Tensor, Tensor]:
        return self.take(f"{name}.weight", *shape), self.take(f"{name}.bias", shape[0])

    def take_normed(self, layer: str, *shape: int) -> Tensor:
        """A weight that is stored as a direction, and a gain for each index of its first axis."""
        gain = self.take(layer + _GAIN, shape[0], 1, 1)
        direction = self.take(layer + _DIRECTION, *shape)
        return direction * (gain / direction.square().sum((1, 2), keepdim=True).sqrt())

    def check_all_taken(self) -> None:
        if self._tensors:
            self._refuse(f"it has {len(self._tensors)} other tensor(s), as {min(self._tensors)}")

    def _find(self, name: str) -> Tensor:
        if name not in self._tensors:
            self._refuse(f"it has no {name}")
        return self._tensors[name]

    def _refuse(self, cause: str) -> NoReturn:
        raise ModelError(f"{self._path} is not {self._part}: {cause}")


def _table(path: Path, *, mmap: bool) -> Tensors:
    """A file's tensors, without what a training run wraps them in or saves beside them."""
    try:
        path.open("rb").close()
    except OSError as error:
        raise _unreadable(path, error) from None
    try:
        saved = torch.load(path, map_location="cpu", mmap=mmap, weights_only=True)
    except Exception as error:  # A damaged archive or pickle can raise nearly anything.
        raise ModelError(
            f"{path} is cut short, damaged or not a file of tensors: download it again"
        ) from error
    if isinstance(saved, dict):
        saved = saved.get("state_dict", saved)
    if isinstance(saved, dict):
        table = {str(name): each for name, each in saved.items() if name not in _TRAINING_NOTES}
        if all(map(torch.is_tensor, table.values())):
            return {name: tensor.detach() for name, tensor in table.items()}
    raise ModelError(f"{path} is not a table of tensors")


def _unreadable(path: Path, error: OSError) -> ModelError:
    return ModelError(f"{path} cannot be read: {error.strerror}")
