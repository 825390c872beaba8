"""From log-mel rows to latents, one for every four rows."""

from itertools import pairwise

from torch import Tensor
from torch.nn.functional import pad

from sonorant.engines.fish.codec.layers import Conv, ConvNeXt, Linear, Norm, Stream, weight_and_bias
from sonorant.engines.fish.codec.spectrum import BANDS
from sonorant.engines.weights import Weights

DEPTHS = (3, 3, 9, 3)


class Encoder:
    """Always float32: a small error here flips a code."""

    def __init__(self, weights: Weights) -> None:
        stages = [f"backbone.stages.{stage}" for stage in range(len(DEPTHS))]
        widths = [weights.rows(f"{stage}.0.gamma") for stage in stages]
        self.width = widths[-1]
        entry = "backbone.downsample_layers"
        self._stem = Conv(*weight_and_bias(weights, f"{entry}.0.0.conv", widths[0], BANDS, 7))
        self._entries: list[Norm | _Widening] = [Norm(weights, f"{entry}.0.1", widths[0])]
        for stage, (inputs, outputs) in enumerate(pairwise(widths), start=1):
            self._entries.append(_Widening(weights, f"{entry}.{stage}", inputs, outputs))
        self._stages = [
            [ConvNeXt(weights, f"{stage}.{block}", width) for block in range(depth)]
            for stage, width, depth in zip(stages, widths, DEPTHS, strict=True)
        ]
        self._norm = Norm(weights, "backbone.norm", self.width)
        self._halvings = [
            _Halving(weights, f"quantizer.downsample.{stage}", self.width) for stage in range(2)
        ]

    def __call__(self, mels: Tensor, stream: Stream) -> Tensor:
        """Only a clip's last call may end in the middle of a frame."""
        x = self._stem(mels, stream)
        for entry, blocks in zip(self._entries, self._stages, strict=True):
            x = entry(x)
            for block in blocks:
                x = block(x, stream)
        x = self._norm(x)
        for halving in self._halvings:
            x = halving(x, stream)
        return x


class _Widening:
    def __init__(self, weights: Weights, name: str, inputs: int, outputs: int) -> None:
        self._norm = Norm(weights, f"{name}.0", inputs)
        weight, bias = weight_and_bias(weights, f"{name}.1", outputs, inputs, 1)
        self._project = Linear(weight[:, :, 0], bias)

    def __call__(self, x: Tensor) -> Tensor:
        return self._project(self._norm(x))


class _Halving:
    def __init__(self, weights: Weights, name: str, width: int) -> None:
        weight, bias = weight_and_bias(weights, f"{name}.0.conv", width, width, 2)
        self._merge = Linear(weight.mT.flatten(1), bias)
        self._block = ConvNeXt(weights, f"{name}.1", width)

    def __call__(self, x: Tensor, stream: Stream) -> Tensor:
        pairs = pad(x, (0, 0, 0, len(x) % 2)).reshape(-1, 2 * x.shape[1])
        return self._block(self._merge(pairs), stream)
