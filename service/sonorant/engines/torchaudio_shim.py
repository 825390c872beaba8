"""Importing code that imports torchaudio: Sopro's package, and transformers' codec for Higgs.

They use only its resampler and mel filters, which are plain Python. But torchaudio's usual wheel
also loads a library that links CUDA, so beside a CPU-only torch it cannot be imported at all.
"""

import math
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from types import ModuleType, SimpleNamespace

import torch
from torch import Tensor
from torch.nn.functional import conv1d, pad

ZERO_CROSSINGS = 6
ROLLOFF = 0.99


def import_with_torchaudio(name: str) -> ModuleType:
    """Import a module that imports torchaudio, whether that is whole, cannot load, or is absent.

    If it is absent, the module gets a stand-in that can only resample.
    """
    if find_spec("torchaudio"):
        _import_torchaudio()
        return import_module(name)
    sys.modules["torchaudio"] = _module("torchaudio", functional=SimpleNamespace(resample=resample))
    try:
        return import_module(name)
    finally:
        del sys.modules["torchaudio"]  # Or other libraries would take it for the real one.


def _import_torchaudio() -> None:
    try:
        import_module("torchaudio")
    except (OSError, RuntimeError):  # No CUDA libraries, or those of another major version.
        # This module loads the library. The rest of torchaudio imports only these names from it.
        sys.modules["torchaudio._extension"] = _module(
            "torchaudio._extension",
            _IS_TORCHAUDIO_EXT_AVAILABLE=False,
            fail_if_no_align=lambda function: function,
        )
        import_module("torchaudio")


def _module(name: str, **contents: object) -> ModuleType:
    module = module_from_spec(ModuleSpec(name, None))
    vars(module).update(contents)
    return module


def resample(samples: Tensor, rate: int, new_rate: int) -> Tensor:
    """A Hann-windowed sinc along the last axis, with torchaudio's default width and cutoff.

    Higgs's codec was trained on audio from this filter, and soxr's is much steeper.
    """
    down, up = rate // math.gcd(rate, new_rate), new_rate // math.gcd(rate, new_rate)
    cutoff = ROLLOFF * min(1, up / down)
    reach = math.ceil(ZERO_CROSSINGS / cutoff)
    phases = torch.arange(up, dtype=torch.float64)[:, None] * down / up
    crossings = cutoff * (torch.arange(-reach, reach + down) - phases)
    window = (crossings / ZERO_CROSSINGS).clamp(-1, 1).mul(math.pi / 2).cos().square()
    taps = (cutoff * crossings.sinc() * window).to(samples)
    padded = pad(samples.reshape(-1, 1, samples.shape[-1]), (reach, reach + down))
    by_phase = conv1d(padded, taps[:, None], stride=down)  # (batch, up, time)
    resampled = by_phase.mT.reshape(*samples.shape[:-1], -1)
    return resampled[..., : math.ceil(samples.shape[-1] * up / down)]
