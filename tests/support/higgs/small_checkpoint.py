"""A small checkpoint folder with seeded weights, saved by transformers in the published layout.

Random weights would end a turn at random, so two channels of the hidden state are set aside: no
layer writes to them, and only the markers' logits read them. One holds the markers down, and the
other ends a turn after a frame whose first code is a multiple of `turn_frames`.
"""

from pathlib import Path

import numpy as np
import torch
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import (
    HiggsAudioV2Config,
    HiggsAudioV2ForConditionalGeneration,
    HiggsAudioV2TokenizerConfig,
)

from sonorant.engines.higgs.codec import CODEBOOKS, import_codec_class
from sonorant.engines.higgs.prompt import BEGIN, CHOICES, END
from tests.support.seeding import named_noise

ENDING, HOLDING = 0, 1
RATIOS = [8, 5, 4, 2, 3]
CONTROLS = ["begin_of_text", "start_header_id", "end_header_id", "eot_id", "scene_desc_start"]
CONTROLS += ["scene_desc_end", "audio_out_bos", "AUDIO_OUT", "reserved_special_token_6"]
# The last three show where the text is cut into pieces before it is merged.
MERGES = [("t", "h"), ("th", "e"), ("Ġ", "the"), ("e", "r"), ("Ċ", "Ċ"), (".", "ĊĊ"), (":", "Ġ")]
PIECES = r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def save_small_checkpoint(folder, turn_frames=12):
    """Turns last about `turn_frames` frames. With None they never end."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    ids = save_tokenizer(folder)
    config = HiggsAudioV2Config(
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        head_dim=16,
        num_attention_heads=4,
        num_key_value_heads=2,
        vocab_size=288,
        codebook_size=CHOICES,
        **token_ids(ids),
    )
    model = seeded(HiggsAudioV2ForConditionalGeneration(config, use_text_head=True))
    _wire(model.state_dict(), turn_frames)
    model.bfloat16().save_pretrained(folder)
    small_codec().save_pretrained(folder / "audio_tokenizer")
    return folder


def token_ids(ids):
    return {
        "pad_token_id": ids["<|eot_id|>"],
        "eos_token_id": ids["<|eot_id|>"],
        "audio_token_id": ids["<|AUDIO_OUT|>"],
        "audio_bos_token_id": ids["<|audio_out_bos|>"],
        "audio_delay_token_id": ids["<|reserved_special_token_6|>"],
    }


def codec_config(acoustic=None, semantic=None, **others):
    """The published codec's config, but for the sizes given."""
    ratios = {"downsampling_ratios": RATIOS, "upsampling_ratios": RATIOS}
    return HiggsAudioV2TokenizerConfig(
        target_bandwidths=[0.5, 1, 1.5, 2],
        acoustic_model_config={"model_type": "dac", **ratios, **(acoustic or {})},
        semantic_model_config={"model_type": "hubert", **(semantic or {})},
        **others,
    )


def small_codec():
    acoustic = {"encoder_hidden_size": 2, "decoder_hidden_size": 64, "hidden_size": 16}
    semantic = {"hidden_size": 16, "intermediate_size": 32, "conv_dim": [8] * 7}
    semantic |= {"num_hidden_layers": 2, "num_attention_heads": 2}
    semantic |= {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
    codec = seeded(import_codec_class()(codec_config(acoustic, semantic, codebook_dim=8)))
    # At the level of speech, and with residual branches that do not magnify rounding.
    for name, tensor in codec.acoustic_decoder.state_dict().items():
        tensor *= 0.03 if name.startswith("conv2") else 0.3 if "conv2" in name else 1
    return codec


def seeded(module):
    """Every tensor, since those that start as zeros or ones would hide a mistake."""
    for name, tensor in module.state_dict().items():
        noise = named_noise(name, tensor.shape)
        if name.endswith(("norm.weight", "alpha")):
            values = 1 + 0.2 * noise
        elif "embed" in name.rpartition("layers")[2] or tensor.ndim == 1:
            values = 0.25 * noise
        else:
            values = (2 if "head" in name else 1) * noise / np.sqrt(tensor[0].numel())
        tensor.copy_(torch.from_numpy(values))
    return module.eval()


def _wire(tensors, turn_frames):
    for name, tensor in tensors.items():
        if name.endswith(("o_proj.weight", "down_proj.weight")):
            tensor[:2] = 0
    tensors["model.norm.weight"][:2] = 4
    codes = tensors["model.embed_audio_tokens.embed_audio_tokens.weight"]
    codes = codes.view(CODEBOOKS, CHOICES, -1)
    head = tensors["audio_lm_head.weight"].view(CODEBOOKS, CHOICES, -1)
    codes[..., :2] = head[..., :2] = 0
    codes[0, :, HOLDING] = 2
    head[:, [BEGIN, END], HOLDING] = -8
    head[0, END, ENDING] = 16
    if turn_frames:
        codes[0, :BEGIN:turn_frames, ENDING] = 2


def save_tokenizer(folder):
    pieces = sorted(pre_tokenizers.ByteLevel.alphabet()) + [a + b for a, b in MERGES]
    tokenizer = Tokenizer(models.BPE({piece: n for n, piece in enumerate(pieces)}, MERGES))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(PIECES), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([f"<|{name}|>" for name in CONTROLS])
    tokenizer.add_tokens([AddedToken("<|audio_eos|>", special=False)])
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer.get_vocab()
