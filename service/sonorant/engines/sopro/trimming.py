"""The level of a turn's audio, and where it begins and ends, as the package's `stream` has them."""

import torch
from sopro import audio
from sopro.model import FINAL_FADE_SECONDS
from torch import Tensor

from sonorant.audio.clip import Samples

MIN_LEAD_SECONDS = 0.02
SOFT_START_SECONDS = 0.05
SOFT_START_DENSITY = 0.35
"""Quiet sound before the onset is speech if it is that near, or fills this much of the gap."""


class Trimmer:
    """Holds a turn's audio back until speech begins, and drops the silence before and after it."""

    def __init__(self, sample_rate: int, reference_db: float, is_first_turn: bool) -> None:
        self._rate = sample_rate
        self._gain = audio.output_gain(reference_db)
        self._is_first_turn = is_first_turn
        self._held: Tensor | None = torch.zeros(0)
        """None once speech has begun."""
        self._dropped = 0

    def push(self, wave: Tensor) -> Samples:
        return _limited(self._gate(wave))

    def finish(self, wave: Tensor) -> Samples:
        wave = self._gate(wave)
        if self._held is not None:
            # Speech with no pause to stand out from has no onset. The package would drop it all.
            wave = self._held
        wave = audio.trim_trail(wave, self._rate)
        return _limited(audio.fade_edges(wave, self._rate, False, True, FINAL_FADE_SECONDS))

    def _gate(self, wave: Tensor) -> Tensor:
        wave = wave.cpu() * self._gain
        if self._held is None:
            return wave
        held = torch.cat([self._held, wave])
        if (onset := audio.speech_onset(held, self._rate)) is None:
            self._held = held[-self._samples(audio.GATE_HOLD_SECONDS) :]
            self._dropped += len(held) - len(self._held)
            return wave[:0]
        self._held = None
        speech: Tensor = audio.fade_edges(
            held[self._start(held, onset) :], self._rate, not self._is_first_turn, False
        )
        return speech

    def _start(self, held: Tensor, onset: int) -> int:
        """Where in `held` to begin. A later turn has a longer lead, but never its very start."""
        lead, earliest = self._samples(audio.LEAD_IN_SECONDS), 0
        if not self._is_first_turn:
            lead = self._samples(audio.SEGMENT_LEAD_SECONDS)
            earliest = self._samples(audio.SEGMENT_SKIP_SECONDS) - self._dropped
        start, margin = onset - lead, self._samples(SOFT_START_SECONDS)
        soft = audio.energy_onset(held, self._rate)
        if soft is not None and soft < onset:
            density = audio.energy_fraction(held, self._rate, soft, onset)
            if onset - soft <= margin or density >= SOFT_START_DENSITY:
                start = min(start, soft - margin)
        return max(0, min(max(start, earliest), onset - self._samples(MIN_LEAD_SECONDS)))

    def _samples(self, seconds: float) -> int:
        return int(seconds * self._rate)


def _limited(wave: Tensor) -> Samples:
    samples: Samples = audio.soft_limit(wave).numpy()
    return samples
