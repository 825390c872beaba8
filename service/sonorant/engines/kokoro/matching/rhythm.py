"""How fast a speaker talks, and how long they pause."""

from collections.abc import Sequence
from statistics import median

import numpy as np
import torch

from sonorant.engines.kokoro.analysis import SpeechAnalysis
from sonorant.engines.kokoro.matching.alignment import Alignment
from sonorant.engines.kokoro.network.model import FRAME_RATE
from sonorant.engines.kokoro.streaming import SENTENCE_PAUSE

MIN_PACE, MAX_PACE = 0.75, 1.25
MIN_PAUSE, MAX_PAUSE = 0.75, 1.5
MIN_GAP_SECONDS = 0.25
"""A shorter silence is a stop consonant or a breath."""


def pace(alignments: Sequence[Alignment]) -> float:
    """The speed at which the voice takes as long as the references do over the same words."""
    synthetic, reference = np.sum([(1, 1), *(each.durations() for each in alignments)], axis=0)
    return float(np.clip(synthetic / reference, MIN_PACE, MAX_PACE))


def pause(clips: Sequence[SpeechAnalysis]) -> float:
    """The speaker's usual pause, as a multiple of ours between sentences."""
    gaps = torch.cat([clip.speech_frames.diff() for clip in clips]) / (2 * FRAME_RATE)
    usual = median([SENTENCE_PAUSE, *gaps[gaps > MIN_GAP_SECONDS].tolist()])
    return float(np.clip(usual / SENTENCE_PAUSE, MIN_PAUSE, MAX_PAUSE))
