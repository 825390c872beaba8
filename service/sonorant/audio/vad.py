"""Voice activity detection: Silero's network, in NumPy so that it needs neither torch nor a worker.

Importing its package would set torch to one thread, so only the weights are read from there.
"""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import load_file

from sonorant.audio.clip import Samples
from sonorant.errors import ModelError

SAMPLE_RATE = 16_000
FRAME = 512
FRAME_SECONDS = FRAME / SAMPLE_RATE
_CONTEXT = 64
"""Samples before a frame that the network also takes. As many are mirrored after it."""
_FFT, _HOP, _HIDDEN = 256, 128, 128
_CONV_STRIDES = {"conv1": 1, "conv2": 2, "conv3": 2, "conv4": 1}
_BATCH = 128

_POSSIBLE = 0.15
"""Low, because whispers and speech in loud noise stay far below a half."""
_PAUSE_FRAMES = 6
_WORD_FRAMES = 4
"""What the probabilities of the shortest word add up to."""


class VoiceDetector:
    """The state of one stream, at `SAMPLE_RATE`. How the stream is cut changes no result."""

    def __init__(self) -> None:
        self._pending = np.zeros(_CONTEXT, np.float32)
        self._hidden, self._cell = np.zeros((2, _HIDDEN), np.float32)

    def feed(self, samples: Samples) -> Samples:
        """The probability of speech in each `FRAME` that these samples complete."""
        probabilities = [np.empty(0, np.float32)]
        for start in range(0, len(samples), _BATCH * FRAME):
            pending = np.append(self._pending, samples[start : start + _BATCH * FRAME])
            if count := (len(pending) - _CONTEXT) // FRAME:
                frames = sliding_window_view(pending, _CONTEXT + FRAME)[::FRAME]
                probabilities.append(self._recur(_features(frames)))
            self._pending = pending[count * FRAME :]
        return np.concatenate(probabilities)

    def _recur(self, features: Samples) -> Samples:
        """The LSTM and the output layer, from [frames, 1, channels] to [frames]."""
        weights = _weights()
        biases = weights["lstm_cell.bias_ih"] + weights["lstm_cell.bias_hh"]
        inputs = features @ weights["lstm_cell.weight_ih"] + biases
        states = np.empty((len(features), 1, _HIDDEN), np.float32)
        for projected, state in zip(inputs[:, 0], states, strict=True):
            gates = (projected + self._hidden @ weights["lstm_cell.weight_hh"]).reshape(4, -1)
            admit, keep, _, emit = _sigmoid(gates)
            self._cell = keep * self._cell + admit * np.tanh(gates[2])
            state[0] = self._hidden = emit * np.tanh(self._cell)
        logits = np.maximum(states, 0) @ weights["final_conv.weight"] + weights["final_conv.bias"]
        return _sigmoid(logits.ravel())


def speech_spans(probabilities: Samples) -> list[tuple[float, float]]:
    """The start and end, in seconds, of each stretch of speech between pauses."""
    possible = np.flatnonzero(probabilities > _POSSIBLE)
    runs = np.split(possible, np.flatnonzero(np.diff(possible) > _PAUSE_FRAMES) + 1)
    return [
        (int(run[0]) * FRAME_SECONDS, int(run[-1] + 1) * FRAME_SECONDS)
        for run in runs
        if probabilities[run].sum() >= _WORD_FRAMES
    ]


def _features(frames: Samples) -> Samples:
    """Each frame gets a matrix product of its own, which is too small for BLAS to start threads."""
    weights = _weights()
    mirrored = np.concatenate([frames, frames[:, -2 : -2 - _CONTEXT : -1]], axis=1)
    pieces = sliding_window_view(mirrored, _FFT, axis=1)[:, ::_HOP]
    taper = weights["stft_conv.weight"][:, 0]  # That layer is a Fourier transform.
    x: Samples = np.abs(np.fft.rfft(pieces * taper))  # [frames, time, channels]
    for name, stride in _CONV_STRIDES.items():
        edge = np.zeros_like(x[:, :1])
        padded = np.concatenate([edge, x, edge], axis=1)
        taps = np.concatenate([padded[:, i : i + x.shape[1] : stride] for i in range(3)], axis=2)
        x = np.maximum(taps @ weights[f"{name}.weight"] + weights[f"{name}.bias"], 0)
    return x


def _sigmoid(x: Samples) -> Samples:
    y: Samples = 0.5 + 0.5 * np.tanh(0.5 * x)
    return y


@cache
def _weights() -> dict[str, Samples]:
    """Each matrix as [inputs, outputs], where a convolution's inputs are [taps, channels]."""
    if not (package := find_spec("silero_vad")) or not package.origin:
        raise ModelError("the silero-vad package is not installed")
    tensors = load_file(Path(package.origin).parent / "data" / "silero_vad_16k.safetensors")
    return {
        name: np.ascontiguousarray(each.T.reshape(-1, len(each))) for name, each in tensors.items()
    }
