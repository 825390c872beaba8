"""Finding and reading a Whisper checkpoint in transformers' layout."""

import json
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors.torch import load_file
from transformers import WhisperConfig, WhisperForConditionalGeneration

from sonorant.errors import ModelError

_SHARD_INDEX = "model.safetensors.index.json"
_DOWNLOADED = ["*.json", "merges.txt", "model.safetensors", "model-*.safetensors"]


def find_checkpoint(source: Path | str, revision: str | None) -> Path:
    """A folder with all of the model's files. The hub is asked only if the cache lacks some."""
    folder = Path(source).expanduser()
    if not folder.is_dir():
        if isinstance(source, Path) or source.startswith(("/", ".", "~")):
            raise ModelError("there is no such folder")
        folder = _cached(source, revision) or Path(
            snapshot_download(source, revision=revision, allow_patterns=_DOWNLOADED)
        )
    if missing := _missing_files(folder):
        raise ModelError(f"it lacks {', '.join(missing)}")
    return folder


def read_model(folder: Path, device: torch.device) -> WhisperForConditionalGeneration:
    # Not from_pretrained: that changes torch's default dtype for the whole process while it
    # runs, and the worker may be speaking.
    config = json.loads((folder / "config.json").read_bytes())
    if config.get("model_type") != "whisper":
        raise ModelError(f"it is a {config.get('model_type')!r} model")
    with torch.device("meta"):
        model = WhisperForConditionalGeneration(WhisperConfig.from_dict(config))
    weights = {
        name: tensor.to(device, torch.float32)
        for file in _weight_files(folder)
        for name, tensor in load_file(folder / file).items()
    }
    weights.setdefault("proj_out.weight", weights["model.decoder.embed_tokens.weight"])
    model.load_state_dict(weights, assign=True)
    model.requires_grad_(False).train(False)
    return model


def _cached(repository: str, revision: str | None) -> Path | None:
    try:
        found = snapshot_download(
            repository, revision=revision, allow_patterns=_DOWNLOADED, local_files_only=True
        )
    except LocalEntryNotFoundError:
        return None
    return None if _missing_files(Path(found)) else Path(found)


def _missing_files(folder: Path) -> list[str]:
    tokens = ["tokenizer.json"]
    if (folder / "vocab.json").is_file() and not (folder / "tokenizer.json").is_file():
        tokens = ["merges.txt", "tokenizer_config.json"]
    needed = ["config.json", *tokens, *_weight_files(folder)]
    return [name for name in needed if not (folder / name).is_file()]


def _weight_files(folder: Path) -> list[str]:
    if not (folder / _SHARD_INDEX).is_file():
        return ["model.safetensors"]
    return sorted(set(json.loads((folder / _SHARD_INDEX).read_bytes())["weight_map"].values()))
