"""The first layers of wav2vec 2.0 (arXiv:2006.11477), whose features adaptation compares.

They take the waveform, and so notice a roughness or a buzz that a mel spectrum hides. They are
written on Kokoro's `Conv`, so that they and their gradients run on the native kernels.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn.functional import gelu, pad, scaled_dot_product_attention

from sonorant.engines.hub import fetch_file
from sonorant.engines.interface import LoadOptions
from sonorant.engines.nn.fused_conv import Conv
from sonorant.engines.parallel import one_torch_thread
from sonorant.engines.weights import reading

CHECKPOINT = LoadOptions("facebook/wav2vec2-base-960h", "22aad52d435eb6dbaf354bdad9b0da84ce7d6156")
SAMPLE_RATE = 16_000
FIRST_TAPS, FIRST_STRIDE, CONVS, CHANNELS = 10, 5, 7, 512
LAYERS, HEADS, POSITION_GROUPS = 3, 12, 16
EPSILON = 1e-5

Read = Callable[[str], Tensor]


@one_torch_thread()
def load_wav2vec2() -> "Wav2Vec2":
    """This may download 378 MB, so it is not for a worker thread."""
    folder = os.environ.get("SONORANT_WAV2VEC2")
    options = LoadOptions(Path(folder).expanduser()) if folder else CHECKPOINT
    path = fetch_file(options, "model.safetensors")
    with reading(path, "wav2vec 2.0's weights"), safe_open(path, "pt") as file:
        model = Wav2Vec2(lambda name: file.get_tensor(f"wav2vec2.{name}").clone())
    return model.requires_grad_(False)


class Wav2Vec2(nn.Module):
    """`read` gives a tensor by its name in transformers' layout."""

    def __init__(self, read: Read) -> None:
        super().__init__()
        first, *rest = (
            read(f"feature_extractor.conv_layers.{n}.conv.weight") for n in range(CONVS)
        )
        self.first_conv = nn.Parameter(first[:, 0].T)
        self.time_norm = _norm(read, "feature_extractor.conv_layers.0.layer_norm")
        # Each has a stride of two, and runs as a linear layer over its taps laid side by side.
        self.convs = nn.ModuleList(_linear(weight.mT.flatten(1)) for weight in rest)
        self.projection_norm = _norm(read, "feature_projection.layer_norm")
        self.projection = _dense(read, "feature_projection.projection")
        gain, direction, bias = (
            read(f"encoder.pos_conv_embed.conv.{name}") for name in ("weight_g", "weight_v", "bias")
        )
        weight = (gain * direction / direction.norm(dim=(0, 1))).unflatten(0, (POSITION_GROUPS, -1))
        # [groups, taps, inputs, outputs]
        self.position_weight = nn.Parameter(weight.permute(0, 3, 2, 1).contiguous())
        self.position_bias = nn.Parameter(bias)
        self.input_norm = _norm(read, "encoder.layer_norm")
        self.layers = nn.ModuleList(_Layer(read, f"encoder.layers.{n}") for n in range(LAYERS))

    def forward(self, samples: Tensor) -> Tensor:
        """[samples] at 16 kHz -> [2, frames, 768]: the first and the last layer, at 50 Hz."""
        x = self.projection(self.projection_norm(self._convolve(samples)))
        x = first = self.layers[0](self.input_norm(x + gelu(self._position(x))))
        for layer in self.layers[1:]:
            x = layer(x)
        return torch.stack([first, x])

    def _position(self, x: Tensor) -> Tensor:
        """A grouped convolution of 128 taps. An excerpt is short, and so meets few of them."""
        middle = self.position_weight.shape[1] // 2
        before, after = min(len(x) - 1, middle), min(len(x) - 1, middle - 1)
        weight = self.position_weight[:, middle - before : middle + after + 1].flatten(1, 2)
        groups = torch.stack(pad(x, (0, 0, before, after)).chunk(POSITION_GROUPS, 1))
        windows = groups.flatten(1).unfold(1, weight.shape[1], groups.shape[2])
        return (windows @ weight).transpose(0, 1).flatten(1) + self.position_bias

    def _convolve(self, samples: Tensor) -> Tensor:
        taps = ((samples - samples.mean()) / samples.std()).unfold(0, FIRST_TAPS, FIRST_STRIDE)
        # The model normalises each output over time. The ten taps' covariance gives the variances.
        taps, weight = taps - taps.mean(0), self.first_conv
        variance = (taps.T @ taps / len(taps) @ weight * weight).sum(0)
        scale = self.time_norm.weight * torch.rsqrt(variance + EPSILON)
        x = gelu(torch.addmm(self.time_norm.bias, taps, weight * scale))
        for conv in self.convs:
            assert isinstance(conv, Conv)
            x = gelu(conv(_Windows.apply(x, conv.weight.shape[2] // CHANNELS)))  # type: ignore[no-untyped-call]
        return x


class _Windows(torch.autograd.Function):
    """Every second window of two or three rows, side by side. `unfold`'s own gradient is slow."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, span: int) -> Tensor:
        ctx.rows = len(x)
        return x.flatten().unfold(0, span * CHANNELS, 2 * CHANNELS).contiguous()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        taps = torch.split(gradients[0], CHANNELS, 1)
        total = taps[0].new_zeros(ctx.rows, CHANNELS)
        for first, tap in enumerate(taps):
            total[first::2][: len(tap)] += tap
        return total, None


class _Layer(nn.Module):
    def __init__(self, read: Read, name: str) -> None:
        super().__init__()
        self.qkv = _dense(read, *(f"{name}.attention.{part}_proj" for part in "qkv"))
        self.attended = _dense(read, f"{name}.attention.out_proj")
        self.attention_norm = _norm(read, f"{name}.layer_norm")
        self.up = _dense(read, f"{name}.feed_forward.intermediate_dense")
        self.down = _dense(read, f"{name}.feed_forward.output_dense")
        self.output_norm = _norm(read, f"{name}.final_layer_norm")

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x).view(1, len(x), 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        heads = scaled_dot_product_attention(query, key, value)[0].transpose(0, 1).flatten(1)
        x = self.attention_norm(self.attended(heads, None, x))
        output: Tensor = self.output_norm(self.down(gelu(self.up(x)), None, x))
        return output


def _norm(read: Read, name: str) -> nn.LayerNorm:
    norm = nn.LayerNorm(len(read(f"{name}.bias")), EPSILON)
    norm.load_state_dict({part: read(f"{name}.{part}") for part in ("weight", "bias")})
    return norm


def _dense(read: Read, *names: str) -> Conv:
    """One linear layer that has the outputs of all those named."""
    weight, bias = (torch.cat([read(f"{name}.{x}") for name in names]) for x in ("weight", "bias"))
    return _linear(weight, bias)


def _linear(weight: Tensor, bias: Tensor | None = None) -> Conv:
    layer = Conv(weight.shape[1], len(weight), bias=False)
    layer.weight = nn.Parameter(weight[:, None].contiguous())
    layer.bias = None if bias is None else nn.Parameter(bias)
    return layer
