"""A random generator for each job, for code that takes none."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import init
from torch.overrides import TorchFunctionMode

_DRAWS = (torch.randn, torch.multinomial)
_INITIALISERS = (
    init.uniform_,
    init.normal_,
    init.kaiming_uniform_,
    Tensor.uniform_,
    Tensor.normal_,
)


class Rng(TorchFunctionMode):
    """Within `with rng:`, this thread draws from it in place of torch's global generator.

    A seed gives the numbers that `torch.manual_seed` would. Every torch call in the block is a few
    microseconds slower, so keep the block small.
    """

    def __init__(self, seed: int | None, device: torch.device) -> None:
        self._generator = torch.Generator(device)
        if seed is None:
            self._generator.seed()
        else:
            self._generator.manual_seed(seed)

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func in _DRAWS or func in _INITIALISERS:
            kwargs = {**(kwargs or {}), "generator": self._generator}
        return func(*args, **kwargs or {})
