"""Small checkpoint folders with seeded weights, in the published layouts.

Random weights would never end a turn, so two channels of the hidden state are set aside: no layer
writes to them, and only the embeddings and the output head use them. A turn ends after a frame
whose second code is a multiple of `turn_frames`. The Agent starts to speak after every third text
token, and goes back to text after some frames.
"""

import json
import re
from base64 import b64encode
from pathlib import Path

import numpy as np
import torch
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

from sonorant.engines.fish.config import FishConfig
from tests.support.fish.small_codec import save_small_codec
from tests.support.seeding import named_noise

VARIANTS = ("1.4", "1.5", "agent")
ENDING, SPEAKING = 0, 1

_BODY = {"model_type": "dual_ar", "codebook_size": 1024, "num_codebooks": 8, "n_layer": 2}
_BODY |= {"dim": 64, "n_head": 4, "n_fast_layer": 2, "max_seq_len": 2048}
CONFIGS = {
    # 1.4 leaves out all that has a default.
    "1.4": _BODY | {"vocab_size": 320},
    "1.5": _BODY
    | {"vocab_size": 1344, "n_local_heads": 2, "intermediate_size": 96, "rope_base": 1e6}
    | {"norm_eps": 1e-6, "tie_word_embeddings": False, "head_dim": 64, "dropout": 0.0},
    "agent": _BODY
    | {"vocab_size": 320, "n_local_heads": 1, "intermediate_size": 96, "attention_qkv_bias": True}
    | {"fast_dim": 48, "fast_n_head": 2, "fast_head_dim": 24, "fast_intermediate_size": 80}
    | {"fast_attention_qkv_bias": False, "tie_word_embeddings": False},
}
# The last four show where the text is cut into pieces before it is merged.
MERGES = [("t", "h"), ("th", "e"), (" ", "the"), ("e", "r"), ("i", "n"), ("a", "n"), ("o", "r")]
MERGES += [(" ", " "), (" ", "H"), ("\n", " "), (".", "."), ("2", "0")]


def save_small_checkpoint(folder, variant="1.5", turn_frames=12):
    """Turns last about `turn_frames` frames. With None they never end."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CONFIGS[variant]))
    controls = save_tiktoken(folder) if variant == "1.5" else _save_tokenizer_json(folder, variant)
    shapes = tensor_shapes(CONFIGS[variant])
    tensors = {name: _seeded(name, shape) for name, shape in shapes.items()}
    _wire(tensors, controls, turn_frames, variant)
    torch.save({name: tensor.bfloat16() for name, tensor in tensors.items()}, folder / "model.pth")
    save_small_codec(folder)
    return folder


def tensor_shapes(fields):
    """The publisher's tensors for a config.json."""
    config = FishConfig(**fields)
    dim, fast_dim, codes = config.dim, config.fast.dim, config.codebook_size
    shapes = {
        "embeddings.weight": (config.vocab_size, dim),
        "codebook_embeddings.weight": (config.num_codebooks * codes, dim),
        **_layer_shapes("layers", config.slow, config.attention_qkv_bias),
        "norm.weight": (dim,),
        "fast_embeddings.weight": (codes, fast_dim),
        **_layer_shapes("fast_layers", config.fast, config.fast_qkv_bias),
        "fast_norm.weight": (fast_dim,),
        "fast_output.weight": (codes, fast_dim),
    }
    if not config.tie_word_embeddings:
        shapes["output.weight"] = (config.vocab_size, dim)
    if fast_dim != dim:
        shapes |= {"fast_project_in.weight": (fast_dim, dim), "fast_project_in.bias": (fast_dim,)}
    return shapes


def _layer_shapes(prefix, args, has_bias):
    one = {
        "attention_norm.weight": (args.dim,),
        "attention.wqkv.weight": (args.qkv_width, args.dim),
        "attention.wo.weight": (args.dim, args.dim),
        "ffn_norm.weight": (args.dim,),
        "feed_forward.w1.weight": (args.hidden, args.dim),
        "feed_forward.w3.weight": (args.hidden, args.dim),
        "feed_forward.w2.weight": (args.dim, args.hidden),
    }
    if has_bias:
        one["attention.wqkv.bias"] = (args.qkv_width,)
    return {f"{prefix}.{i}.{name}": size for i in range(args.layers) for name, size in one.items()}


def _seeded(name, shape):
    noise = named_noise(name, shape)
    if "norm" in name:
        values = 1 + 0.2 * noise
    elif "embeddings" in name or name.endswith("bias"):
        values = 0.25 * noise
    else:
        values = (2 if "output" in name else 1) * noise / np.sqrt(shape[1])
    return torch.from_numpy(values.astype(np.float32))


def _wire(tensors, controls, turn_frames, variant):
    tokens, codes = tensors["embeddings.weight"], tensors["codebook_embeddings.weight"]
    head = tensors.get("output.weight", tokens)
    for name, tensor in tensors.items():
        if re.match(r"layers\..*\.(wo|w2)\.", name):
            tensor[:2] = 0
    tensors["norm.weight"][:2] = 4
    tokens[:, :2] = codes[:, :2] = head[:, :2] = 0
    head[controls["<|im_end|>"], ENDING] = 8
    codes[1024:2048, ENDING] = -2
    if turn_frames:
        codes[1024:2048:turn_frames, ENDING] = 4
    if variant == "agent":
        frame = controls["<|semantic|>"]
        tokens[:, ENDING] = tokens[:, SPEAKING] = -1
        tokens[:256:3, SPEAKING] = tokens[frame, SPEAKING] = head[frame, SPEAKING] = 3
        codes[2048:3072:5, SPEAKING] = -6
    if variant == "1.5":
        # Code 0 has a special place in the repetition penalty, so it should often be likely.
        tensors["fast_output.weight"][0] *= 3
        head[controls["<|semantic:0|>"]] *= 3


def save_tiktoken(folder, ranks=None):
    """`ranks` fills the table up to that size with tokens that no text has."""
    pieces = [bytes([byte]) for byte in range(256)] + [(a + b).encode() for a, b in MERGES]
    pieces += [b"\xff\xfe" + rank.to_bytes(3) for rank in range(len(pieces), ranks or 0)]
    lines = (f"{b64encode(piece).decode()} {rank}\n" for rank, piece in enumerate(pieces))
    (folder / "tokenizer.tiktoken").write_text("".join(lines))
    names = ["begin_of_text", "end_of_text", "pad", "im_start", "im_end"]
    names += [*(f"placeholder:{n}" for n in range(4)), "text", "voice", "interleave"]
    names += [f"semantic:{code}" for code in range(1024)]
    controls = {f"<|{name}|>": len(pieces) + index for index, name in enumerate(names)}
    (folder / "special_tokens.json").write_text(json.dumps(controls))
    return controls


def _save_tokenizer_json(folder, variant):
    shown = str.maketrans(" \n", "ĠĊ")
    merges = [(a.translate(shown), b.translate(shown)) for a, b in MERGES]
    pieces = sorted(pre_tokenizers.ByteLevel.alphabet()) + [a + b for a, b in merges]
    tokenizer = Tokenizer(models.BPE({piece: n for n, piece in enumerate(pieces)}, merges))
    split = variant == "agent"
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=split)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>", "<|mel|>"])
    tokenizer.add_tokens([AddedToken("<|semantic|>", special=False)])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return tokenizer.get_vocab()
