"""The models that can be served, and loading one by name or from a folder."""

from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from sonorant.engines.interface import Engine, LoadOptions, Precision, SpeechEngine
from sonorant.errors import ModelError
from sonorant.text.segment import SegmentSizes


@dataclass(frozen=True)
class Model:
    name: str
    module: str
    """Imported only when the model loads; its `load(LoadOptions)` returns the engine."""
    source: Path | str
    revision: str
    marker: str
    """A file by which a checkpoint folder of this model is recognised."""
    licence: str
    size: str
    languages: tuple[str, ...]
    capabilities: tuple[str, ...]
    verified: str
    segment_sizes: SegmentSizes
    speed_range: tuple[float, float]
    """The speeds that the model speaks well; beyond them its audio is stretched."""

    def load(self, device: str, precision: Precision, compile: bool) -> SpeechEngine[Any]:
        options = LoadOptions(self.source, self.revision, device, precision, compile)
        engine: SpeechEngine[Any] = import_module(self.module).load(options)
        return engine


MODELS = (
    Model(
        name="kokoro",
        module="sonorant.engines.kokoro.engine",
        source="onnx-community/Kokoro-82M-v1.0-ONNX",
        revision="1939ad2a8e416c0acfeecc08a694d14ef25f2231",
        marker="onnx/model.onnx",
        licence="Apache-2.0",
        size="82M parameters, 326 MB",
        languages=("en", "en-gb", "zh", "es", "fr", "hi", "it", "pt"),
        capabilities=("speech", "voice matching", "refinement", "timestamps"),
        verified="real weights on CPU, against ONNX Runtime and Whisper",
        segment_sizes=SegmentSizes(first=110, longest=300, growth=4.0),
        speed_range=(0.6, 1.5),
    ),
)


def find_model(name_or_folder: str) -> Model:
    for model in MODELS:
        if model.name == name_or_folder:
            return model
    folder = Path(name_or_folder).expanduser()
    if not folder.is_dir():
        names = ", ".join(model.name for model in MODELS)
        raise ModelError(f"{name_or_folder!r} is neither a folder nor a known model ({names})")
    for model in MODELS:
        if (folder / model.marker).is_file():
            return replace(model, source=folder)
    markers = ", ".join(f"{model.marker} ({model.name})" for model in MODELS)
    raise ModelError(f"{folder} is not a checkpoint folder: it has none of {markers}")


def load_recogniser(source: str, device: str) -> Engine[Any]:
    """Load Whisper from a hub repository or a folder."""
    module = import_module("sonorant.engines.whisper")
    engine: Engine[Any] = module.load(LoadOptions(source, device=device))
    return engine
