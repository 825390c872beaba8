"""Finding a checkpoint's files, and reading them strictly."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from safetensors import safe_open
from torch import Tensor, nn
from transformers import PreTrainedConfig

from sonorant.engines.interface import LoadOptions
from sonorant.engines.weights import check_shapes, modern_name
from sonorant.errors import ModelError

ConfigT = TypeVar("ConfigT", bound=PreTrainedConfig)

CODEC_FOLDER = "audio_tokenizer"
CODEC_REPOSITORY = "bosonai/higgs-audio-v2-tokenizer"
CODEC_REVISION = "403fbacf2f60caaa102f893fdfabb694619b2417"


def codec_options(options: LoadOptions) -> LoadOptions:
    """The codec is published apart from the model. A folder may hold a copy."""
    if isinstance(options.source, Path) and (options.source / CODEC_FOLDER).is_dir():
        return replace(options, source=options.source / CODEC_FOLDER)
    return replace(options, source=CODEC_REPOSITORY, revision=CODEC_REVISION)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The libraries' errors share no narrower class.
        cause = " ".join(str(error).split())[:200]
        raise ModelError(f"{path} is cut short, damaged or not {kind}: {cause}") from error


def read_config(path: Path, kind: type[ConfigT]) -> ConfigT:
    with reading(path, f"a {kind.model_type} config"):
        fields = json.loads(path.read_bytes())
        if fields.get("model_type") != kind.model_type:
            raise ValueError(f"its model_type is {fields.get('model_type')!r}")
        # These can name code on the hub, which transformers would fetch and run.
        return kind(**_without_implementations(fields))


def require(path: Path, config: object, **values: object) -> None:
    for name, value in values.items():
        if (found := getattr(config, name)) != value:
            raise ModelError(f"{path} is not supported: its {name} is {found}, not {value}")


class Weights:
    """A safetensors file that has exactly a module's tensors, apart from some unused ones."""

    def __init__(self, path: Path, module: nn.Module, unused: tuple[str, ...]) -> None:
        self._path = path
        with reading(path, "a safetensors file"), safe_open(path, "pt") as file:
            self._saved_as = {modern_name(name): name for name in file.keys()}  # noqa: SIM118
            found = {name: file.get_slice(saved) for name, saved in self._saved_as.items()}
            shapes = {name: tuple(part.get_shape()) for name, part in found.items()}
        wanted = {name: tuple(tensor.shape) for name, tensor in module.state_dict().items()}
        shapes, wanted = (
            {name: shape for name, shape in each.items() if not name.startswith(unused)}
            for each in (shapes, wanted)
        )
        check_shapes(path, shapes, wanted, "does not match its config.json")

    def __getitem__(self, name: str) -> Tensor:
        # Mapped anew each time, so that what has been converted does not stay in memory.
        with safe_open(self._path, "pt") as file:
            tensor: Tensor = file.get_tensor(self._saved_as[name])
        if not tensor.is_floating_point():
            raise ModelError(f"{self._path} is already quantised: use the original")
        return tensor


def _without_implementations(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _without_implementations(value) if isinstance(value, dict) else value
        for name, value in fields.items()
        if "_implementation" not in name and name != "auto_map"
    }
