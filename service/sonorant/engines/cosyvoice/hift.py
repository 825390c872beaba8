"""HiFT, the vocoder: mel frames to 24 kHz audio.

It is a HiFTNet. A neural source-filter (NSF) source turns the predicted F0 into an excitation, a
HiFi-GAN shapes that with the mel, and a small inverse STFT makes the samples. Activations are
(time, channels). The convolutions look ahead, so each one's output lags its input.

    hift = Hift(path, device, dtype)                   # one for the engine
    stream = WaveStream(hift, rng)                     # one for each utterance
    samples = yield from stream.push(mel, last=False)
"""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import elu, leaky_relu, linear

from sonorant.audio.clip import Samples
from sonorant.engines.cosyvoice.flow.encoder import MELS
from sonorant.engines.nn.conv import StreamingConv, StreamState, conv1d, conv_transpose1d
from sonorant.engines.nn.layers import take_normed_conv
from sonorant.engines.stepping import Steps
from sonorant.engines.weights import Weights

FILE_NAME = "hift.pt"
SAMPLE_RATE = 24_000
FRAME_SAMPLES = 480
STEP_FRAMES = 64

HARMONICS = 9
VOICED_HERTZ = 10
SINE_AMPLITUDE = 0.1
VOICED_NOISE = 0.003
UNVOICED_NOISE = SINE_AMPLITUDE / 3

UPSAMPLE_RATES = (8, 5, 3)
UPSAMPLE_TAPS = (16, 11, 7)
SOURCE_RESBLOCK_TAPS = (7, 7, 11)
RESBLOCK_TAPS = (3, 7, 11)
RESBLOCK_DILATIONS = (1, 3, 5)

FFT_SIZE = 16
HOP = 4
BINS = FFT_SIZE // 2 + 1
MAX_MAGNITUDE = 100
PEAK = 0.99


class Hift:
    """The network. It holds only weights, so every job shares it."""

    def __init__(self, path: Path, device: torch.device, dtype: torch.dtype) -> None:
        weights = Weights(path, device, "is not CosyVoice2's vocoder")
        width, stages = weights.rows("conv_pre.bias"), len(UPSAMPLE_RATES)
        self._device = device
        self._f0_predictor = _F0Predictor(weights)
        weight, bias = weights.take_layer("m_source.l_linear", 1, HARMONICS)
        self.harmonic_mix = weight.cpu(), bias.cpu()
        self._stft = _Stft(device)
        # These two stay float32: one reads logarithms and one writes them, and bfloat16 is coarse.
        self._conv_pre = conv1d(*take_normed_conv(weights, "conv_pre", width, MELS, 7))
        self._stages = [_FilterStage(weights, n, width >> n + 1, dtype) for n in range(stages)]
        post = take_normed_conv(weights, "conv_post", 2 * BINS, width >> stages, 7)
        self._conv_post = conv1d(*post)
        weights.check_all_taken()

    def render(self, mel: Tensor, source: "NsfSource", state: StreamState) -> Steps[Tensor]:
        """The samples that one chunk of mel completes, in a step for each stage."""
        mel = mel.to(self._device)
        excitation = source(self._f0_predictor(mel, state), state).to(self._device)
        spectrum = self._stft.forward(excitation, state)
        x = self._conv_pre(mel, state)
        for index, stage in enumerate(self._stages):
            if index:
                yield []
            x = stage(x, spectrum, state)
        log_magnitudes, phases = self._conv_post(leaky_relu(x, 0.01), state).chunk(2, 1)
        magnitudes = log_magnitudes.exp().clamp(max=MAX_MAGNITUDE)
        return self._stft.inverse(magnitudes, phases.sin(), state).clamp(-PEAK, PEAK).cpu()


class WaveStream:
    """The vocoder's state for one utterance, owned by its job.

    Its samples are those of decoding the utterance whole, so the joins need no cross-fade.
    """

    def __init__(self, hift: Hift, rng: np.random.Generator) -> None:
        self._hift = hift
        self._source = NsfSource(hift.harmonic_mix, rng)
        self._state = StreamState()
        self._started = False

    def push(self, mel: Tensor, last: bool = False) -> Steps[Samples]:
        """The samples that this (frames, 80) mel completes. Nothing may follow the `last`.

        They lag the mel by 0.405 s until then, and in all there are 480 for each frame.
        """
        self._started |= len(mel) > 0
        if not (len(mel) or (last and self._started)):
            return np.empty(0, np.float32)
        chunks = torch.split(mel, STEP_FRAMES)
        blocks: list[Tensor] = []
        for number, chunk in enumerate(chunks, 1):
            if blocks:
                yield []
            self._state.last = last and number == len(chunks)
            blocks.append((yield from self._hift.render(chunk, self._source, self._state)))
        return torch.cat(blocks).numpy()


class NsfSource:
    """One utterance's excitation: sines at F0 and its harmonics where it is voiced, plus noise.

    It runs on the CPU, because its phase needs float64 and its noise comes from a NumPy generator.
    """

    def __init__(self, mix: tuple[Tensor, Tensor], rng: np.random.Generator) -> None:
        self._mix, self._rng = mix, rng
        self._phase = torch.zeros(HARMONICS, dtype=torch.float64)
        """In cycles, at the centre of the latest frame."""
        self._started = False

    def __call__(self, f0: Tensor, state: StreamState) -> Tensor:
        """From (frames, 1) in hertz to (samples, 1)."""
        # A frame's F0 holds from the centre of the frame before to its own, so each frame waits
        # for the next. The phase stands still before the first centre and after the last.
        f0 = state.window(self, f0.cpu(), span=2, padding=(0, 1))
        if not len(f0):
            return f0
        # In cycles a sample: (frames + 1, harmonics).
        frequencies = f0.double() * torch.arange(1, HARMONICS + 1) / SAMPLE_RATE % 1
        centres = self._phase + FRAME_SAMPLES * frequencies[:-1].cumsum(0)
        self._phase = centres[-1] % 1
        if not self._started:
            frequencies[0], self._started = 0, True
        offsets = torch.arange(FRAME_SAMPLES // 2)[:, None] + 0.5
        halves = -offsets.flip(0) * frequencies[:-1, None], offsets * frequencies[1:, None]
        phases = (centres[:, None] + torch.cat(halves, 1)).frac().float()
        sines = SINE_AMPLITUDE * torch.sin(2 * math.pi * phases)  # (frames, samples, harmonics)
        noise = torch.from_numpy(self._rng.standard_normal(sines.shape)).float()
        voiced = f0[:-1, None] > VOICED_HERTZ
        waves = torch.where(voiced, sines + VOICED_NOISE * noise, UNVOICED_NOISE * noise)
        return linear(waves.flatten(0, 1), *self._mix).tanh()


class _F0Predictor:
    """Always float32, because the source's phase is a running sum of its output."""

    def __init__(self, weights: Weights) -> None:
        width = weights.rows("f0_predictor.condnet.0.bias")
        self._convs = [
            conv1d(*take_normed_conv(weights, f"f0_predictor.condnet.{2 * n}", width, inputs, 3))
            for n, inputs in enumerate([MELS, *[width] * 4])
        ]
        self._head = weights.take_layer("f0_predictor.classifier", 1, width)

    def __call__(self, mel: Tensor, state: StreamState) -> Tensor:
        for conv in self._convs:
            mel = elu(conv(mel, state))
        return linear(mel, *self._head).abs()


class _Stft:
    """The 16-point STFT and its inverse, written as convolutions so that they stream."""

    def __init__(self, device: torch.device) -> None:
        window = torch.hann_window(FFT_SIZE, dtype=torch.float64)
        products = torch.outer(torch.arange(BINS), torch.arange(FFT_SIZE)).double()
        angles = products * 2 * math.pi / FFT_SIZE
        basis = torch.cat([angles.cos(), -angles.sin()]) * window  # (2 * BINS, FFT_SIZE)
        no_bias = torch.zeros(2 * BINS, device=device)
        self._forward = conv1d(basis[:, None].to(no_bias), no_bias, stride=HOP, padding=0)
        # Every bin but the first and the last also stands for its complex conjugate.
        scales = torch.tensor([1, *[2] * (BINS - 2), 1]).repeat(2)[:, None] / FFT_SIZE
        # One more input, always 1, feeds a second output: the overlap-added squared window.
        weight = torch.zeros(2 * BINS + 1, 2, FFT_SIZE)
        weight[:-1, 0], weight[-1, 1] = basis * scales, window.square()
        self._inverse = conv_transpose1d(
            weight.to(device), no_bias[:2], stride=HOP, padding=FFT_SIZE // 2
        )

    def forward(self, samples: Tensor, state: StreamState) -> Tensor:
        """From (samples, 1) to (hops, 2 * BINS): the real parts, then the imaginary ones."""
        return self._forward(state.reflect(self, samples, FFT_SIZE // 2, FFT_SIZE // 2), state)

    def inverse(self, magnitudes: Tensor, phases: Tensor, state: StreamState) -> Tensor:
        ones = magnitudes.new_ones(len(magnitudes), 1)
        spectrum = torch.cat([magnitudes * phases.cos(), magnitudes * phases.sin(), ones], 1)
        summed, envelope = self._inverse(spectrum, state).unbind(1)
        return summed / envelope


class _FilterStage:
    """Upsamples, adds the excitation's spectrum at that rate, and averages three ResBlocks."""

    def __init__(self, weights: Weights, index: int, width: int, dtype: torch.dtype) -> None:
        rate, taps = UPSAMPLE_RATES[index], UPSAMPLE_TAPS[index]
        weight = weights.take_normed(f"ups.{index}", 2 * width, width, taps)
        bias = weights.take(f"ups.{index}.bias", width)
        padding = (taps - rate) // 2
        self._upsample = conv_transpose1d(weight, bias, dtype, stride=rate, padding=padding)
        stride = math.prod(UPSAMPLE_RATES[index + 1 :])
        # A centred STFT has one more frame than hops, so the last stage is padded to match it.
        self._left_padding = int(stride == 1)
        span = 1 if stride == 1 else 2 * stride
        source_down = weights.take_layer(f"source_downs.{index}", width, 2 * BINS, span)
        self._source_down = conv1d(*source_down, stride=stride, padding=stride // 2)
        self._source_resblock = _SnakeResBlock(
            weights, f"source_resblocks.{index}", width, SOURCE_RESBLOCK_TAPS[index], dtype
        )
        self._resblocks = [
            _SnakeResBlock(weights, f"resblocks.{number}", width, size, dtype)
            for number, size in enumerate(RESBLOCK_TAPS, index * len(RESBLOCK_TAPS))
        ]

    def __call__(self, x: Tensor, excitation: Tensor, state: StreamState) -> Tensor:
        x = self._upsample(leaky_relu(x, 0.1), state).float()
        x = state.reflect(self, x, before=self._left_padding, after=0)
        x = state.add(self, x, self._source_resblock(self._source_down(excitation, state), state))
        # The block with the longest kernel lags most, so the others wait for it.
        *shorter, longest = self._resblocks
        total = longest(x, state)
        for block in shorter:
            total = total + state.delay(block, block(x, state), len(total))
        return total / len(self._resblocks)


class _SnakeResBlock:
    def __init__(
        self, weights: Weights, name: str, width: int, taps: int, dtype: torch.dtype
    ) -> None:
        def layer(side: int, index: int, dilation: int) -> tuple[_Snake, StreamingConv]:
            snake = _Snake(weights.take(f"{name}.activations{side}.{index}.alpha", width))
            tensors = take_normed_conv(weights, f"{name}.convs{side}.{index}", width, width, taps)
            return snake, conv1d(*tensors, dtype, dilation=dilation)

        self._pairs = [
            (layer(1, index, dilation), layer(2, index, 1))
            for index, dilation in enumerate(RESBLOCK_DILATIONS)
        ]

    def __call__(self, x: Tensor, state: StreamState) -> Tensor:
        for pair in self._pairs:
            y = x
            for snake, conv in pair:
                y = conv(snake(y), state)
            x = state.delay(pair, x, len(y)) + y
        return x


class _Snake:
    """The activation x + sin(alpha x)^2 / alpha."""

    def __init__(self, alpha: Tensor) -> None:
        self._alpha, self._reciprocal = alpha, 1 / (alpha + 1e-9)

    def __call__(self, x: Tensor) -> Tensor:
        wave = (x * self._alpha).sin_().square_()
        return torch.addcmul(x, wave, self._reciprocal, out=wave)
