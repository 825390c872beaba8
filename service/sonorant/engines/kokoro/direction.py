"""Following the pitch, volume and emphasis that the text asks of each word.

Pitch scales the predicted F0, so intonation and tones keep their shape. Volume is a gain on the
samples, which is exact. An emphasised word gets some of both, a stress mark and longer phonemes.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sonorant.engines.kokoro.network.model import FRAME_SAMPLES
from sonorant.engines.kokoro.prosody import PhonemeTimes
from sonorant.text.segment import Segment, Word

EMPHASIS_SEMITONES, EMPHASIS_DB, EMPHASIS_STRETCH = 2.5, 2.5, 1.25
DB_PER_SEMITONE_DOWN, DB_PER_SEMITONE_UP = 0.35, 0.15
"""The model speaks more softly at a lower pitch, and louder at a higher one. The gain undoes it."""
PITCH_GLIDE, GAIN_GLIDE = 2.0, 0.8
"""In frames: how far a change reaches into the words on either side of it."""
STRONG_FORMS = {"ðə": "ði", "ɐ": "A", "ɐn": "æn", "tə": "tu"}
"""English `the`, `a`, `an` and `to`. With a stress on the weak vowel, they are misheard."""


def with_stress_marks(segment: Segment, readings: Sequence[str]) -> Iterator[str]:
    """Stress the first vowel of words such as `was`, if nothing in their emphasis has a stress."""
    has_stress = segment.language not in ("zh", "ja")
    pairs = zip(segment.words, readings, strict=True)
    for emphasised, group in groupby(pairs, key=lambda pair: pair[0].emphasis > 0):
        run = [reading for _, reading in group]
        if emphasised and has_stress and not re.search("[ˈ→↗↓↘]", "".join(run)):
            if segment.language.startswith("en"):
                run = [re.sub(r"\w+", lambda w: STRONG_FORMS.get(w[0], w[0]), x) for x in run]
            run = [re.sub("ˌ?([AIOQWYaeiouyæøœɐɑɒɔəɛɜɪʊʌᵻ])", r"ˈ\1", x, count=1) for x in run]
        yield from run


class Delivery:
    """One chunk's changes of pitch and gain over time. Plain text is left exactly as it is."""

    def __init__(self, words: Sequence[tuple[Word, range]], times: PhonemeTimes) -> None:
        self._spans = [(word, *times.of_word(phonemes)) for word, phonemes in words if phonemes]
        self._plain = not any(w.pitch or w.volume or w.emphasis for w, _, _ in self._spans)

    def pitched(self, f0: Tensor) -> Tensor:
        """`f0` is the whole chunk's, with two values a frame."""
        if self._plain:
            return f0
        semitones = self._curve(_semitones, PITCH_GLIDE, (np.arange(len(f0)) + 0.5) / 2)
        return f0 * torch.exp2(semitones / 12).to(f0.device)

    def amplified(self, samples: Tensor, first_frame: float) -> Tensor:
        if self._plain:
            return samples
        frames = first_frame + np.arange(len(samples)) / FRAME_SAMPLES
        return samples * self._curve(_gain, GAIN_GLIDE, frames)

    def _curve(self, value: Callable[[Word], float], glide: float, frames: NDArray[Any]) -> Tensor:
        """At those frames: each word's value within it, and a straight line on to the next."""
        knots, values = [], []
        for word, start, end in self._spans:
            margin = min(glide, (end - start) / 3)
            knots += [start + margin, end - margin]
            values += [value(word)] * 2
        return torch.from_numpy(np.interp(frames, knots, values)).float()


def _semitones(word: Word) -> float:
    return word.pitch + EMPHASIS_SEMITONES * word.emphasis


def _gain(word: Word) -> float:
    from_pitch = word.pitch * (DB_PER_SEMITONE_UP if word.pitch > 0 else DB_PER_SEMITONE_DOWN)
    return 10 ** ((word.volume + EMPHASIS_DB * word.emphasis - from_pitch) / 20)
