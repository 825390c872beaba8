"""The excitation: the pitch that a mel implies, as a tone with overtones, in noise."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import elu, linear

from sonorant.engines.cosyvoice.flow.encoder import MELS
from sonorant.engines.cosyvoice.hift.layers import Conv, Stream, take_conv
from sonorant.engines.weights import Weights

SAMPLE_RATE = 24_000
FRAME_SAMPLES = 480
HARMONICS = 9
VOICED_HERTZ = 10
TONE_LEVEL = 0.1
VOICED_NOISE = 0.003
UNVOICED_NOISE = TONE_LEVEL / 3


class Pitch:
    """Always float32: the phase is a running sum of its output."""

    def __init__(self, weights: Weights) -> None:
        width = weights.rows("f0_predictor.condnet.0.bias")
        self._convs = [
            Conv(*take_conv(weights, f"f0_predictor.condnet.{2 * index}", width, inputs, 3))
            for index, inputs in enumerate([MELS, *[width] * 4])
        ]
        self._head = weights.take_layer("f0_predictor.classifier", 1, width)

    def __call__(self, mel: Tensor, stream: Stream) -> Tensor:
        for conv in self._convs:
            mel = elu(conv(mel, stream))
        return linear(mel, *self._head).abs()


class Oscillator:
    """One utterance's phase and noise. It runs on the CPU, which has float64 and the dice."""

    def __init__(self, mix: tuple[Tensor, Tensor], dice: np.random.Generator) -> None:
        self._mix, self._dice = mix, dice
        self._turns = torch.zeros(HARMONICS, dtype=torch.float64)
        self._begun = False

    def __call__(self, hertz: Tensor, stream: Stream) -> Tensor:
        """From (frames, 1) to (samples, 1)."""
        # A frame's pitch holds from the centre of the frame before to its own, so each frame
        # waits for the next. The phase stands still before the first centre and after the last.
        ended = torch.zeros(int(stream.last), 1)
        hertz = stream.window(self, torch.cat([hertz.cpu(), ended]), padding=0, span=2)
        if not len(hertz):
            return hertz
        speeds = hertz.double() * torch.arange(1, HARMONICS + 1) / SAMPLE_RATE % 1
        centres = self._turns + FRAME_SAMPLES * speeds[:-1].cumsum(0)
        self._turns = centres[-1] % 1
        if not self._begun:
            speeds[0], self._begun = 0, True
        offsets = torch.arange(FRAME_SAMPLES // 2)[:, None] + 0.5
        halves = -offsets.flip(0) * speeds[:-1, None], offsets * speeds[1:, None]
        turns = (centres[:, None] + torch.cat(halves, 1)).frac().float()
        tones = TONE_LEVEL * torch.sin(2 * math.pi * turns)
        noise = torch.from_numpy(self._dice.standard_normal(tones.shape)).float()
        voiced = hertz[:-1, None] > VOICED_HERTZ
        waves = torch.where(voiced, tones + VOICED_NOISE * noise, UNVOICED_NOISE * noise)
        return linear(waves.flatten(0, 1), *self._mix).tanh()
