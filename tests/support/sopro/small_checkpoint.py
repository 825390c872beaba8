"""Sopro checkpoints in the published layout, with seeded weights."""

import json
import zlib
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import sentencepiece
import torch
from safetensors.torch import save_file

from sonorant.engines.torchaudio_shim import import_with_torchaudio

sopro = import_with_torchaudio("sopro")

TOKENS_A_SECOND = 24_000 / 1024
SENTENCES = Path(__file__).parents[1] / "sentences.txt"
SMALL = {
    "model": {
        **dict.fromkeys(["latent_dim", "cond_hidden_dim", "ar_model_dim", "acoustic_dit_dim"], 32),
        **dict.fromkeys(["ar_heads", "acoustic_dit_heads"], 2),
        **dict.fromkeys(["ar_blocks", "acoustic_dit_depth"], 1),
        "acoustic_dit_dim_head": 16,
        "semantic_vocab_size": 175,
        "text_vocab_size": 256,
    },
    "semantic_encoder": {"d_model": 32, "layers": 1, "ffn_dim": 32, "fsq_levels": [7, 5, 5]},
    "speaker_encoder": {"stem_channels": 16, "stage_channels": [16], "blocks_per_stage": [1]},
    "vocoder": {"dim": 32, "intermediate_dim": 32, "num_layers": 2, "block_lookaheads": [3, 3]},
}


def save_small_checkpoint(folder, turn_tokens=40, sizes=SMALL):
    """Every turn has `turn_tokens` tokens, or never ends if that is None.

    With `sizes={}`, the networks have the package's default sizes.
    """
    folder = Path(folder)
    config = sopro.SoproConfig.from_dict(sizes)
    config.model = replace(
        config.model, acoustic_mel_mean=[-1.0] * 100, acoustic_mel_std=[2.0] * 100
    )
    if turn_tokens:
        config.generation.min_seconds = (turn_tokens + 0.5) / TOKENS_A_SECOND
    (folder / "config.json").write_text(json.dumps(config.to_dict()))
    model = _seeded(sopro.model.SoproModel(config.model))
    # The package forbids the end before `min_seconds`. This makes it certain from then on.
    model["ar_prior.token_head.bias"][config.model.semantic_eos_id] = 99 if turn_tokens else -99
    files = {
        "model": model,
        "semantic_encoder": _seeded(sopro.model.SemanticEncoder(config.semantic_encoder)),
        "speaker_encoder": _seeded(sopro.model.SpeakerEncoder(config.speaker_encoder)),
        "vocoder": _with_syllables(_seeded(sopro.model.Vocoder(config.vocoder))),
    }
    for name, tensors in files.items():
        save_file(tensors, folder / f"{name}.safetensors")
    (folder / "tokenizer.model").write_bytes(_tokenizer(config.model.text_vocab_size))
    return folder


def _seeded(module):
    """Every parameter is random, so that none hides a mistake by being zero or tiny."""
    for name, parameter in module.requires_grad_(False).named_parameters():
        parameter.normal_(generator=torch.Generator().manual_seed(zlib.crc32(name.encode())))
        if parameter.ndim == 1:
            parameter.mul_(0.1).add_("norm" in name and "bias" not in name)
        elif not name.endswith("emb.weight"):
            parameter.mul_(parameter[0].numel() ** -0.5)
    return {name: tensor.contiguous() for name, tensor in module.state_dict().items()}


def _with_syllables(vocoder):
    """Make the loudness swell and fade, because the package waits for an onset before it speaks."""
    embed, head = vocoder["backbone.embed.weight"], vocoder["head.out.weight"]
    embed[:] = (embed - embed.mean(1, keepdim=True))[..., :1]  # An average over seven frames.
    magnitudes = len(head) // 2
    head[:magnitudes] = 2 * head[0] + 0.2 * head[:magnitudes]
    return vocoder


def _tokenizer(most_pieces):
    written = BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES.read_text(encoding="utf-8").splitlines()),
        model_writer=written,
        model_type="bpe",
        vocab_size=most_pieces,
        hard_vocab_limit=False,
        user_defined_symbols=list(sopro.text.LANGUAGE_TAGS.values()),
        minloglevel=2,
    )
    return written.getvalue()
