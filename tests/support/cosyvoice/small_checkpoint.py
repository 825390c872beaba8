"""A small checkpoint folder with seeded weights, in the published layout.

Random weights would never end a turn, so one channel of the hidden state is set aside: no layer
writes to it. A turn ends after a code that is a multiple of `turn_tokens`, once it is long enough.
"""

import json
from itertools import product
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import onnx
import torch
from onnx import numpy_helper, parser
from tokenizers import pre_tokenizers

from sonorant.engines.cosyvoice.flow.encoder import CODES
from sonorant.engines.cosyvoice.model import BODY
from tests.support.cosyvoice.small_sound import save_small_sound
from tests.support.seeding import named_noise

TEXT_FOLDER = "CosyVoice-BlankEN"
CONFIG = {"model_type": "qwen2", "vocab_size": 1664, "hidden_size": 64, "intermediate_size": 96}
CONFIG |= {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
CONFIG |= {"rms_norm_eps": 1e-6, "rope_theta": 1e6, "tie_word_embeddings": True}
ENDING = 0

# Never run for real: loading this file as the publisher does would raise.
YAML = "__set_seed1: !apply:sys.exit [this file is a program]\nsample_rate: 24000\n"

TOKENIZER_GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
tokenizer (float[1, 128, T] feats, int32[1] feats_length) => (int64[1, N] indices)
<int64[1] zero = {0}, int64[1] time = {2}, int64[1] spread = {101}> {
    length = Cast <to = 7> (feats_length)
    heard = Slice (feats, zero, length, time)
    scores = Conv <strides = [4]> (heard, weights)
    best = ArgMax <axis = 1, keepdims = 0> (scores)
    indices = Mul (best, spread)
}"""
SPEAKER_GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
speaker (float[B, T, 80] input) => (float[B, 192] output) {
    sizes = Abs (input)
    means = ReduceMean <axes = [1], keepdims = 0> (sizes)
    output = MatMul (means, weights)
}"""


def save_small_checkpoint(folder, turn_tokens=6):
    """Turns last about `turn_tokens` beyond their shortest length. With None they never end."""
    folder = Path(folder)
    save_small_language_model(folder, turn_tokens)
    save_graphs(folder)
    save_small_sound(folder)
    (folder / "cosyvoice2.yaml").write_text(YAML)
    (folder / "config.json").write_text("{}")
    return folder


def save_small_language_model(folder, turn_tokens=6):
    save_text_folder(folder, CONFIG)
    shapes = tensor_shapes(CONFIG)
    tensors = {name: _seeded(name, shape) for name, shape in shapes.items()}
    tensors["llm.model.lm_head.weight"] = tensors[f"{BODY}.embed_tokens.weight"]
    _wire(tensors, turn_tokens)
    torch.save(tensors, folder / "llm.pt")


def tensor_shapes(config):
    """The tensors of the publisher's llm.pt for a config.json."""
    dim, hidden = config["hidden_size"], config["intermediate_size"]
    kv_width = dim // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {}
    for part, width in ("q", dim), ("k", kv_width), ("v", kv_width):
        layer[f"self_attn.{part}_proj.weight"] = (width, dim)
        layer[f"self_attn.{part}_proj.bias"] = (width,)
    layer |= {
        "self_attn.o_proj.weight": (dim, dim),
        "mlp.gate_proj.weight": (hidden, dim),
        "mlp.up_proj.weight": (hidden, dim),
        "mlp.down_proj.weight": (dim, hidden),
        "input_layernorm.weight": (dim,),
        "post_attention_layernorm.weight": (dim,),
    }
    layers = range(config["num_hidden_layers"])
    return {
        "llm_embedding.weight": (2, dim),
        f"{BODY}.embed_tokens.weight": (config["vocab_size"], dim),
        **{f"{BODY}.layers.{n}.{name}": size for n in layers for name, size in layer.items()},
        f"{BODY}.norm.weight": (dim,),
        "llm.model.lm_head.weight": (config["vocab_size"], dim),
        "llm_decoder.weight": (CODES + 3, dim),
        "llm_decoder.bias": (CODES + 3,),
        "speech_embedding.weight": (CODES + 3, dim),
    }


def save_text_folder(folder, config):
    folder = folder / TEXT_FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    pairs = list(product(ascii_lowercase, repeat=2))
    merges = pairs + [("Ġ", left + right) for left, right in pairs]
    # These show where the text is cut into pieces before it is merged.
    merges += [("Ġ", "Ġ"), ("Ġ", "H"), ("Ċ", "Ġ"), (".", "."), ("2", "0"), ("'", "s"), ("s", "'")]
    pieces = sorted(pre_tokenizers.ByteLevel.alphabet()) + [left + right for left, right in merges]
    (folder / "vocab.json").write_text(json.dumps({piece: n for n, piece in enumerate(pieces)}))
    (folder / "merges.txt").write_text("".join(f"{a} {b}\n" for a, b in merges), "utf-8")
    names = enumerate(["<|endoftext|>", "<|im_start|>", "<|im_end|>"], start=len(pieces))
    added = {number: {"content": name, "special": True} for number, name in names}
    settings = {"tokenizer_class": "Qwen2Tokenizer", "added_tokens_decoder": added}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def save_graphs(folder):
    for name, text, shape in (
        ("speech_tokenizer_v2.onnx", TOKENIZER_GRAPH, (64, 128, 1)),
        ("campplus.onnx", SPEAKER_GRAPH, (80, 192)),
    ):
        model = parser.parse_model(text)
        weights = _seeded(name, shape).numpy()
        model.graph.initializer.append(numpy_helper.from_array(weights, "weights"))
        onnx.save(model, folder / name)


def _seeded(name, shape):
    noise = named_noise(name, shape)
    if "norm" in name:
        values = 1 + 0.2 * noise
    elif "embed" in name or name.endswith("bias"):
        values = 0.25 * noise
    else:
        values = (4 if "decoder" in name else 1) * noise / np.sqrt(shape[1])
    return torch.from_numpy(values.astype(np.float32))


def _wire(tensors, turn_tokens):
    for name, tensor in tensors.items():
        if "o_proj" in name or "down_proj" in name:
            tensor[ENDING] = 0
        elif "embed" in name:
            tensor[:, ENDING] = -0.5
    tensors[f"{BODY}.norm.weight"][ENDING] = 4
    head = tensors["llm_decoder.weight"]
    head[:, ENDING] = head[CODES] = 0
    head[CODES, ENDING] = 20
    if turn_tokens:
        tensors["speech_embedding.weight"][::turn_tokens, ENDING] = 2
