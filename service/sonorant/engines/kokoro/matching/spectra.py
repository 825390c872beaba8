"""Log-mel spectra in decibels, a row for each of the model's pitch values."""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import pad

from sonorant.engines.kokoro.network.source import ROW_SAMPLES, SAMPLE_RATE

FFT = 1024
WINDOW = 800
BANDS = 64
FLOOR = 1e-10


def _mel(hertz: Tensor) -> Tensor:
    return torch.log1p(hertz / 700)


@cache
def band_centres() -> Tensor:
    """In Hz, evenly spaced in mels."""
    ends = _mel(torch.tensor([60.0, 11_500.0]))
    return 700 * torch.expm1(torch.linspace(float(ends[0]), float(ends[1]), BANDS))


def bands_between(low: float, high: float) -> slice:
    centres = band_centres()
    return slice(int((centres < low - 1).sum()), int((centres < high).sum()))


@cache
def band_weights() -> Tensor:
    """[bins, bands]: triangles. Each bin's weights sum to one, so they also interpolate."""
    centres = _mel(band_centres())
    bins = _mel(torch.fft.rfftfreq(FFT, 1 / SAMPLE_RATE)).clamp(centres[0], centres[-1])
    return (1 - (bins[:, None] - centres).abs() / (centres[1] - centres[0])).clamp(min=0)


def window() -> Tensor:
    return pad(torch.hann_window(WINDOW), [(FFT - WINDOW) // 2] * 2)


def frames(samples: Tensor, size: int = FFT) -> Tensor:
    """[rows, size], each centred on its row's samples."""
    margin = (size - ROW_SAMPLES) // 2
    return pad(samples, (margin, margin)).unfold(0, size, ROW_SAMPLES)


def band_power(spectrum: Tensor) -> Tensor:
    """Scaled so that a row's bands sum to its mean square."""
    power = spectrum.real.square() + spectrum.imag.square()
    return power @ band_weights().to(power.device) * (2 / (FFT * 0.375 * WINDOW))


def decibels(power: Tensor) -> Tensor:
    return 10 * torch.log10(power + FLOOR)


def mel_power(samples: Tensor) -> Tensor:
    return band_power(torch.fft.rfft(frames(samples) * window().to(samples.device)))


def cosine_basis(bands: int, count: int) -> Tensor:
    """[bands, count]: the first orthonormal cosines, which turn log spectra into cepstra."""
    basis = torch.cos(torch.pi * (torch.arange(bands)[:, None] + 0.5) * torch.arange(count) / bands)
    return basis / basis.square().sum(0).sqrt()


def smooth(x: Tensor, width: int) -> Tensor:
    """Along the second axis."""
    weights = torch.hann_window(width + 2, periodic=False)[1:-1]
    padded = pad(x[None], (width // 2, width // 2), mode="replicate")[0]
    return padded.unfold(1, width, 1) @ (weights / weights.sum())
