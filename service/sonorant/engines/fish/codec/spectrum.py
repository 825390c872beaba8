"""The log-mel spectrum that the encoder reads."""

import math

import torch
from torch import Tensor

SAMPLE_RATE = 44_100
HOP = 512
FRAME_SAMPLES = 4 * HOP
BANDS = 160
FFT = 2048
MARGIN = (FFT - HOP) // 2
"""How far a row's window reaches past its own hop, on each side."""

# Slaney's scale is linear up to the knee and logarithmic above it.
_KNEE_HERTZ, _KNEE_MELS = 1000.0, 15.0
_LOG_STEP = math.log(6.4) / 27


class Spectrum:
    def __init__(self, device: torch.device) -> None:
        self._window = torch.hann_window(FFT, device=device)
        self._filters = _filters().to(device)

    def __call__(self, samples: Tensor) -> Tensor:
        """A row for each whole hop between the samples' two margins."""
        windows = samples.to(self._window.device).unfold(0, FFT, HOP) * self._window
        power = torch.view_as_real(torch.fft.rfft(windows)).square().sum(-1)
        return ((power + 1e-6).sqrt() @ self._filters).clamp(min=1e-5).log()


def _filters() -> Tensor:
    """(bins, bands): triangles of equal area."""
    top = _KNEE_MELS + math.log(SAMPLE_RATE / 2 / _KNEE_HERTZ) / _LOG_STEP
    mels = torch.linspace(0, top, BANDS + 2)
    edges = _KNEE_HERTZ * torch.where(
        mels < _KNEE_MELS, mels / _KNEE_MELS, ((mels - _KNEE_MELS) * _LOG_STEP).exp()
    )
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    bins = torch.linspace(0, SAMPLE_RATE / 2, FFT // 2 + 1)[:, None]
    triangles = torch.minimum((bins - low) / (centre - low), (high - bins) / (high - centre))
    return triangles.clamp(min=0) * (2 / (high - low))
