"""Finding a checkpoint's files, and reading them strictly."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import torch
from huggingface_hub.errors import GatedRepoError
from torch import Tensor

from sonorant.engines.catalogue import find_model
from sonorant.engines.decoder.weights import LayerWeights
from sonorant.engines.fish.codec import FILE_NAME
from sonorant.engines.fish.config import Config
from sonorant.engines.fish.layout import Layout, Layout14, Layout15
from sonorant.engines.fish.tokenizer import JsonTokenizer, TiktokenTokenizer
from sonorant.engines.hub import fetch_file
from sonorant.engines.interface import LoadOptions
from sonorant.errors import ModelError

Tensors = Mapping[str, Tensor]


def fetch(options: LoadOptions, name: str) -> Path:
    try:
        return fetch_file(options, name)
    except ModelError as error:
        if not isinstance(error.__cause__, GatedRepoError):
            raise
        raise ModelError(
            f"{options.source} is gated: accept its terms at https://huggingface.co/"
            f"{options.source}, then set HF_TOKEN to a token of that account"
        ) from None


def fetch_codec(options: LoadOptions) -> Path:
    """The Agent is published without a codec, and uses 1.4's."""
    in_folder = isinstance(options.source, Path) and (options.source / FILE_NAME).is_file()
    if options.model == "fish-agent" and not in_folder:
        lender = find_model("fish-speech-1.4")
        options = replace(options, source=lender.source, revision=lender.revision)
    return fetch(options, FILE_NAME)


def read_layout(options: LoadOptions, config: Config) -> Layout:
    layout: Layout
    if options.model == "fish-speech-1.5":
        files = fetch(options, "tokenizer.tiktoken"), fetch(options, "special_tokens.json")
        layout = Layout15(TiktokenTokenizer(*files))
    else:
        layout = Layout14(JsonTokenizer(fetch(options, "tokenizer.json")))
    if layout.tokenizer.size > config.vocab_size:
        raise ModelError(
            f"the tokenizer of {options.source} has {layout.tokenizer.size} tokens, "
            f"and its config.json allows {config.vocab_size}"
        )
    return layout


def read_tensors(path: Path, config: Config) -> Tensors:
    """Exactly the tensors that the config implies, mapped from the file."""
    tensors, expected = _unwrapped(path), config.tensor_shapes()
    faults = [f"it has no {name}" for name in expected if name not in tensors]
    for name, tensor in tensors.items():
        if name not in expected:
            faults.append(f"it has an unexpected {name}")
        elif tensor.shape != expected[name]:
            faults.append(f"its {name} has the shape {tuple(tensor.shape)}, not {expected[name]}")
        elif not tensor.is_floating_point():
            faults.insert(0, "it is already quantised (use the original, with --quantize)")
    if faults:
        more = f", among {len(faults)} differences" if len(faults) > 1 else ""
        raise ModelError(f"{path} does not match its config.json: {faults[0]}{more}")
    return tensors


def layer_weights(tensors: Tensors, prefix: str, count: int) -> Iterator[LayerWeights]:
    for layer in (f"{prefix}.{index}" for index in range(count)):
        yield LayerWeights(
            attention_norm=tensors[f"{layer}.attention_norm.weight"],
            qkv=tensors[f"{layer}.attention.wqkv.weight"],
            qkv_bias=tensors.get(f"{layer}.attention.wqkv.bias"),
            out=tensors[f"{layer}.attention.wo.weight"],
            feed_forward_norm=tensors[f"{layer}.ffn_norm.weight"],
            gate=tensors[f"{layer}.feed_forward.w1.weight"],
            up=tensors[f"{layer}.feed_forward.w3.weight"],
            down=tensors[f"{layer}.feed_forward.w2.weight"],
        )


def _unwrapped(path: Path) -> Tensors:
    try:
        path.open("rb").close()
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}") from None
    try:
        saved = torch.load(path, map_location="cpu", mmap=True, weights_only=True)
    except Exception as error:  # A damaged archive or pickle can raise nearly anything.
        raise ModelError(
            f"{path} is cut short, damaged or not a file of tensors: download it again"
        ) from error
    # A fine-tuning run wraps the table, and puts a prefix on its names.
    if isinstance(saved, dict):
        saved = saved.get("state_dict", saved)
    if not isinstance(saved, dict) or not all(map(torch.is_tensor, saved.values())):
        raise ModelError(f"{path} is not a table of tensors")
    return {str(name).removeprefix("model."): tensor.detach() for name, tensor in saved.items()}
