"""The one policy on where a model runs, in which dtype, and whether on the native kernels.

Whatever "auto" picks must first pass `selftest`.
"""

import logging
import re

import torch

from sonorant.engines.interface import Precision
from sonorant.engines.kernel_variants import KernelsUnavailable
from sonorant.engines.kernels import Kernels, load_kernels
from sonorant.engines.selftest import device_fault, kernels_fault
from sonorant.errors import ModelError

logger = logging.getLogger(__name__)


def pick_device(name: str) -> torch.device:
    """The device that a user named.

    "auto" is the first GPU if it works, and else the CPU. It is never MPS, whose Conv1d is faulty.
    """
    wanted = name.strip().lower()
    if wanted == "auto":
        try:
            return _cuda_device(0) if torch.cuda.is_available() else torch.device("cpu")
        except ModelError as error:
            logger.warning("Using the CPU, because %s", error)
            return torch.device("cpu")
    if not re.fullmatch(r"cpu|mps|cuda(:[0-9]{1,3})?", wanted):
        raise ModelError(f"unknown device {name!r}: use auto, cpu, cuda, cuda:N or mps")
    if wanted.startswith("cuda"):
        return _cuda_device(int(wanted.partition(":")[2] or 0))
    if wanted == "mps" and not torch.backends.mps.is_available():
        raise ModelError("device 'mps' is not available: it needs macOS on Apple silicon")
    return torch.device(wanted)


def pick_dtype(device: torch.device, precision: Precision) -> torch.dtype:
    """The type that torch multiplies in: bfloat16 if asked for, or if allowed and fast here."""
    if precision == "bf16":
        return torch.bfloat16
    is_fast = precision != "fp32" and has_fast_bf16(device)
    return _if_sound(device, torch.bfloat16) if is_fast else torch.float32


def pick_lm_dtype(device: torch.device, precision: Precision) -> torch.dtype:
    """The same for a language model's matrices, which "auto" keeps in 16 bits on more hardware.

    They are most of its memory, and reading them is most of its time.
    """
    if precision == "fp16":
        return torch.float16
    if precision != "auto" or has_fast_bf16(device):
        return pick_dtype(device, precision)
    capabilities = torch.cpu.get_capabilities()  # These two are Arm's.
    if device.type == "cpu" and capabilities.get("bf16"):
        return _if_sound(device, torch.bfloat16)
    has_fp16 = device.type != "cpu" or capabilities.get("fp16_arith")
    return _if_sound(device, torch.float16) if has_fp16 else torch.float32


def pick_kernels(
    device: torch.device, precision: Precision = "auto", compile: bool = True, *, log: bool = True
) -> Kernels | None:
    """The native kernels, for a model that can use them, or None if torch must do the work.

    The integer precisions exist only on the kernels, so they are refused where others fall back.
    A model that asks twice passes `log=False` the second time, so that the outcome is logged once.
    """
    required = precision in ("int8", "int16")
    if device.type != "cpu" or not compile:
        if required:
            raise ModelError(f"precision {precision} needs the CPU and compiled kernels")
        return None
    try:
        kernels, problem = load_kernels(kernels_fault)
    except KernelsUnavailable as error:
        if required:
            raise ModelError(f"precision {precision} is not available: {error}") from error
        if log:
            cost = "Speech can take several times as long without the native kernels"
            logger.warning("%s: %s", cost, error)
        return None
    if precision == "int8" and not kernels.has_int8:
        cause = problem or "this one can do int16"
        raise ModelError(
            f"precision int8 needs a processor with AVX2 or Arm's dot products; {cause}"
        )
    if log and problem:
        logger.warning("Using the slower native kernels for %s: %s", kernels.variant, problem)
    elif log:
        logger.info("Using the native kernels for %s", kernels.variant)
    return kernels


def has_fast_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_tile"))
    return False


def _if_sound(device: torch.device, dtype: torch.dtype) -> torch.dtype:
    if fault := device_fault(device, dtype):
        logger.warning("Using float32, because %s fails on %s: %s", dtype, device, fault)
        return torch.float32
    return dtype


def _cuda_device(index: int) -> torch.device:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if index < count:
        device = torch.device("cuda", index)
        if fault := device_fault(device):
            raise ModelError(f"torch cannot run on {device}: {fault}")
        _configure_cudnn()
        return device
    if count or torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
        cause = f"torch finds {count} CUDA device(s), numbered from 0"
    else:
        cause = "this build of torch has no CUDA support"
    raise ModelError(f"device 'cuda:{index}' is not available: {cause}")


def _configure_cudnn() -> None:
    """These hold for the whole process."""
    # cuDNN's attention plans again for each new length, and decoding makes one at every step.
    torch.backends.cuda.enable_cudnn_sdp(False)
    # Otherwise float32 convolutions round to 10 bits of mantissa, and a seed's audio may vary.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.deterministic = True
