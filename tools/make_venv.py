"""Makes .venv, and installs the build of torch that suits this machine. `make install` runs it.

On Linux, pip alone would fetch the CUDA build, which is fourteen times the size of the CPU one.
`TORCH_INDEX` names an index to take torch from, in place of this script's choice.
"""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.request import Request, urlopen

ROOT = Path(__file__).resolve().parents[1]
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
CUDA_INDEX = "https://download.pytorch.org/whl/cu130"
CPU_BUILD, CUDA_BUILD = "for the CPU (under 200 MB)", "with CUDA (about 3 GB)"
PROBE_SECONDS = 4


def has_nvidia_gpu() -> bool:
    with suppress(OSError, subprocess.SubprocessError):
        return b"GPU " in subprocess.check_output(["nvidia-smi", "-L"], timeout=30)
    return False


def is_reachable(index: str) -> bool:
    """pip would retry for minutes."""
    with suppress(OSError), urlopen(Request(f"{index}/torch/"), timeout=PROBE_SECONDS):
        return True
    return False


def choose(pip: list[str], version: str) -> tuple[str, list[str]]:
    """Which build it is, and pip's arguments for it."""
    torch = f"torch=={version}"
    if index := os.environ.get("TORCH_INDEX"):
        return "from TORCH_INDEX", ["--index-url", index, torch]
    if sys.platform != "linux":  # Elsewhere the usual index has the CPU build.
        if sys.platform == "win32" and has_nvidia_gpu():
            return CUDA_BUILD, ["--index-url", CUDA_INDEX, torch]
        return CPU_BUILD, [torch]
    if has_nvidia_gpu():
        return CUDA_BUILD, [torch]
    # pip may have been set up with a mirror or a folder that has the CPU build.
    if f"{version}+cpu" in _output_of([*pip, "index", "versions", "torch"]):
        return CPU_BUILD, [f"{torch}+cpu"]
    if is_reachable(CPU_INDEX):
        return CPU_BUILD, ["--index-url", CPU_INDEX, torch]
    reason = f"because {CPU_INDEX} cannot be reached; TORCH_INDEX can name a mirror of it"
    return f"{CUDA_BUILD}, {reason}", [torch]


def install_torch(pip: list[str]) -> None:
    (version,) = re.findall(r"^torch==(\S+)", (ROOT / "requirements.lock").read_text(), re.M)
    if f"Version: {version}" in _output_of([*pip, "show", "torch"]):
        return
    build, arguments = choose(pip, version)
    print(f"Fetching torch {version} {build}.", flush=True)
    # Its dependencies come with Sonorant's, since torch's own index may lack the locked versions.
    if subprocess.run([*pip, "install", "--no-deps", *arguments]).returncode:
        sys.exit(
            f"torch {version} was not installed. It has builds for Linux on x86-64 and 64-bit Arm, "
            "macOS 14 or later on Apple silicon, and Windows on x86-64."
        )


def _output_of(command: list[str]) -> str:
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout


def main() -> None:
    folder = ROOT / ".venv"
    scripts = folder / ("Scripts" if sys.platform == "win32" else "bin")
    if not any(scripts.glob("pip*")):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    install_torch([str(scripts / "python"), "-m", "pip", "--disable-pip-version-check"])


if __name__ == "__main__":
    main()
