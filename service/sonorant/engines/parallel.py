"""Results that do not depend on the number of threads.

Many of torch's operations round differently as their work is divided differently: matrix products,
FFTs, solvers, and functions such as `gelu` whose last few elements take a scalar path. So a model
that must give the same bytes runs torch on one thread, and uses the others only for work that is
known not to vary. The native kernels are such work.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch

from sonorant.engines.stepping import Steps
from sonorant.engines.threads import use_threads

T = TypeVar("T")

_ALLOWED = ContextVar("allowed_threads", default=0)


def allowed_threads() -> int:
    """The calling thread's count, as it was before any `one_torch_thread`."""
    return _ALLOWED.get() or torch.get_num_threads()


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """It affects only the calling thread, so a job must not pause inside it."""
    token = _ALLOWED.set(allowed_threads())
    try:
        with torch_threads(1):
            yield
    finally:
        _ALLOWED.reset(token)


@contextmanager
def all_threads() -> Iterator[None]:
    """For operations in which one thread computes the whole of each output, in a fixed order."""
    with torch_threads(allowed_threads()):
        yield


def threads_for_product(rows: int) -> AbstractContextManager[None]:
    """For a wide layer. MKL's product was seen to depend on the threads only with few rows."""
    return all_threads() if rows >= 32 else one_torch_thread()


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    use_threads(count)
    try:
        yield
    finally:
        use_threads(before)


def side_by_side(jobs: Sequence[Steps[T]]) -> Steps[list[T]]:
    """Run jobs that have the same number of steps, each on one of the allowed threads."""
    results: dict[Steps[T], T] = {}

    def step(job: Steps[T]) -> None:
        try:
            with torch.no_grad(), torch_threads(1):
                next(job)
        except StopIteration as end:
            results[job] = end.value

    with ThreadPoolExecutor(len(jobs)) as pool:
        while not results:
            list((pool.map if allowed_threads() > 1 else map)(step, jobs))
            yield []
    return [results[job] for job in jobs]
