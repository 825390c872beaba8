"""The servers that a benchmark compares, and having them take turns."""

import argparse
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from benchmarks.server import ROOT, RunningServer, running_server

T = TypeVar("T")

PRESETS = {
    "default": "",
    "baseline": "",
    "avx2": "SONORANT_KERNELS=avx2",
    "int16": "SONORANT_PRECISION=int16",
    "fp32": "SONORANT_PRECISION=fp32",
    "no-compile": "SONORANT_COMPILE=0",
    "long-spin": "GOMP_SPINCOUNT=300000",  # libgomp's own default
}
SETTLE_SECONDS = 0.1
"""A side's threads spin for a moment after their last work, which would slow the next side."""


def parser_with_sides(description: str | None) -> argparse.ArgumentParser:
    """Parse with `parse_known_args`: what is left over goes to every `sonorant serve`."""
    parser = argparse.ArgumentParser(
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--baseline", type=checkout, metavar="CHECKOUT", help="another checkout")
    parser.add_argument(
        "--sides",
        nargs="+",
        metavar="SIDE",
        help=f"{', '.join(PRESETS)}, or this checkout with variables: NAME=VALUE[,NAME=VALUE]",
    )
    return parser


def checkout(name: str) -> Path:
    # Otherwise Python would fall back on the installed package, and compare it with itself.
    if not (Path(name) / "service" / "sonorant").is_dir():
        raise argparse.ArgumentTypeError(f"{name} is not a checkout of Sonorant")
    return Path(name)


@contextmanager
def running_sides(
    names: Sequence[str], baseline: Path | None, flags: Sequence[str]
) -> Iterator[dict[str, RunningServer]]:
    """A server for each side, started one after another so that each start is timed alone."""
    if unknown := [name for name in names if name not in PRESETS and "=" not in name]:
        raise SystemExit(f"unknown sides: {', '.join(unknown)}")
    if "baseline" in names and baseline is None:
        raise SystemExit("the side named baseline needs --baseline")
    if threads := os.environ.get("OMP_NUM_THREADS"):
        print(f"OMP_NUM_THREADS is {threads}, which the servers obey and ONNX Runtime does not")
    with ExitStack() as stack:
        servers = {}
        for name in names:
            pairs = filter(None, PRESETS.get(name, name).split(","))
            variables = dict(pair.split("=", 1) for pair in pairs)
            folder = baseline if name == "baseline" else ROOT
            server = running_server(*flags, checkout=folder, variables=variables)
            servers[name] = stack.enter_context(server)
        yield servers


def in_turn(sides: Mapping[T, Callable], inputs: Sequence) -> dict[T, list]:
    """Give each input to every side before the next, so that the machine's drift hits all alike."""
    results: dict[T, list] = {name: [] for name in sides}
    for index, item in enumerate(inputs):
        for name in list(sides)[:: -1 if index % 2 else 1]:
            time.sleep(SETTLE_SECONDS)
            results[name].append(sides[name](item))
    return results
