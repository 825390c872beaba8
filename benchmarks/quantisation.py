"""What `--quantize` costs a trained language model, through our own decoder and kernels.

    python -m benchmarks.quantisation [--model REPOSITORY] [--windows N] [TEXT_FILE ...]

The model is a Llama-style one for text, whose quality can be measured without listening. It reads
the text in windows of 512 tokens. Each way of storing its weights is compared with fp32.
The last, "plain int4", has 4 bits in all of a layer's matrices, and shows why ours does not.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, kl_div, rms_norm
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.texts import ENGLISH
from sonorant.engines.interface import LoadOptions
from sonorant.engines.lm import native
from sonorant.engines.lm.backend import Backend, choose_backend
from sonorant.engines.lm.decoder import LayerWeights, ModelArgs, interleave_halves, precompute_rope

WINDOW = 512
FP32 = LoadOptions("", device="cpu", precision="fp32")
MODES = {
    "bf16": LoadOptions("", device="cpu"),
    "fp16": LoadOptions("", device="cpu", precision="fp16"),
    "int8": LoadOptions("", device="cpu", quantize="int8"),
    "int4": LoadOptions("", device="cpu", quantize="int4"),
}


def layer_weights(model) -> Iterator[LayerWeights]:
    for layer in model.model.layers:
        attention, mlp = layer.self_attn, layer.mlp
        rotated = torch.cat([attention.q_proj.weight, attention.k_proj.weight])
        yield LayerWeights(
            attention_norm=layer.input_layernorm.weight,
            qkv=torch.cat(
                [interleave_halves(rotated, attention.head_dim), attention.v_proj.weight]
            ),
            qkv_bias=None,
            out=attention.o_proj.weight,
            feed_forward_norm=layer.post_attention_layernorm.weight,
            gate=mlp.gate_proj.weight,
            up=mlp.up_proj.weight,
            down=mlp.down_proj.weight,
        )


def logits(model, backend: Backend, windows: Tensor) -> Tensor:
    """From [windows, WINDOW] tokens to [windows * WINDOW, vocabulary]."""
    config = model.config
    args = ModelArgs(
        layers=config.num_hidden_layers,
        dim=config.hidden_size,
        heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads,
        head_dim=config.head_dim,
        hidden=config.intermediate_size,
        norm_eps=config.rms_norm_eps,
    )
    rope_table = precompute_rope(WINDOW, args.head_dim, config.rope_parameters["rope_theta"])
    decoder = backend.decoder(args, layer_weights(model), rope_table)
    inputs = model.model.embed_tokens(windows)
    hidden = torch.cat([decoder(x[None], [decoder.new_cache()])[0] for x in inputs])
    normed = rms_norm(hidden, [args.dim], model.model.norm.weight, args.norm_eps)
    return backend.projection(model.lm_head.weight)(normed)


def report(name: str, found: Tensor, exact: Tensor, targets: Tensor) -> None:
    perplexity = cross_entropy(found, targets).exp()
    both = found.log_softmax(-1), exact.log_softmax(-1)
    divergence = kl_div(*both, reduction="batchmean", log_target=True)
    unchanged = (found.argmax(-1) == exact.argmax(-1)).float().mean()
    print(f"{name:<12}{perplexity:>12.2f}{divergence:>16.4f}{unchanged:>22.1%}", flush=True)


def read_tokens(repository: str, text: str, most_windows: int) -> tuple[Tensor, Tensor]:
    """Whole windows of the text's tokens, and the token that follows each."""
    tokens = torch.tensor(AutoTokenizer.from_pretrained(repository).encode(text, verbose=False))
    count = min((len(tokens) - 1) // WINDOW, most_windows) * WINDOW
    return tokens[:count].view(-1, WINDOW), tokens[1 : count + 1]


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--windows", type=int, default=4, help="the most to read")
    options = parser.parse_args()
    text = " ".join([file.read_text("utf-8").strip() for file in options.files] or ENGLISH)
    windows, targets = read_tokens(options.model, text, options.windows)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)

    exact = logits(model, choose_backend(FP32), windows)
    # The model's own code must agree, or the figures below would be those of another model.
    torch.testing.assert_close(exact[:WINDOW], model(windows[:1]).logits[0], atol=0.01, rtol=0)
    print(f"{len(targets)} tokens\n{'perplexity':>24}   KL divergence  best token unchanged")
    report("fp32", exact, exact, targets)
    for name, mode in MODES.items():
        report(name, logits(model, choose_backend(mode), windows), exact, targets)
    with patch.object(native, "SENSITIVE_BITS", 4):
        found = logits(model, choose_backend(MODES["int4"]), windows)
    report("plain int4", found, exact, targets)


if __name__ == "__main__":
    main()
