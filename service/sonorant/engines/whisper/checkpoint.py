"""Finding and reading a Whisper checkpoint in transformers' layout."""

import json
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError
from torch import nn
from transformers import WhisperConfig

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


class WhisperWeights(nn.Module):
    """Under transformers' names. Its own model takes seconds and 130 MB just to import."""

    def __init__(self, config: WhisperConfig) -> None:
        super().__init__()
        self.config, width = config, config.d_model
        encoder = {
            "conv1": nn.Conv1d(config.num_mel_bins, width, 3),
            "conv2": nn.Conv1d(width, width, 3),
            "embed_positions": _table(config.max_source_positions, width),
            "layers": _layers(config.encoder_layers, width, config.encoder_ffn_dim, "self"),
            "layer_norm": nn.LayerNorm(width),
        }
        depth, hidden = config.decoder_layers, config.decoder_ffn_dim
        decoder = {
            "embed_tokens": _table(config.vocab_size, width),
            "embed_positions": _table(config.max_target_positions, width),
            "layers": _layers(depth, width, hidden, "self", "encoder"),
            "layer_norm": nn.LayerNorm(width),
        }
        halves = {"encoder": nn.ModuleDict(encoder), "decoder": nn.ModuleDict(decoder)}
        self.model: Any = nn.ModuleDict(halves)
        self.proj_out = _table(config.vocab_size, width)


def _layers(depth: int, width: int, hidden: int, *attentions: str) -> nn.ModuleList:
    def layer() -> nn.Module:
        parts = nn.ModuleDict({"fc1": nn.Linear(width, hidden), "fc2": nn.Linear(hidden, width)})
        parts["final_layer_norm"] = nn.LayerNorm(width)
        for name in attentions:
            parts[f"{name}_attn_layer_norm"] = nn.LayerNorm(width)
            parts[f"{name}_attn"] = nn.ModuleDict(
                {f"{x}_proj": nn.Linear(width, width, x != "k") for x in ("q", "k", "v", "out")}
            )
        return parts

    return nn.ModuleList(layer() for _ in range(depth))


def _table(rows: int, width: int) -> nn.Linear:
    """A weight of [rows, width], for an embedding or the output layer."""
    return nn.Linear(width, rows, bias=False)


def read_model(folder: Path, device: torch.device) -> WhisperWeights:
    """In float32."""
    config = read_hf_config(folder / "config.json", WhisperConfig)
    with torch.device("meta"):
        model = WhisperWeights(config)
    weights = Weights([folder / name for name in _weight_files(folder)], device)
    weights.fill(model, unused=(_OUTPUT_WEIGHT,))
    output = model.model.decoder.embed_tokens.weight
    if _OUTPUT_WEIGHT in weights:
        output = weights.take(_OUTPUT_WEIGHT, *output.shape)
    model.proj_out.load_state_dict({"weight": output}, assign=True)
    return model


def compact(model: WhisperWeights) -> None:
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
