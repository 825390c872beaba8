"""Muon (Jordan et al., 2024): momentum, with each matrix's update made nearly orthogonal.

torch's own always multiplies in bfloat16, which takes 15 times as long as float32 on a processor
that has to emulate it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from sonorant.engines.devices import pick_dtype

NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
"""The coefficients of an odd polynomial that moves singular values from below 1 to about 1."""
ADAM_UPDATE_RMS = 0.2
"""Updates are scaled to this, so that Adam's learning rates apply."""


class Muon(torch.optim.Optimizer):
    def __init__(
        self,
        matrices: Sequence[Tensor],
        rate: float,
        *,
        momentum: float,
        iterations: int,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(matrices, {"lr": rate})
        self._momentum, self._iterations, self._weight_decay = momentum, iterations, weight_decay
        self._dtype = pick_dtype(matrices[0].device, "auto")

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            if matrix.grad is None:
                continue
            mean = self.state[matrix].setdefault("mean", torch.zeros_like(matrix))
            mean.lerp_(matrix.grad, 1 - self._momentum)
            update = self._orthogonalised(matrix.grad.lerp(mean, self._momentum))
            matrix.mul_(1 - group["lr"] * self._weight_decay)
            matrix.sub_(update, alpha=group["lr"] * ADAM_UPDATE_RMS * max(matrix.shape) ** 0.5)

    def _orthogonalised(self, matrix: Tensor) -> Tensor:
        if matrix.shape[0] > matrix.shape[1]:
            return self._orthogonalised(matrix.T).T  # Its Gram matrix is the smaller.
        linear, cubic, quintic = NEWTON_SCHULZ
        x: Tensor = (matrix / matrix.norm().clamp(min=1e-7)).to(self._dtype)
        for _ in range(self._iterations):
            gram = x @ x.T
            x = x.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
        return x
