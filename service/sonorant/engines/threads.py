"""How many threads torch and the native kernels compute on, and how those threads wait for work."""

import ctypes
import os
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType

SHORT_SPIN = {"GOMP_SPINCOUNT": "20000", "KMP_BLOCKTIME": "1"}
"""How long a waiting thread spins before it sleeps: loops for GNU's OpenMP, and ms for LLVM's.

With their own long defaults, a thread on a shared machine spends its time slice waiting for a
teammate that has been descheduled.
"""


def spin_briefly() -> None:
    """For the whole process. Call it before torch is imported, when OpenMP reads its settings."""
    if not any(os.environ.get(name) for name in ("OMP_WAIT_POLICY", *SHORT_SPIN)):
        os.environ.update(SHORT_SPIN)


def use_threads(count: int) -> None:
    """Set the number for the calling thread alone, if any model has loaded torch."""
    # Asking also makes torch set the thread up, which it would otherwise do later, over our number.
    if "torch" in sys.modules and _torch().get_num_threads() != count:
        for setter in _setters():
            setter(count)


@cache
def _torch() -> ModuleType:
    """This waits if another thread is still importing it."""
    return import_module("torch")


@cache
def _setters() -> list[Callable[[int], object]]:
    """OpenMP's and MKL's own. torch's also changes the default of the program that uses `Local`."""
    torch = _torch()
    library = ctypes.PyDLL(torch._C.__file__)
    names = "omp_set_num_threads", "MKL_Set_Num_Threads_Local"
    if not hasattr(library, names[0]):
        return [torch.set_num_threads]
    return [getattr(library, name) for name in names if hasattr(library, name)]
