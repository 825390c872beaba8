"""A CosyVoice2 checkpoint of the real size, with random weights, for timing."""

from itertools import pairwise
from pathlib import Path

import torch

from sonorant.engines.cosyvoice.flow.encoder import CODES
from sonorant.engines.cosyvoice.model import BODY
from tests.support.cosyvoice.cases import REAL_CONFIG
from tests.support.cosyvoice.small_checkpoint import save_graphs, save_text_folder, tensor_shapes
from tests.support.cosyvoice.small_sound import layout, seeded_weights

TOKENS = 250
HEARD_EVERY = 101
"""The stand-in speech tokenizer gives only multiples of this."""


def save_real_size_checkpoint(folder: Path) -> Path:
    """Each code leads to one other, so any program writes the same 250 after a reference.

    The text tokenizer and the two ONNX graphs are small stand-ins.
    """
    if (folder / "llm.pt").exists():
        return folder
    save_text_folder(folder, REAL_CONFIG)
    save_graphs(folder)
    for part in ("flow", "hift"):
        torch.save(seeded_weights(layout(part, "real")), folder / f"{part}.pt")
    generator = torch.Generator().manual_seed(0)
    tensors = {
        name: torch.ones(shape) if "norm" in name else torch.randn(shape, generator=generator) / 50
        for name, shape in tensor_shapes(REAL_CONFIG).items()
    }
    tensors["llm.model.lm_head.weight"] = tensors[f"{BODY}.embed_tokens.weight"]
    codes, head = tensors["speech_embedding.weight"], tensors["llm_decoder.weight"]
    chain = [code for code in range(CODES) if code % HEARD_EVERY][:TOKENS]
    for code, following in pairwise([0, *chain, CODES]):
        head[following] = 3 * codes[code]
    # So large that the layers add little to it.
    codes *= 500
    codes[::HEARD_EVERY] = codes[0].clone()
    # A turn with no reference, such as the server's warm-up, joins the chain near its end.
    tensors["llm_embedding.weight"][1] = codes[chain[-70]]
    torch.save(tensors, folder / "llm.pt")
    return folder
