"""The one operation that holds nearly all of the arithmetic: activate, convolve, add."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, leaky_relu, linear


@dataclass(frozen=True)
class Activation:
    """A per-channel affine map, then Snake if `alpha` is set, else a leaky ReLU."""

    affine: tuple[Tensor, Tensor] | None = None
    alpha: Tensor | None = None
    slope: float = 1.0

    def __call__(self, x: Tensor) -> Tensor:
        if self.affine is not None:
            scale, shift = self.affine
            x = torch.addcmul(shift, x, scale)
        if self.alpha is None:
            return leaky_relu(x, self.slope)
        wave = torch.sin(x * self.alpha)
        return torch.addcmul(x, wave, wave / self.alpha)


Kernel = Callable[[Tensor, Activation | None, Tensor | None], Tensor]


class Conv(nn.Module):
    """A 1-D convolution, or with one tap a linear layer. By default it keeps the length."""

    def __init__(
        self, inputs: int, outputs: int, taps: int = 1, dilation: int = 1, *, bias: bool = True
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, taps, inputs))
        self.bias = nn.Parameter(torch.empty(outputs)) if bias else None
        self.dilation = dilation
        self.padding = taps // 2 * dilation
        self.kernel: Kernel | None = None
        """A faster, fused implementation. It has no gradient."""

    def forward(
        self, x: Tensor, activation: Activation | None = None, residual: Tensor | None = None
    ) -> Tensor:
        if self.kernel is not None and not torch.is_grad_enabled():
            return self.kernel(x, activation, residual)
        if activation is not None:
            x = activation(x)
        y = self._convolve(x.to(self.weight.dtype))
        return y.float() if residual is None else residual + y

    def _convolve(self, x: Tensor) -> Tensor:
        if self.weight.shape[1] == 1:
            return linear(x, self.weight[:, 0], self.bias)
        # Seen as channels-last images, both need no copy and take oneDNN's fastest path.
        image = x[None, None].permute(0, 3, 1, 2)
        weight = self.weight[:, None].permute(0, 3, 1, 2)
        y = conv2d(image, weight, self.bias, 1, (0, self.padding), (1, self.dilation))
        return y[0, :, 0].T
