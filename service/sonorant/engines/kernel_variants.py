"""Finding and loading the variant of the kernel library that suits this processor."""

import ctypes
import hashlib
import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import torch

LIBRARIES = Path(__file__).parents[1] / "lib"
FORCED_VARIANT = "SONORANT_KERNELS"
REBUILD = "With a C++ compiler on PATH, run `make native` or reinstall with `pip --no-cache-dir`"
PLATFORMS = "Apple silicon, or Linux on 64-bit Arm or an x86-64 processor with AVX2"

Bindings = TypeVar("Bindings")


class KernelsUnavailable(Exception):
    """No variant of the library can be used. The text says why, and how to mend it."""


@dataclass(frozen=True)
class Variant:
    """The library for one instruction set, as the build's manifest describes it."""

    name: str
    file: str
    needs: list[str]
    error: str | None
    """Why the build left it out."""
    sha256: str | None

    def load(self) -> ctypes.CDLL:
        if self.error:
            raise KernelsUnavailable(f"the {self.name} variant was not built: {self.error}")
        path = LIBRARIES / self.file
        try:
            # Loading a library that is cut short would end the process with SIGBUS.
            if hashlib.sha256(path.read_bytes()).hexdigest() != self.sha256:
                raise KernelsUnavailable(f"{path} is damaged: it is not the file that was built")
            if sys.platform == "darwin":
                # There the library names no OpenMP, and takes the one whose symbols are global.
                openmp = Path(torch.__file__).parent / "lib" / "libomp.dylib"
                ctypes.CDLL(str(openmp), ctypes.RTLD_GLOBAL)
            return ctypes.CDLL(str(path))
        except OSError as error:
            raise KernelsUnavailable(f"the {self.name} variant cannot load: {error}") from error


def runnable_variants() -> list[Variant]:
    """Those that this processor can run, fastest first."""
    try:
        entries = json.loads((LIBRARIES / "manifest.json").read_text())["variants"]
        variants = [Variant(**entry) for entry in entries]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise KernelsUnavailable(f"they were not built ({error}). {REBUILD}") from error
    capabilities = torch.cpu.get_capabilities()
    return [each for each in variants if all(capabilities.get(need) for need in each.needs)]


def load_fastest(
    bind: Callable[[ctypes.CDLL, str], Bindings], find_fault: Callable[[Bindings], str | None]
) -> tuple[Bindings, str | None]:
    """The fastest variant that loads and has no fault, and what was wrong with a faster one."""
    variants = runnable_variants()
    if not variants:
        raise KernelsUnavailable(f"they need {PLATFORMS}")
    if forced := os.environ.get(FORCED_VARIANT):
        names = ", ".join(variant.name for variant in variants)
        variants = [variant for variant in variants if variant.name == forced]
        if not variants:
            raise KernelsUnavailable(f"{FORCED_VARIANT} is {forced!r}, and may be only: {names}")
    problem = None
    for variant in variants:
        try:
            if not (fault := find_fault(kernels := bind(variant.load(), variant.name))):
                return kernels, problem
            problem = problem or f"the {variant.name} variant fails its self-test: {fault}"
        except KernelsUnavailable as error:
            problem = problem or f"{error}. {REBUILD}"
    raise KernelsUnavailable(problem)
