"""A cloned voice's adapter: a small network between Kokoro's decoder and its generator.

The decoder's features for a frame say what sound is being made. A kernel regression on them recalls
how the speaker made the sounds most like it. A perceptron turns that into an offset for the
features, and into the gains of a time-varying filter on the generator's output. `matching` makes
adapters. Each holds all of its weights, so a stored voice sounds the same in every release.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import fold, linear, pad, rms_norm, silu

from sonorant.engines.kokoro import analysis
from sonorant.engines.kokoro.network.generator import MEL_HOP, SAMPLE_RATE
from sonorant.engines.kokoro.network.model import WIDTH

Tensors = Mapping[str, Tensor]

BLOCKS = 2
SILENT_ENERGY, SOUNDING_ENERGY = -5.0, -1.0
"""The offsets fade out between these predicted energies, so that pauses stay silent."""
LOOKAHEAD = 4 * MEL_HOP
"""The filter's receptive field: how many samples on either side affect a sample."""
MAX_VARYING_DB = 12.0
MAX_PEAK = 0.68
"""A frame that would peak above this is turned down, so that no sum of frames can clip."""
POSTFILTER_HZ, DEEPEST_VALLEY = 1900, 3e-3
"""A valley's depth is measured from the mean power within this distance, down to this share."""


@dataclass(frozen=True)
class Adapter:
    """Its tensors are:

    centre, scale   [512]                    standardise the decoder's features
    projection      [heads, 512, axes]       into each kernel's space
    keys            [heads, keys, axes]      the sounds of the reference
    weights         [heads, keys, values]    what was learned from each
    head.*                                   the `perceptron`
    share           [1]                      a factor on the output, below one in a mix of voices

    A plain filter has one kernel, and no scale or head. Its values are the gains themselves.
    """

    tensors: Tensors

    def __call__(self, features: Tensor) -> Tensor:
        """[frames, 512] -> [frames, 512 + bands]: the offsets, then the gains in decibels."""
        t = self.tensors
        scores = (features - t["centre"]) * t.get("scale", 1.0)
        recalled = rbf_kernel(scores @ t["projection"], t["keys"]) @ t["weights"]
        if "scale" not in t:
            return t.get("share", 1.0) * pad(recalled, (WIDTH, 0))
        return t.get("share", 1.0) * perceptron(t, "head", torch.cat([scores, *recalled], 1))

    def scaled(self, share: float) -> "Adapter":
        return Adapter({**self.tensors, "share": share * self.tensors.get("share", torch.ones(1))})

    def without_memory(self) -> "Adapter":
        """It recalls nothing, so that its head alone decides."""
        nothing = {name: self.tensors[name][:, :0] for name in ("keys", "weights")}
        return Adapter({**self.tensors, **nothing})


def adapt(adapters: Sequence[Adapter], features: Tensor, energy: Tensor) -> tuple[Tensor, Tensor]:
    """The features for the generator, and [frames, bands] of gains for `equalise`."""
    total = torch.stack([adapter(features.cpu()) for adapter in adapters]).sum(0)
    sounding = ((energy - SILENT_ENERGY) / (SOUNDING_ENERGY - SILENT_ENERGY)).clamp(0, 1)
    return features + sounding[:, None] * total[:, :WIDTH].to(features.device), total[:, WIDTH:]


def equalise(samples: Tensor, gains_db: Tensor, static_db: Tensor, contrast: float = 0) -> Tensor:
    """Filter each mel frame. There is no state, so a stream must supply `LOOKAHEAD` of context."""
    padded = pad(gains_db.T, (1, 1), mode="replicate").T
    smoothed = (padded[:-2] + 2 * gains_db + padded[2:]) / 4
    gains_db = static_db + smoothed.clamp(-MAX_VARYING_DB, MAX_VARYING_DB)
    window = analysis.stft_window()
    spectrum = torch.fft.rfft(analysis.frames(samples) * window)  # [frames, bins]
    if contrast:
        spectrum = postfilter(spectrum, contrast)
    frames = torch.fft.irfft(spectrum * 10 ** (gains_db @ analysis.mel_filters().T / 20))
    frames = frames / (frames.detach().abs().amax(1, keepdim=True) / MAX_PEAK).clamp(min=1)
    return _overlap_add(frames * window) / _overlap_add(window.square().expand_as(frames))


def postfilter(spectrum: Tensor, contrast: float) -> Tensor:
    """Deepen the valleys between harmonics and between formants, by that share of their decibels.

    A voice that is fitted to recordings averages over them, which fills its valleys with noise.
    """
    power = spectrum.real.square() + spectrum.imag.square() + analysis.POWER_FLOOR
    depth = (power / (power @ _neighbours())).clamp(DEEPEST_VALLEY, 1)
    return spectrum * depth.pow(contrast / 2)


def perceptron(tensors: Tensors, name: str, x: Tensor) -> Tensor:
    """Residual SwiGLU blocks between two linear layers, on each row by itself."""

    def layer(part: str, inputs: Tensor) -> Tensor:
        weight = tensors[f"{name}.{part}.weight"]  # Training may give it in bfloat16.
        return linear(inputs.to(weight.dtype), weight) + tensors[f"{name}.{part}.bias"]

    x = layer("input", x)
    for block in range(BLOCKS):
        gate, value = layer(f"up{block}", rms_norm(x, x.shape[1:])).chunk(2, 1)
        x = x + layer(f"down{block}", silu(gate) * value)
    return layer("output", x)


def rbf_kernel(first: Tensor, second: Tensor) -> Tensor:
    halves = [points.square().sum(-1, keepdim=True) / 2 for points in (first, second)]
    return torch.exp(first @ second.mT - halves[0] - halves[1].mT)


@cache
def _neighbours() -> Tensor:
    """[bins, bins]: each column takes the mean of the bins around one."""
    hertz = torch.fft.rfftfreq(analysis.FFT, 1 / SAMPLE_RATE)
    near: Tensor = (hertz[:, None] - hertz).abs() < POSTFILTER_HZ
    return near / near.sum(0)


def _overlap_add(frames: Tensor) -> Tensor:
    length, margin = len(frames) * MEL_HOP, (analysis.FFT - MEL_HOP) // 2
    size, stride = (1, analysis.FFT), (1, MEL_HOP)
    summed = fold(frames.T, (1, length + 2 * margin), size, stride=stride)
    return summed.flatten()[margin:-margin]
