"""A Fish Speech 1.5 checkpoint of the real size, with random weights, for timing."""

import json
from pathlib import Path

import torch

from sonorant.engines.fish.codec import FILE_NAME
from tests.support.fish.cases import REAL_CONFIG
from tests.support.fish.small_checkpoint import save_tiktoken, tensor_shapes
from tests.support.fish.small_codec import layout, seeded_weights

RANKS = 100_000


def save_real_size_checkpoint(folder: Path) -> Path:
    """Its tokenizer takes about one token for each character, where the real one takes a third."""
    if (folder / FILE_NAME).exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(REAL_CONFIG))
    controls = save_tiktoken(folder, RANKS)
    generator = torch.Generator().manual_seed(0)
    tensors = {
        name: torch.ones(shape)
        if "norm" in name
        else 0.02 * torch.randn(shape, generator=generator)
        for name, shape in tensor_shapes(REAL_CONFIG).items()
    }
    # The reference crashes on ids that trained weights never pick, and a turn must not end early.
    # With a logit of 0, against the wide spread of the others, they fall outside top-p.
    first = controls["<|semantic:0|>"]
    tokens, codes = tensors["output.weight"], tensors["fast_output.weight"]
    tokens[:first] = tokens[first + 1000 :] = codes[1000:] = 0
    tokens *= 8
    codes *= 4
    torch.save({name: tensor.bfloat16() for name, tensor in tensors.items()}, folder / "model.pth")
    torch.save(seeded_weights(layout("real")), folder / FILE_NAME)
    return folder
