"""Loading the network: converting the published file once, and choosing its arithmetic."""

import hashlib
import json
import logging
import shutil
from pathlib import Path

import torch
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from sonorant.engines.hub import cache_folder, fetch_file
from sonorant.engines.interface import LoadOptions
from sonorant.engines.kokoro.network.model import Network
from sonorant.errors import ModelError

LAYOUT = 1
"""Raise this when `conversion` or the network's tensor names change."""

logger = logging.getLogger(__name__)


def load_vocabulary(options: LoadOptions) -> dict[str, int]:
    path = fetch_file(options, "tokenizer.json")
    try:
        return dict(json.loads(path.read_bytes())["model"]["vocab"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise ModelError(f"{path} is not Kokoro's tokenizer: {error!r}") from error


def load_network(options: LoadOptions) -> Network:
    """The network in fp32 on the CPU, its weights mapped from the cache."""
    published = fetch_file(options, "onnx/model.onnx")
    converted = _converted_path(published)
    try:
        return _assemble(load_file(converted))
    except (OSError, SafetensorError, RuntimeError):
        logger.info("Converting Kokoro's weights; this happens once")
    weights = _convert(published)
    try:
        _save(weights, converted)
    except (OSError, SafetensorError) as error:
        logger.warning("The converted weights could not be kept in %s: %s", converted.parent, error)
        return _assemble(weights)
    return _assemble(load_file(converted))


def _converted_path(published: Path) -> Path:
    status = published.stat()
    identity = f"{published.resolve()} {status.st_size} {status.st_mtime_ns} {LAYOUT}"
    digest = hashlib.sha256(identity.encode(errors="surrogateescape")).hexdigest()
    return cache_folder() / f"kokoro-{digest[:16]}.safetensors"


def _convert(published: Path) -> dict[str, Tensor]:
    from google.protobuf.message import DecodeError

    from sonorant.engines.kokoro.conversion import read_onnx  # onnx is slow to import

    try:
        weights = read_onnx(published)
        _assemble(weights)
    except (OSError, DecodeError, LookupError, RuntimeError) as error:
        cause = repr(error)[:200]
        raise ModelError(f"{published} is not Kokoro v1.0's fp32 ONNX file: {cause}") from error
    return weights


def _save(weights: dict[str, Tensor], path: Path) -> None:
    # One name for the unfinished work, so that what a killed start left is cleared by the next.
    scratch = path.with_suffix(".part")
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            save_file(weights, scratch / path.name)
            (scratch / path.name).replace(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _assemble(weights: dict[str, Tensor]) -> Network:
    with torch.device("meta"):
        network = Network()
    network.load_state_dict(weights, assign=True)
    return network.requires_grad_(False)
