"""Finding and reading a Whisper checkpoint in transformers' layout."""

import json
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError
from transformers import WhisperConfig, WhisperForConditionalGeneration

from sonorant.engines.hub import require_hub
from sonorant.engines.weights import Weights, read_hf_config
from sonorant.errors import ModelError

_SHARD_INDEX = "model.safetensors.index.json"
_DOWNLOADED = ["*.json", "merges.txt", "model.safetensors", "model-*.safetensors"]
_OUTPUT_WEIGHT = "proj_out.weight"
"""Most checkpoints leave it out, because it is tied to the token embedding."""


def find_checkpoint(source: Path | str, revision: str | None) -> Path:
    """A folder with all of the model's files. The hub is asked only if the cache lacks some."""
    folder = Path(source).expanduser()
    if not folder.is_dir():
        if isinstance(source, Path) or source.startswith(("/", ".", "~")):
            raise ModelError("there is no such folder")
        download = partial(snapshot_download, source, revision=revision, allow_patterns=_DOWNLOADED)
        with suppress(LocalEntryNotFoundError):
            if not _missing_files(cached := Path(download(local_files_only=True))):
                return cached
        require_hub()
        folder = Path(download())
    if missing := _missing_files(folder):
        raise ModelError(f"it lacks {', '.join(missing)}")
    return folder


def read_model(folder: Path, device: torch.device) -> WhisperForConditionalGeneration:
    """The model in float32.

    `from_pretrained` would change torch's default dtype for the whole process while it runs, and
    the worker may be speaking at the time.
    """
    config = read_hf_config(folder / "config.json", WhisperConfig)
    with torch.device("meta"):
        model = WhisperForConditionalGeneration(config)
    weights = Weights([folder / name for name in _weight_files(folder)], device)
    weights.fill(model, unused=(_OUTPUT_WEIGHT,))
    output = model.model.decoder.embed_tokens.weight
    if _OUTPUT_WEIGHT in weights:
        output = weights.take(_OUTPUT_WEIGHT, *output.shape)
    model.proj_out.load_state_dict({"weight": output}, assign=True)
    return model


def compact(model: WhisperForConditionalGeneration) -> None:
    """Keep in 16 bits each matrix that loses nothing by it. OpenAI's were saved that way."""
    for weight in model.parameters():
        if weight.ndim > 1 and torch.equal(half := weight.half(), weight):
            weight.data = half


def generation_setting(folder: Path, name: str) -> list[Any]:
    """A list that the checkpoint gives for decoding, or an empty one."""
    for path in (folder / "generation_config.json", folder / "config.json"):
        if path.is_file() and (values := json.loads(path.read_bytes()).get(name)):
            return list(values)
    return []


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
