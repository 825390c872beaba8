"""Each algorithm's time for each shape of Kokoro's convolutions. `arithmetic.py` follows it.

    python -m benchmarks.convolutions [FRAMES]

A window of FRAMES (the engine's usual by default), with Snake and a residual. Six layers of each
shape follow one another, so that their weights compete for the cache as they do in the network.
Times are the best of five.
"""

import sys
import time

import torch

from sonorant.engines.allocator import keep_freed_memory
from sonorant.engines.kernels import load_kernels
from sonorant.engines.kokoro.streaming import WINDOW
from sonorant.engines.nn.fft_conv import FftConv
from sonorant.engines.nn.fused_conv import Activation, Conv
from sonorant.engines.nn.native import IntegerConv

SHAPES = [(1024, 3, 1)] + [(256, n, 20) for n in (3, 7, 11)] + [(128, n, 120) for n in (3, 7, 11)]
"""Channels, taps, and rows in a frame. The first is the decoder's."""
DILATIONS = (1, 1, 3, 1, 5, 1)
SIZES = (0, 16, 32, 64)


def milliseconds(convs: list[Conv], choices: list[list], x: torch.Tensor) -> list[float]:
    """For each choice of kernels. They take turns, so that a slow spell hits all alike."""
    ones = torch.ones(x.shape[1])
    activation, times = Activation((ones, 0 * ones), ones), [[] for _ in choices]
    for _ in range(5):
        for kernels, taken in zip(choices, times, strict=True):
            y, began = x, time.perf_counter()
            for conv, kernel in zip(convs, kernels, strict=True):
                conv.kernel = kernel
                y = conv(y, activation, x)
            taken.append(1000 * (time.perf_counter() - began) / len(convs))
    return [min(taken) for taken in times]


def main() -> None:
    frames = int(sys.argv[1]) if len(sys.argv) > 1 else WINDOW
    keep_freed_memory()
    kernels, _ = load_kernels()
    makers = {
        f"int{bits}": lambda conv, size, bits=bits: IntegerConv(
            kernels, conv.weight, conv.bias, bits, conv.dilation, size
        )
        for bits in ((16, 8) if kernels.has_int8 else (16,))
    }
    makers["torch"] = lambda conv, size: FftConv(conv, size) if size else None
    threads = torch.get_num_threads()
    print(f"{kernels.variant}, {threads} thread(s). Milliseconds a layer, by FFT size {SIZES}")
    for channels, taps, rows in SHAPES:
        convs = [Conv(channels, channels, taps, each if rows > 1 else 1) for each in DILATIONS]
        for conv in convs:
            conv.weight.normal_(std=(channels * taps) ** -0.5)
            conv.bias.zero_()
        x, sizes = torch.randn(frames * rows, channels), SIZES if rows > 1 else SIZES[:2]
        print(f"{channels:5} x {taps:<3}", end="")
        for name, make in makers.items():
            times = milliseconds(convs, [[make(c, size) for c in convs] for size in sizes], x)
            print(f" | {name}", *(f"{each:6.2f}" for each in times), end="", flush=True)
        print()


if __name__ == "__main__":
    with torch.no_grad():
        main()
