"""The ends of a pass. The model wraps its speech in most of a second of silence; we set our own."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from sonorant.engines.kokoro.network.source import SAMPLE_RATE

QUIET = 10 ** (-56 / 20)
FADE = SAMPLE_RATE // 100
SENTENCE_PAUSE, CLAUSE_PAUSE, WORD_PAUSE = 0.4, 0.2, 0.04


def natural_pause(phonemes: str) -> float:
    ending = phonemes.rstrip('"”) ')[-1:]
    if ending in ".!?…":
        return SENTENCE_PAUSE
    return CLAUSE_PAUSE if ending in ",;:—" else WORD_PAUSE


def trim_start(samples: Tensor) -> tuple[Tensor, int]:
    """Begin just before the first sound, and say how many samples that drops."""
    loud = (samples.abs() > QUIET).nonzero()
    cut = max((int(loud[0]) if len(loud) else len(samples)) - FADE, 0)
    samples = samples[cut:].clone()
    samples[:FADE] *= torch.linspace(0, 1, min(FADE, len(samples)))
    return samples, cut


def trim_end(samples: Tensor, pause: float, at_least: int) -> Tensor:
    """End `pause` seconds after the last sound, and no sooner than `at_least` samples."""
    loud = (samples.abs() > QUIET).nonzero()
    length = (int(loud[-1]) if len(loud) else 0) + max(round(pause * SAMPLE_RATE), FADE)
    length = max(length, at_least)
    samples = samples[:length].clone()
    samples[-FADE:] *= torch.linspace(1, 0, min(FADE, len(samples)))
    return pad(samples, (0, length - len(samples)))
