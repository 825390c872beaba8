"""The iSTFTNet generator with its harmonic source, as a stream.

The decoder's features come at 80 rows a second. The first stage upsamples them ten times and the
second six times more. Each row is then one frame of a 20-point inverse STFT with a hop of 5.
"""

import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from sonorant.engines.kokoro.network.layers import AdaIN, AdaINCache
from sonorant.engines.nn.conv import StreamState
from sonorant.engines.nn.fused_conv import Activation, Conv
from sonorant.engines.stepping import Steps

SAMPLE_RATE = 24_000
MEL_HOP = 300
"""Samples in a mel frame, which has one F0 value and one row of the decoder's features."""
FFT, HOP, BINS = 20, 5, 11
MAX_LOG_MAGNITUDE = 3.0
"""This is already past full scale. A larger value could overflow."""

HARMONICS = 9
VOICED_ABOVE_HZ = 10.0
AMPLITUDE = 0.1
VOICED_NOISE, UNVOICED_NOISE = 0.003, AMPLITUDE / 3

DILATIONS = (1, 3, 5)
FIRST_RATE, SECOND_RATE = 10, 6


class HarmonicSource(nn.Module):
    """The neural source-filter excitation: a learned mix of sines at multiples of F0, and noise."""

    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Linear(HARMONICS, 1)

    def forward(self, f0: Tensor, rng: torch.Generator) -> Tensor:
        """[mel frames] in Hz -> [mel frames, MEL_HOP] samples, for a whole utterance."""
        # The sum of the harmonics' sines, by Clenshaw's recurrence: one sine and one cosine in all.
        angle = _phase(f0).mul_(2 * math.pi)
        twice_cosine, total, before = angle.cos().mul_(2), *angle.new_zeros(2, *angle.shape)
        for weight in self.mix.weight[0].flip(0):
            total, before = torch.addcmul(weight - before, twice_cosine, total), total
        voiced = (f0 > VOICED_ABOVE_HZ)[:, None]
        tone = total * angle.sin() * (AMPLITUDE * voiced)
        # The model adds noise to each harmonic. Their weighted sum is one noise of this deviation.
        deviation = torch.where(voiced, VOICED_NOISE, UNVOICED_NOISE) * self.mix.weight.norm()
        noise = torch.randn(tone.shape, generator=rng).to(tone.device) * deviation
        return torch.tanh(tone + noise + self.mix.bias)


def _phase(f0: Tensor) -> Tensor:
    """[mel frames, MEL_HOP]: the fundamental's phase, in cycles. It is linear between centres."""
    # The running sum needs float64, which MPS does not have.
    steps = (f0.cpu() if f0.device.type == "mps" else f0).double() * (MEL_HOP / SAMPLE_RATE)
    at_centres = steps.cumsum(0).frac()
    terms = torch.stack([at_centres, pad(steps[1:], (1, 0)), pad(steps[1:], (0, 1))], 1)
    time = (torch.arange(MEL_HOP) + 0.5) / MEL_HOP - 0.5
    basis = torch.stack([torch.ones_like(time), time.clamp(max=0), time.clamp(min=0)])
    return terms.float().to(f0.device) @ basis.to(f0.device)


class SnakeBlock(nn.Module):
    """A residual block of dilated convolutions, each after AdaIN and a Snake activation."""

    def __init__(self, channels: int, taps: int) -> None:
        super().__init__()
        self.convs1 = nn.ModuleList(Conv(channels, channels, taps, each) for each in DILATIONS)
        self.convs2 = nn.ModuleList(Conv(channels, channels, taps) for _ in DILATIONS)
        self.adain1 = nn.ModuleList(AdaIN(channels) for _ in DILATIONS)
        self.adain2 = nn.ModuleList(AdaIN(channels) for _ in DILATIONS)
        self.alpha1 = nn.ParameterList(torch.empty(channels) for _ in DILATIONS)
        self.alpha2 = nn.ParameterList(torch.empty(channels) for _ in DILATIONS)
        self.kernel: Callable[..., Tensor] | None = None
        """All six layers in one call. It needs their statistics, and has no gradient."""

    def __call__(self, x: Tensor, adain: AdaINCache, state: StreamState, *addend: Tensor) -> Tensor:
        """The block's output, plus any `addend`, which must not lag it."""
        layers, affines = self.layers, adain.affines
        # A stream that took its statistics from its first chunk has its state in the layers.
        is_calibrated = all(norm in affines and not state.queued(conv) for conv, norm, _ in layers)
        if self.kernel and is_calibrated and not torch.is_grad_enabled():
            activations = [(*affines[norm], alpha, 1.0) for _, norm, alpha in layers]
            return self.kernel(x, activations, state, *addend)
        y = x
        for number, (conv, norm, alpha) in enumerate(layers, 1):
            residuals = () if number % 2 else (x, *addend) if number == len(layers) else (x,)
            y = conv(y, Activation(adain.affine(norm, y), alpha), *residuals, state=state)
            x = y if residuals else x
        return x

    @cached_property
    def layers(self) -> list[tuple[Any, ...]]:
        """Each convolution with its norm and alpha, in order. torch's containers are slow."""
        parts = self.convs1, self.adain1, self.alpha1, self.convs2, self.adain2, self.alpha2
        return [half for pair in zip(*parts, strict=True) for half in (pair[:3], pair[3:])]


class UpsampleStage(nn.Module):
    """Upsample, add the source, and average three residual blocks (multi-receptive field)."""

    def __init__(self, channels: int, rate: int, source_taps: int, source_block_taps: int) -> None:
        super().__init__()
        self.rate = rate
        # The model's transposed convolution of 2 * rate taps, rearranged as a plain one of two taps
        # whose output channels hold `rate` consecutive rows.
        self.up = Conv(2 * channels, rate * channels, 2)
        self.source_conv = Conv(source_taps * 2 * BINS, channels)
        self.source_block = SnakeBlock(channels, source_block_taps)
        self.blocks = nn.ModuleList(SnakeBlock(channels, taps) for taps in (3, 7, 11))

    def upsample(self, x: Tensor, activation: Activation, state: StreamState) -> Tensor:
        rows = self.up(x, activation, state=state).reshape(-1, x.shape[1] // 2)
        return state.trim(self, rows, self.rate // 2, self.rate // 2)

    def excite(self, spectra: Tensor, adain: AdaINCache, state: StreamState, *x: Tensor) -> Tensor:
        """What the source's spectra add to the upsampled signal, plus that signal if given."""
        return self.source_block(self.source_conv(spectra), adain, state, *x)

    def steps(self, x: Tensor, adain: AdaINCache, state: StreamState) -> Steps[Tensor]:
        """The sum of the blocks. Each lags the one before, and so can add it to its own output."""
        total: list[Tensor] = []
        for block in self.blocks:
            yield []
            total = [block(x, adain, state, *total)]
        return total[0]


Excite = Callable[[UpsampleStage, Tensor], Tensor]
"""Adds the source to a stage's upsampled signal."""


def _leaky_mean(total: Tensor, slope: float) -> Activation:
    """Takes a stage's sum to its blocks' mean, as part of the next layer's activation."""
    channels = total.shape[1:]
    return Activation((total.new_full(channels, 1 / 3), total.new_zeros(channels)), slope=slope)


class ISTFTNet(nn.Module):
    """Two upsampling stages and an inverse STFT. Its output lags its input by 6.1 frames."""

    def __init__(self) -> None:
        super().__init__()
        self.source = HarmonicSource()
        self.first = UpsampleStage(
            256, FIRST_RATE, source_taps=2 * SECOND_RATE, source_block_taps=7
        )
        self.second = UpsampleStage(128, SECOND_RATE, source_taps=1, source_block_taps=11)
        self.conv_post = Conv(128, 2 * BINS, 7)

    def excitation(self, source: Tensor, adain: AdaINCache, state: StreamState) -> Excite:
        """For one chunk of a stream, from its [mel frames, MEL_HOP] of the source."""
        spectra = self._spectra(source, state)
        return lambda stage, x: stage.excite(
            state.delay(stage, spectra[stage], len(x)), adain, state, x
        )

    def fixed_excitation(self, source: Tensor, adain: AdaINCache) -> Excite:
        """For a whole signal that is rendered many times. The source's blocks run only now."""
        state = StreamState(last=True)
        spectra = self._spectra(source, state)
        outputs = {stage: stage.excite(each, adain, state) for stage, each in spectra.items()}
        return lambda stage, x: x + outputs[stage]

    def _spectra(self, source: Tensor, state: StreamState) -> dict[UpsampleStage, Tensor]:
        spectra = source_stft(source, state)
        return {self.first: _strided(spectra, state), self.second: spectra}

    def steps(
        self, features: Tensor, excite: Excite, adain: AdaINCache, state: StreamState
    ) -> Steps[Tensor]:
        """A chunk of [mel frames, 512] -> the samples that it completes.

        It pauses between residual blocks, so that a cancel or a new listener need not wait for all.
        """
        x = self.first.upsample(features, Activation(slope=0.1), state)
        x = yield from self.first.steps(excite(self.first, x), adain, state)
        # There is one more STFT frame than upsampled rows, so the model pads one by reflection.
        x = state.reflect(self, self.second.upsample(x, _leaky_mean(x, 0.1), state), 1, 0)
        x = yield from self.second.steps(excite(self.second, x), adain, state)
        return _inverse_stft(self.conv_post(x, _leaky_mean(x, 0.01), state=state), state)


def source_stft(source: Tensor, state: StreamState) -> Tensor:
    """[frames, 22] of magnitudes, then phases."""
    samples = state.reflect("source", source.reshape(-1, 1), FFT // 2, FFT // 2)
    frames = _frames(state.window("stft", samples, FFT, HOP), FFT, HOP)
    real, imaginary = (_windowed_basis(source.device).T @ frames.T).chunk(2)
    # Adding zero turns -0 into +0: on the negative real axis the model expects +pi.
    polar = torch.cat([torch.hypot(real, imaginary), torch.atan2(imaginary + 0.0, real)])
    return polar.T.contiguous()


def _strided(spectra: Tensor, state: StreamState) -> Tensor:
    """For each first-stage row, the source's twelve STFT frames around it, side by side."""
    span, margins = 2 * SECOND_RATE, (SECOND_RATE // 2, SECOND_RATE // 2)
    return _frames(state.window("strided", spectra, span, SECOND_RATE, margins), span, SECOND_RATE)


def _frames(x: Tensor, span: int, stride: int) -> Tensor:
    """[rows, width] -> [frames, span * width]. There may be no rows."""
    width = x.shape[1]
    if not len(x):
        return x.view(0, span * width)
    return x.flatten().unfold(0, span * width, stride * width)


def _inverse_stft(x: Tensor, state: StreamState) -> Tensor:
    """[frames, 22] of log magnitudes and phases -> samples, from the first frame's centre."""
    log_magnitude, phase = x.T.contiguous().chunk(2)  # [11, frames], so that loops vectorise
    magnitude, phase = torch.exp(log_magnitude.clamp(max=MAX_LOG_MAGNITUDE)), torch.sin(phase)
    spectrum = torch.cat([magnitude * torch.cos(phase), magnitude * torch.sin(phase)])
    # Every bin but the first and the last stands for its mirror image too.
    weights = x.new_tensor([1] + [2] * (BINS - 2) + [1]).repeat(2) / FFT
    parts = ((_windowed_basis(x.device) * weights) @ spectrum).chunk(FFT // HOP)
    # Overlap-add: a hop of output is the sum of one part from each of four frames.
    extra = len(parts) - 1
    hops = torch.stack([pad(part, (lag, extra - lag)) for lag, part in enumerate(parts)]).sum(0).T
    hops[: state.queued("istft")] += state.delay("istft", hops[:0], extra)
    return state.trim("istft", state.delay("istft", hops, len(x) + state.last), 2, 0).flatten()


@cache
def _windowed_basis(device: torch.device) -> Tensor:
    """[20, 22]: the real parts of a Hann-windowed DFT, then the imaginary parts."""
    basis = torch.fft.rfft(torch.diag(torch.hann_window(FFT, dtype=torch.float64)))
    return torch.cat([basis.real, basis.imag], 1).float().to(device)
