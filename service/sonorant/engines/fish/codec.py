"""Firefly, the codec of every Fish model: 44.1 kHz audio to 8 codes for each 2048 samples.

`python -m tools.record_fish_codec` records the publisher's layout, codes and waveform on seeded
weights, and tests/fish/test_codec.py compares ours with them.
"""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sonorant.audio.clip import Samples
from sonorant.engines.devices import pick_dtype, pick_kernels
from sonorant.engines.fish import firefly
from sonorant.engines.interface import Audio, Codes, Decode, Encode, Precision, Result
from sonorant.engines.nn.conv import StreamState
from sonorant.engines.nn.mel import log_mel, slaney_filters
from sonorant.engines.stepping import Steps
from sonorant.engines.weights import Weights
from sonorant.errors import InvalidInput

FILE_NAME = "firefly-gan-vq-fsq-8x1024-21hz-generator.pth"
CODEBOOKS = firefly.FSQ_GROUPS
CODEBOOK_SIZE = math.prod(firefly.FSQ_LEVELS)
"""1000, although the file's name and the language models' heads say 1024."""

SAMPLE_RATE = 44_100
FFT_SIZE = 2048
HOP = 512
FRAME_SAMPLES = 4 * HOP
FRAME_RATE = SAMPLE_RATE / FRAME_SAMPLES
STFT_PADDING = (FFT_SIZE - HOP) // 2
"""How far an STFT window reaches past its own hop, on each side."""

ENCODE_STEP_HOPS = 256
"""About 3 s of audio, and a whole number of frames."""
DECODE_STEP_FRAMES = 8


class Firefly:
    """The whole codec. It holds only weights, so one serves any number of clips at a time."""

    def __init__(
        self, path: Path, device: torch.device, precision: Precision = "auto", compile: bool = True
    ) -> None:
        """`precision` applies to the decoder alone.

        "auto" is the native kernels on a CPU, and bfloat16 for the rest where the hardware has it.
        """
        kernels = pick_kernels(device, compile=compile and precision == "auto", log=False)
        weights = Weights(path, device, "is not the Firefly codec of Fish 1.4 and 1.5")
        self._device = device
        self._window = torch.hann_window(FFT_SIZE, device=device)
        filters = slaney_filters(SAMPLE_RATE, FFT_SIZE, firefly.MEL_BANDS, SAMPLE_RATE / 2)
        self._filters = filters.to(device)
        width = weights.rows("backbone.norm.bias")
        self._encoder = firefly.take_encoder(weights)
        self._quantiser = firefly.Quantiser(weights, width, device)
        self._decoder = firefly.take_decoder(weights, width, pick_dtype(device, precision), kernels)
        weights.check_all_taken()

    def encode(self, samples: Samples) -> Steps[Codes]:
        """The (codebooks, frames) codes of 44.1 kHz samples.

        A last partial frame is included, as it is in the publisher's voice prompts.
        """
        state, codes = StreamState(), []
        padded = torch.from_numpy(np.pad(samples, STFT_PADDING, mode="reflect"))
        for windows in torch.split(padded.unfold(0, FFT_SIZE, HOP), ENCODE_STEP_HOPS):
            latents = self._encoder(self.mel(windows), state)
            codes.append(self._quantiser.encode(latents).cpu().numpy())
            yield []
        return np.concatenate(codes, axis=1)

    def decode(self, codes: Codes | Tensor, state: StreamState) -> Samples:
        """The samples of a clip's next (codebooks, frames) codes.

        None is held back. How the clip is divided between calls changes only their rounding.
        """
        frames = torch.as_tensor(codes, device=self._device)
        if frames.shape[1] == 0:
            return np.zeros(0, np.float32)
        return self._decoder(self._quantiser.decode(frames), state)[:, 0].cpu().numpy()

    def mel(self, windows: Tensor) -> Tensor:
        """The encoder's input: from (hops, FFT_SIZE) samples to (hops, bands)."""
        return log_mel(windows.to(self._device) * self._window, self._filters, eps=1e-6)


def check_length(seconds: float) -> None:
    if seconds < (shortest := 1 / FRAME_RATE):
        raise InvalidInput(f"the audio is shorter than one frame of {1000 * shortest:.1f} ms")


def check_codes(codes: Codes) -> None:
    """Refuse codes from a user that the codec does not have."""
    if len(codes) != CODEBOOKS:
        raise InvalidInput(f"the codec has {CODEBOOKS} codebooks, and the codes have {len(codes)}")
    if (wrong := codes[(codes < 0) | (codes >= CODEBOOK_SIZE)]).size:
        raise InvalidInput(f"codes run from 0 to {CODEBOOK_SIZE - 1}, and one is {wrong[0]}")


def encoding(codec: Firefly, spec: Encode) -> Steps[None]:
    """The body of an `Encode` job."""
    samples = spec.clip.resampled(SAMPLE_RATE).samples
    codes = yield from codec.encode(samples)
    # Fish's server answers with whole frames only.
    yield [Result(codes[:, : len(samples) // FRAME_SAMPLES])]


def decoding(codec: Firefly, spec: Decode) -> Steps[None]:
    """The body of a `Decode` job."""
    state = StreamState()
    for start in range(0, spec.codes.shape[1], DECODE_STEP_FRAMES):
        yield [Audio(codec.decode(spec.codes[:, start : start + DECODE_STEP_FRAMES], state))]
