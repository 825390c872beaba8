"""The three spectra of a reference. Each is [frames, bands], as its model was trained on it."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

LISTENING_RATE = 16_000
SPEAKING_RATE = 24_000

# Slaney's scale is linear up to the knee and logarithmic above it.
_KNEE_HERTZ, _KNEE_MELS = 1000.0, 15.0
_LOG_STEP = math.log(6.4) / 27


def whisper_mel(samples: Tensor) -> Tensor:
    """For the speech tokenizer, at 16 kHz."""
    power = _power(_frames(samples, 400, 160, margin=200)[:-1] * torch.hann_window(400), 400)
    decades = (power @ _slaney_filters(LISTENING_RATE, 400, 128)).clamp(min=1e-10).log10()
    return decades.clamp(min=decades.max() - 8) / 4 + 1


def kaldi_fbank(samples: Tensor) -> Tensor:
    """For the speaker model, at 16 kHz, with its mean over time removed."""
    frames = samples.unfold(0, 400, 160)
    frames = frames - frames.mean(1, keepdim=True)
    emphasised = frames - 0.97 * torch.cat([frames[:, :1], frames[:, :-1]], 1)
    power = _power(emphasised * torch.hann_window(400, periodic=False) ** 0.85, 512)
    levels = (power @ _kaldi_filters(512, 80)).clamp(min=torch.finfo(torch.float32).eps).log()
    return levels - levels.mean(0)


def flow_mel(samples: Tensor) -> Tensor:
    """For the flow, at 24 kHz."""
    power = _power(_frames(samples, 1920, 480, margin=720) * torch.hann_window(1920), 1920)
    return ((power + 1e-9).sqrt() @ _slaney_filters(SPEAKING_RATE, 1920, 80)).clamp(min=1e-5).log()


def _frames(samples: Tensor, size: int, hop: int, margin: int) -> Tensor:
    return pad(samples[None], (margin, margin), mode="reflect")[0].unfold(0, size, hop)


def _power(frames: Tensor, size: int) -> Tensor:
    return torch.view_as_real(torch.fft.rfft(frames, size)).square().sum(-1)


def _slaney_filters(rate: int, size: int, bands: int) -> Tensor:
    """Triangles of equal area, up to 8 kHz."""
    top = _KNEE_MELS + math.log(8000 / _KNEE_HERTZ) / _LOG_STEP
    mels = torch.linspace(0, top, bands + 2, dtype=torch.float64)
    above = ((mels - _KNEE_MELS) * _LOG_STEP).exp()
    edges = _KNEE_HERTZ * torch.where(mels < _KNEE_MELS, mels / _KNEE_MELS, above)
    return (_triangles(_bins(rate, size), edges) * 2 / (edges[2:] - edges[:-2])).float()


def _kaldi_filters(size: int, bands: int) -> Tensor:
    """Triangles of equal height on the mel scale, from 20 Hz to 8 kHz."""
    low, high = math.log1p(20 / 700), math.log1p(8000 / 700)
    edges = torch.linspace(low, high, bands + 2, dtype=torch.float64)
    return _triangles((_bins(LISTENING_RATE, size) / 700).log1p(), edges).float()


def _bins(rate: int, size: int) -> Tensor:
    return torch.linspace(0, rate / 2, size // 2 + 1, dtype=torch.float64)[:, None]


def _triangles(bins: Tensor, edges: Tensor) -> Tensor:
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    return torch.minimum((bins - low) / (centre - low), (high - bins) / (high - centre)).clamp(0)
