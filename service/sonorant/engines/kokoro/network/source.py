"""The generator's two ends: the harmonic source, and the inverse of its 20-point STFT."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

SAMPLE_RATE = 24_000
ROW_SAMPLES = 300
"""Samples for each pitch value."""
FFT, HOP, BINS = 20, 5, 11
HARMONICS = 9
MOST_LOG_MAGNITUDE = 3.0
"""Past full scale already; more could overflow."""
VOICED_ABOVE_HZ = 10.0
AMPLITUDE = 0.1
VOICED_NOISE, UNVOICED_NOISE = 0.003, AMPLITUDE / 3


def _windowed_basis(device: torch.device) -> Tensor:
    """[20, 22]: the real parts of a Hann-windowed DFT, then the imaginary parts."""
    basis = torch.fft.rfft(torch.diag(torch.hann_window(FFT, dtype=torch.float64)))
    return torch.cat([basis.real, basis.imag], 1).to(device, torch.float32)


class Source(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Linear(HARMONICS, 1)

    def forward(self, pitch: Tensor, random: torch.Generator) -> Tensor:
        """The excitation of a whole utterance, a row of samples for each pitch value."""
        turns = (pitch.double() * (ROW_SAMPLES / SAMPLE_RATE)).cumsum(0)
        turns = interpolate(turns[None, None], scale_factor=ROW_SAMPLES, mode="linear")[0, 0]
        harmonics = 2 * math.pi * torch.arange(1, HARMONICS + 1, device=pitch.device)
        sines = torch.sin_(harmonics[:, None] * turns.frac_().float())
        voiced = (pitch > VOICED_ABOVE_HZ)[:, None]
        tone = (self.mix.weight @ sines).view(-1, ROW_SAMPLES) * (AMPLITUDE * voiced)
        # Each harmonic has its own noise; their weighted sum is one noise of this size.
        size = torch.where(voiced, VOICED_NOISE, UNVOICED_NOISE) * self.mix.weight.norm()
        noise = torch.randn(tone.shape, generator=random).to(tone.device) * size
        return torch.tanh(tone + noise + self.mix.bias)


def source_spectra(source: Tensor, start: int, stop: int) -> Tensor:
    """Magnitudes and phases of the source's spectra `start` to `stop`, [spectra, 22]."""
    padded = pad(source.view(1, -1), (FFT // 2, FFT // 2), mode="reflect")[0]
    frames = padded.unfold(0, FFT, HOP)[start:stop]
    real, imaginary = (_windowed_basis(source.device).T @ frames.T).chunk(2)
    # Adding zero turns -0 into +0: on the negative real axis the model expects +pi.
    return torch.cat([torch.hypot(real, imaginary), torch.atan2(imaginary + 0.0, real)]).T


def overlap_add(x: Tensor) -> Tensor:
    """[spectra, 22] of log magnitudes and phases -> samples, from the first spectrum's centre."""
    magnitude, phase = torch.exp(x[:, :BINS].clamp(max=MOST_LOG_MAGNITUDE)), torch.sin(x[:, BINS:])
    spectrum = torch.cat([magnitude * torch.cos(phase), magnitude * torch.sin(phase)], 1)
    # Every bin but the first and the last stands for its mirror image too.
    weights = x.new_tensor([1] + [2] * (BINS - 2) + [1]).repeat(2) / FFT
    hops = (spectrum @ (_windowed_basis(x.device) * weights).T).view(len(x), -1, HOP)
    count = FFT // HOP
    parts = [pad(hops[:, hop], (0, 0, hop, count - 1 - hop)) for hop in range(count)]
    return torch.stack(parts).sum(0).flatten()[FFT // 2 :]
