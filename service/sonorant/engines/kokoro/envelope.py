"""A time-varying filter that gives each synthetic sound the spectral envelope of the reference's.

A frame's gains are a kernel ridge regression on the decoder's features for that frame, which say
what sound is being made. They change more smoothly than its spectrum does, so gains that follow
them do not flutter. `matching` fits the filter.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import fold, pad

from sonorant.engines.kokoro import analysis
from sonorant.engines.kokoro.network.generator import MEL_HOP

LOOKAHEAD = 4 * MEL_HOP
"""The filter's receptive field: how many samples on either side affect a sample."""
MAX_VARYING_DB = 12.0
MAX_PEAK = 0.68
"""A frame that would peak above this is turned down, so that no sum of frames can clip."""


@dataclass(frozen=True)
class EnvelopeFilter:
    """A fitted filter. It has no state, so a stream must supply `LOOKAHEAD` of context."""

    centre: Tensor  # [512]: the mean of the decoder's features
    projection: Tensor  # [512, axes]: onto their principal axes
    keys: Tensor  # [keys, axes]: the projected features of the sounds that it was fitted to
    weights: Tensor  # [keys, bands]
    static_db: Tensor  # [bands]: the gain that applies to every sound

    def __call__(self, samples: Tensor, features: Tensor) -> Tensor:
        """`features` has a row for each mel frame of the samples."""
        window = analysis.stft_window()
        spectrum = torch.fft.rfft(analysis.frames(samples) * window)  # [frames, bins]
        gains = 10 ** (self.gains_db(features) @ analysis.mel_filters().T / 20)
        frames = torch.fft.irfft(spectrum * gains)
        frames /= (frames.abs().amax(1, keepdim=True) / MAX_PEAK).clamp(min=1)
        return _overlap_add(frames * window) / _overlap_add(window.square().expand_as(frames))

    def gains_db(self, features: Tensor) -> Tensor:
        """[frames, 512] -> [frames, bands]"""
        gains = rbf_kernel((features - self.centre) @ self.projection, self.keys) @ self.weights
        padded = pad(gains.T, (1, 1), mode="replicate").T
        smoothed = (padded[:-2] + 2 * gains + padded[2:]) / 4
        return self.static_db + smoothed.clamp(-MAX_VARYING_DB, MAX_VARYING_DB)


def rbf_kernel(first: Tensor, second: Tensor) -> Tensor:
    return torch.exp(-torch.cdist(first, second).square() / 2)


def _overlap_add(frames: Tensor) -> Tensor:
    length, margin = len(frames) * MEL_HOP, (analysis.FFT - MEL_HOP) // 2
    size, stride = (1, analysis.FFT), (1, MEL_HOP)
    summed = fold(frames.T, (1, length + 2 * margin), size, stride=stride)
    return summed.flatten()[margin:-margin]
