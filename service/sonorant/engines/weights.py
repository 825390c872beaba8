"""Reading a checkpoint's files strictly. No code in them runs, and a fault is one clear error."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import torch
from safetensors import safe_open
from torch import Tensor, nn

from sonorant.errors import ModelError

if TYPE_CHECKING:  # Importing transformers takes seconds, and not every engine needs it.
    from transformers import PreTrainedConfig

HfConfigT = TypeVar("HfConfigT", bound="PreTrainedConfig")
Readers = dict[str, Callable[[], Tensor]]

MISMATCH = "does not match its config.json"
_TRAINING_NOTES = ("epoch", "step")
_GAIN = ".parametrizations.weight.original0"
_DIRECTION = ".parametrizations.weight.original1"


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a library raises while it reads `path` into a one-line `ModelError`."""
    try:
        yield
    except Exception as error:  # The libraries' errors share no narrower class.
        cause = " ".join(str(error).split())[:200]
        raise ModelError(f"{path} is cut short, damaged or not {kind}: {cause}") from error


def read_hf_config(path: Path, kind: type[HfConfigT]) -> HfConfigT:
    """A Hugging Face config.json, without the fields that could make transformers run hub code."""
    with reading(path, f"a {kind.model_type} config"):
        fields = json.loads(path.read_bytes())
        if fields.get("model_type") != kind.model_type:
            raise ValueError(f"it describes a {fields.get('model_type')!r} model")
        return kind(**_without_remote_code(fields))


def require(path: Path, config: object, **values: object) -> None:
    """Refuse a config whose fields do not have these values."""
    for name, value in values.items():
        if (found := getattr(config, name)) != value:
            raise ModelError(f"{path} is not supported: its {name} is {found}, not {value}")


class Weights:
    """A checkpoint's tensors. A network takes each once, in its shape, and none may be left."""

    def __init__(
        self,
        paths: Path | Sequence[Path],
        device: torch.device,
        complaint: str = MISMATCH,
        *,
        prefix: str = "generator.",
        mmap: bool = False,
    ) -> None:
        """`paths` is a file from torch.save, a safetensors file, or the shards of one.

        A training run's file keeps the network under `prefix`, beside others such as its
        discriminators. `complaint` follows the file's name in an error.
        """
        shards = [paths] if isinstance(paths, Path) else paths
        self._path = shards[0] if len(shards) == 1 else shards[0].parent
        self._device = device
        self._complaint = complaint
        found: Readers = {}
        for path in shards:
            found |= _safetensors(path) if path.suffix == ".safetensors" else _pickled(path, mmap)
        names = [name for name in found if name.startswith(prefix)] or found
        self._readers = {_modern_name(name.removeprefix(prefix)): found[name] for name in names}

    def __contains__(self, name: str) -> bool:
        return name in self._readers

    def __getitem__(self, name: str) -> Tensor:
        """A tensor as it is stored, without taking it."""
        if name not in self:
            self._refuse(f"it has no {name}")
        if not (tensor := self._readers[name]()).is_floating_point():
            self._refuse("it is already quantised, so use the original")
        return tensor

    def rows(self, name: str) -> int:
        """The length of a tensor's first axis, from which a network learns its widths."""
        return max((*self[name].shape[:1], 1))

    def numbered(self, prefix: str) -> list[str]:
        """The names of a list of layers. There is at least one."""
        count = 1
        while any(name.startswith(f"{prefix}.{count}.") for name in self._readers):
            count += 1
        return [f"{prefix}.{index}" for index in range(count)]

    def take_stored(self, name: str, *shape: int) -> Tensor:
        """On the CPU and in the file's dtype. It may be mapped from the file."""
        if (tensor := self[name]).shape != shape:
            self._refuse(f"its {name} has the shape {tuple(tensor.shape)}, not {shape}")
        del self._readers[name]
        return tensor

    def take(self, name: str, *shape: int) -> Tensor:
        return self.take_stored(name, *shape).to(self._device, torch.float32, copy=True)

    def take_layer(self, name: str, *shape: int) -> tuple[Tensor, Tensor]:
        return self.take(f"{name}.weight", *shape), self.take(f"{name}.bias", shape[0])

    def take_normed(self, layer: str, *shape: int) -> Tensor:
        """A weight that is stored as a direction, and a gain for each index of its first axis."""
        gain = self.take(layer + _GAIN, shape[0], 1, 1)
        direction = self.take(layer + _DIRECTION, *shape)
        return direction * (gain / direction.square().sum((1, 2), keepdim=True).sqrt())

    def check_all_taken(self, unused: tuple[str, ...] = ()) -> None:
        """Names that begin with one of `unused` may be left."""
        if left := [name for name in self._readers if not name.startswith(unused)]:
            more = f", among {len(left)}" if len(left) > 1 else ""
            self._refuse(f"it has an unexpected {min(left)}{more}")

    def fill(self, module: nn.Module, unused: tuple[str, ...] = ()) -> None:
        """Give a module on the meta device its tensors in float32, and set it for inference.

        Both may have more, whose names begin with one of `unused`.
        """
        wanted = {name: x for name, x in module.state_dict().items() if not name.startswith(unused)}
        state = {name: self.take(name, *tensor.shape) for name, tensor in wanted.items()}
        self.check_all_taken(unused)
        module.load_state_dict(state, strict=False, assign=True)
        module.eval().requires_grad_(False)

    def _refuse(self, cause: str) -> NoReturn:
        raise ModelError(f"{self._path} {self._complaint}: {cause}")


def _without_remote_code(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _without_remote_code(value) if isinstance(value, dict) else value
        for name, value in fields.items()
        if "_implementation" not in name and name != "auto_map"
    }


def _modern_name(name: str) -> str:
    """Some files have torch's older names for a weight's gain and direction."""
    return name.replace(".weight_g", _GAIN).replace(".weight_v", _DIRECTION)


def _safetensors(path: Path) -> Readers:
    def read(name: str) -> Tensor:
        # Mapped anew each time, so that a tensor's pages are released once it has been converted.
        with safe_open(path, "pt") as file:
            tensor: Tensor = file.get_tensor(name)
        return tensor

    with reading(path, "a safetensors file"), safe_open(path, "pt") as file:
        return {name: partial(read, name) for name in file.keys()}  # noqa: SIM118


def _pickled(path: Path, mmap: bool) -> Readers:
    """A file's tensors, without what a training run wraps them in or saves beside them."""
    try:
        saved = torch.load(path, map_location="cpu", mmap=mmap, weights_only=True)
    except (FileNotFoundError, PermissionError) as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}") from None
    except Exception as error:  # A damaged archive or pickle can raise nearly anything.
        raise ModelError(
            f"{path} is cut short, damaged or not a file of tensors: download it again"
        ) from error
    if isinstance(saved, dict):
        saved = saved.get("state_dict", saved)
    if isinstance(saved, dict):
        table = {str(name): each for name, each in saved.items() if name not in _TRAINING_NOTES}
        if all(map(torch.is_tensor, table.values())):
            return {name: tensor.detach for name, tensor in table.items()}
    raise ModelError(f"{path} is not a table of tensors")
