"""Reading llm.pt strictly, and its layers as the shared decoder wants them."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import torch
from torch import Tensor

from sonorant.engines.cosyvoice.config import BODY, Config
from sonorant.engines.decoder.weights import LayerWeights, Shape
from sonorant.errors import ModelError

Tensors = Mapping[str, Tensor]

TRAINING_NOTES = ("epoch", "step")
"""What a fine-tuning run saves beside the tensors."""


def read_tensors(path: Path, config: Config) -> Tensors:
    """Exactly the tensors that the config implies, mapped from the file."""
    tensors, expected = _table(path), config.tensor_shapes()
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
        raise ModelError(f"{path} is not CosyVoice2's language model: {faults[0]}{more}")
    return tensors


def layer_weights(tensors: Tensors, shape: Shape) -> Iterator[LayerWeights]:
    for layer in (f"{BODY}.layers.{index}" for index in range(shape.layers)):
        yield LayerWeights(
            attention_norm=tensors[f"{layer}.input_layernorm.weight"],
            qkv=_fused(tensors, layer, "weight", shape),
            qkv_bias=_fused(tensors, layer, "bias", shape),
            out=tensors[f"{layer}.self_attn.o_proj.weight"],
            feed_forward_norm=tensors[f"{layer}.post_attention_layernorm.weight"],
            gate=tensors[f"{layer}.mlp.gate_proj.weight"],
            up=tensors[f"{layer}.mlp.up_proj.weight"],
            down=tensors[f"{layer}.mlp.down_proj.weight"],
        )


def _fused(tensors: Tensors, layer: str, part: str, shape: Shape) -> Tensor:
    queries, keys, values = (tensors[f"{layer}.self_attn.{each}_proj.{part}"] for each in "qkv")
    # Qwen2 rotates each head's first half against its second; the decoder rotates neighbours.
    halves = torch.cat([queries, keys]).unflatten(0, (-1, 2, shape.head_dim // 2))
    return torch.cat([halves.transpose(1, 2).flatten(0, 2), values])


def _table(path: Path) -> Tensors:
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
    if isinstance(saved, dict):
        table = {name: value for name, value in saved.items() if name not in TRAINING_NOTES}
        if all(map(torch.is_tensor, table.values())):
            return {name: tensor.detach() for name, tensor in table.items()}
    raise ModelError(f"{path} is not a table of tensors")
