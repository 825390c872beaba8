"""Builds the kernels, once for each instruction set. It needs only the standard library.

    python native/build.py

That builds into the source tree whatever is out of date. `CXX` names the compiler, which may be
one for another machine:

    CXX=aarch64-linux-gnu-g++ python native/build.py --machine aarch64 --output build/aarch64

A variant that cannot be built is left out, unless `SONORANT_REQUIRE_KERNELS` is set.
"""

import argparse
import hashlib
import json
import os
import platform
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

SOURCES = Path(__file__).resolve().parent
IN_PLACE = SOURCES.parent / "service" / "sonorant" / "lib"
MANIFEST = "manifest.json"
TIMEOUT_SECONDS = 600


class Variant(NamedTuple):
    name: str
    machine: str
    """As `uname -m` prints it, so that "arm64" is a Mac and the others are Linux."""
    needs: str
    """What the processor must have, as `torch.cpu.get_capabilities()` names it."""
    flags: str

    def extended(self, name: str, needs: str, flags: str) -> "Variant":
        return Variant(name, self.machine, f"{self.needs} {needs}", f"{self.flags} {flags}")

    @property
    def file(self) -> str:
        return f"libsonorant-{self.name}.so"


# The tuning is for AMD's Zen, where the kernels are measured. It decides which multiplications are
# fused with additions, so another tuning changes the last bits of the decoder's results.
AVX2 = Variant("avx2", "x86_64", "avx2 fma3", "-mavx2 -mfma -mtune=znver2")
AVX512 = AVX2.extended(
    "avx512",
    "avx512_f avx512_bw avx512_dq avx512_vl",
    "-mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512",
)
# The convolutions' inner loop needs all 32 registers, and GCC's early scheduling would spill some.
NEON = Variant("neon", "aarch64", "neon", "-march=armv8-a -mtune=cortex-a72 -fno-schedule-insns")
# The fastest comes first: the server loads the first that its processor can run.
VARIANTS = (
    AVX512.extended("avx512-bf16", "avx512_vnni avx512_bf16", "-mavx512vnni -mavx512bf16"),
    AVX512.extended("avx512-vnni", "avx512_vnni", "-mavx512vnni"),
    AVX2.extended("avx-vnni", "avx_vnni", "-mavxvnni"),
    AVX512,
    AVX2,
    NEON.extended("neon-dotprod", "dot", "-march=armv8.2-a+dotprod -mtune=cortex-a76"),
    NEON,
    Variant("neon-dotprod", "arm64", "neon dot", "-mcpu=apple-m1"),
)

COMPILE_FLAGS = (
    *("-std=c++17", "-O3", "-fPIC", "-fvisibility=hidden", "-fno-exceptions", "-fopenmp-simd"),
    # Not -ffast-math: loading such a library changes how the whole process rounds.
    *("-fno-math-errno", "-fno-trapping-math", "-ffinite-math-only", "-fno-signed-zeros"),
)
# torch ships a libgomp under this name, and the loader reuses a library that is already loaded.
LINUX_LINK_FLAGS = ("-shared", "-Wl,--as-needed,--no-undefined", "-l:libgomp.so.1")
# A Mac has no OpenMP to link. Its functions are found at run time, in the one that torch ships.
MAC_LINK_FLAGS = ("-dynamiclib", "-Wl,-undefined,dynamic_lookup")


class BuildError(Exception):
    """Its text is all that the compiler said."""

    @property
    def summary(self) -> str:
        lines = str(self).splitlines()
        return next((line for line in lines if "error" in line.lower()), lines[0])

    @property
    def is_in_our_code(self) -> bool:
        return bool(re.search(r"\.(cpp|h):\d+:\d+: error", str(self)))


def variants_for(machine: str | None = None) -> list[Variant]:
    """Those for an architecture, by default this one, whether or not this processor runs them."""
    is_apple_silicon = (sys.platform, platform.machine()) == ("darwin", "arm64")
    if machine is None and (sys.platform == "linux" or is_apple_silicon):
        machine = platform.machine()
    return [variant for variant in VARIANTS if variant.machine == machine]


def build(folder: Path, machine: str | None = None) -> dict[str, BuildError | None]:
    """Bring `folder` up to date, and return each variant's error, or None if it is built.

    The manifest that it leaves there tells the server what each variant needs, its checksum, and
    why one is missing.
    """
    variants = variants_for(machine)
    folder.mkdir(parents=True, exist_ok=True)
    digest = _digest()
    checksums = _built_checksums(folder, digest)
    for library in list(folder.glob("*.so")):
        if checksums.get(library.name) != _sha256(library):
            library.unlink()
    # Each file is finished under another name and then moved, so none is ever seen half written.
    with TemporaryDirectory(dir=folder) as work, ThreadPoolExecutor(os.cpu_count()) as pool:
        errors = list(pool.map(lambda variant: _update(variant, Path(work), folder), variants))
        entries = [
            {
                "name": variant.name,
                "file": variant.file,
                "needs": variant.needs.split(),
                "error": error and error.summary,
                "sha256": None if error else _sha256(folder / variant.file),
            }
            for variant, error in zip(variants, errors, strict=True)
        ]
        manifest = Path(work, MANIFEST)
        manifest.write_text(json.dumps({"digest": digest, "variants": entries}, indent=2))
        manifest.replace(folder / MANIFEST)
    if os.environ.get("SONORANT_REQUIRE_KERNELS") and any(errors):
        raise next(filter(None, errors))
    return {variant.name: error for variant, error in zip(variants, errors, strict=True)}


def _update(variant: Variant, work: Path, folder: Path) -> BuildError | None:
    library = folder / variant.file
    if library.exists():
        return None
    objects = {cpp: work / f"{variant.name}-{cpp.stem}.o" for cpp in sorted(SOURCES.glob("*.cpp"))}
    link_flags = MAC_LINK_FLAGS if variant.machine == "arm64" else LINUX_LINK_FLAGS
    try:
        for source, output in objects.items():
            _run_compiler(*COMPILE_FLAGS, *variant.flags.split(), "-c", source, "-o", output)
        _run_compiler(*objects.values(), *link_flags, "-o", work / variant.file)
    except BuildError as error:
        return error
    (work / variant.file).replace(library)
    return None


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX", "")) or ["c++"]


def _run_compiler(*arguments: str | Path) -> None:
    command = [*_compiler(), *arguments]
    try:
        run = subprocess.run(command, capture_output=True, timeout=TIMEOUT_SECONDS)
    except OSError as error:
        raise BuildError(f"no C++ compiler ({command[0]}: {error.strerror})") from error
    except subprocess.TimeoutExpired as error:
        raise BuildError(f"{command[0]} took more than {TIMEOUT_SECONDS} s") from error
    if run.returncode:
        raise BuildError(run.stderr.decode(errors="replace").strip() or f"{command[0]} failed")


def _digest() -> str:
    """Of all that the libraries are made from. The flags are in this file."""
    sources = (*SOURCES.glob("*.cpp"), *SOURCES.glob("*.h"), SOURCES / "build.py")
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _built_checksums(folder: Path, digest: str) -> dict[str, str]:
    """Of each library that the manifest lists, unless they were built from other sources."""
    try:
        manifest = json.loads((folder / MANIFEST).read_text())
        checksums = {entry["file"]: entry["sha256"] for entry in manifest["variants"]}
        return checksums if manifest["digest"] == digest else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def main(arguments: Sequence[str] = ()) -> None:
    """It fails on a mistake in the C++, but not for a compiler that is missing or too old."""
    parser = argparse.ArgumentParser(description="Builds the native kernels.")
    parser.add_argument("--machine", choices=sorted({variant.machine for variant in VARIANTS}))
    parser.add_argument("--output", type=Path, default=IN_PLACE)
    options = parser.parse_args(arguments)
    for name, error in build(options.output, options.machine).items():
        if error and error.is_in_our_code:
            sys.exit(str(error))
        if error:
            print(f"The {name} kernels are left out: {error.summary}", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1:])
