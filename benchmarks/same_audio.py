"""Whether another checkout makes the same seeded audio, for each engine and precision.

    python -m benchmarks.same_audio OTHER_CHECKOUT [ENGINE ...]

Kokoro has its real weights, and the others small seeded ones. The exit status is 1 if any differs.
"""

import argparse
import hashlib
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from sonorant.audio.clip import Clip
from sonorant.engines.catalogue import find_model
from sonorant.engines.interface import Prepare, Reference, Result, Speak
from tests.support.driving import Driven, prepared, segment

ROOT = Path(__file__).parents[1]
ENGINES = ("kokoro", "fish", "cosyvoice", "higgs")
TEXTS = ("Nobody in the village could remember the old mill.", "It stood by the river, alone.")
# Each is a precision, whether to use the native kernels, and a quantisation.
KOKORO_MODES = ("auto native none", "fp32 native none", "bf16 native none")
LANGUAGE_MODEL_MODES = (
    *(f"auto native {quantize}" for quantize in ("none", "int8")),
    *(f"fp32 torch {quantize}" for quantize in ("none", "int8")),
    "bf16 torch none",
)


def print_digests(source: str, modes: list[str]) -> None:
    """A line for each mode: the digests of the default voice's audio and of a cloned voice's."""
    for mode in modes:
        precision, kernels, quantize = mode.split()
        engine = find_model(source).load("cpu", precision, kernels == "native", quantize)
        plain = Driven(engine, Speak(prepared(engine), seed=1), *TEXTS).finish().samples
        # Random weights make a moment of noise, which is too short for a reference.
        sound = plain if source == "kokoro" else np.resize(plain, 3 * engine.sample_rate)
        reference = Reference(Clip(sound, engine.sample_rate), tuple(map(segment, TEXTS)))
        events = Driven(engine, Prepare((reference,))).finish().events
        voice = next(event.value for event in events if isinstance(event, Result))
        cloned = Driven(engine, Speak(voice, seed=2), *reversed(TEXTS)).finish().samples
        print(*(hashlib.sha256(audio.tobytes()).hexdigest()[:12] for audio in (plain, cloned)))


def digests_in(checkout: Path, source: str, modes: tuple[str, ...]) -> list[str]:
    path = os.pathsep.join(map(str, (checkout / "service", checkout / "client", ROOT)))
    call = f"from benchmarks.same_audio import print_digests; print_digests({source!r}, {modes!r})"
    environment = os.environ | {"PYTHONPATH": path}
    output = subprocess.check_output([sys.executable, "-c", call], env=environment, text=True)
    return output.splitlines()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("engines", nargs="*", default=ENGINES)
    arguments = parser.parse_args()
    same = True
    for name in arguments.engines:
        with TemporaryDirectory() as folder:
            source, modes = name, KOKORO_MODES
            if name != "kokoro":
                small = import_module(f"tests.support.{name}.small_checkpoint")
                source, modes = str(small.save_small_checkpoint(Path(folder))), LANGUAGE_MODEL_MODES
            both = [digests_in(each.resolve(), source, modes) for each in (ROOT, arguments.other)]
        for mode, ours, theirs in zip(modes, *both, strict=True):
            print(f"{name:<10}{mode:<18}{ours}  {'same' if ours == theirs else f'not {theirs}'}")
            same &= ours == theirs
    sys.exit(not same)


if __name__ == "__main__":
    main()
