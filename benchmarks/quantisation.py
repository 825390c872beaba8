"""What `--quantize` costs a trained language model, through our own decoder and kernels.

    python -m benchmarks.quantisation [--model REPOSITORY] [--windows N] [TEXT_FILE ...]

The model is a Llama-style one for text, whose quality can be measured without listening. It reads
the text in windows of 512 tokens. Each way of storing its weights is compared with fp32.
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, kl_div
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.texts import ENGLISH
from sonorant.engines.hub import fetch_file
from sonorant.engines.interface import LoadOptions
from sonorant.engines.lm.backend import Backend, choose_backend
from sonorant.engines.lm.llama import read_decoder, take_layer
from sonorant.engines.weights import Weights

WINDOW = 512
FP32 = LoadOptions("", device="cpu", precision="fp32")
MODES = {
    "bf16": LoadOptions("", device="cpu"),
    "fp16": LoadOptions("", device="cpu", precision="fp16"),
    "int8": LoadOptions("", device="cpu", quantize="int8"),
}


def logits(model, path: Path, backend: Backend, windows: Tensor) -> Tensor:
    """From [windows, WINDOW] tokens to [windows * WINDOW, vocabulary]."""
    args, rope_table = read_decoder(path, model.config, WINDOW)
    weights = Weights(path, backend.device)
    layers = [take_layer(weights, f"model.layers.{n}", args, backend) for n in range(args.layers)]
    decoder = backend.decoder(args, layers, rope_table)
    inputs = model.model.embed_tokens(windows)
    hidden = torch.cat([decoder(x[None], [decoder.new_cache()])[0] for x in inputs])
    return backend.head(model.model.norm.weight, args.norm_eps, model.lm_head.weight)(hidden)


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
    source = Path(options.model) if Path(options.model).is_dir() else options.model
    path = fetch_file(LoadOptions(source), "model.safetensors")

    exact = logits(model, path, choose_backend(FP32), windows)
    # The model's own code must agree, or the figures below would be those of another model.
    torch.testing.assert_close(exact[:WINDOW], model(windows[:1]).logits[0], atol=0.01, rtol=0)
    print(f"{len(targets)} tokens\n{'perplexity':>24}   KL divergence  best token unchanged")
    report("fp32", exact, exact, targets)
    for name, mode in MODES.items():
        report(name, logits(model, path, choose_backend(mode), windows), exact, targets)


if __name__ == "__main__":
    main()
