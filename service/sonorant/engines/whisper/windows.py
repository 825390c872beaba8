"""Cutting a clip's speech into Whisper's windows. Cuts fall in pauses, so that no word is split."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from sonorant.audio.clip import Clip
from sonorant.audio.pauses import deepest_pause

_LONGEST_SECONDS = 30.0
# Whisper leaves a phrase that touches the 30 s mark unfinished, so windows stop short of it.
_CUT_BETWEEN = (18.0, 28.5)
_LONG_GAP_SECONDS = 3.0
_MARGIN_SECONDS = 0.5


@dataclass(frozen=True)
class AudioWindow:
    """A stretch of a clip, from `start` to `end` in seconds."""

    source: Clip
    start: float
    end: float
    speech: tuple[tuple[float, float], ...]
    """The spans of speech in it. These times, and those of its methods, are from its own start."""

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def speech_seconds(self) -> float:
        return sum(end - start for start, end in self.speech)

    @property
    def clip(self) -> Clip:
        rate = self.source.sample_rate
        return Clip(self.source.samples[round(self.start * rate) : round(self.end * rate)], rate)

    def part(self, start: float, end: float) -> Self:
        start, end = (min(max(time, 0.0), self.seconds) for time in (start, end))
        speech = tuple(
            (max(first, start) - start, min(last, end) - start)
            for first, last in self.speech
            if start < last and first < end
        )
        return type(self)(self.source, self.start + start, self.start + end, speech)

    def trimmed(self) -> Self:
        """Without most of what comes before and after its speech. It must have some."""
        return self.part(self.speech[0][0] - _MARGIN_SECONDS, self.speech[-1][1] + _MARGIN_SECONDS)

    def quietest(self, earliest: float, latest: float) -> float:
        """The middle of the deepest pause between two times."""
        part = self.part(earliest, latest)
        return deepest_pause(self.source, part.start, part.end) - self.start

    def middle(self) -> float:
        return self.quietest(self.seconds / 3, self.seconds * 2 / 3)


def windows(rest: AudioWindow) -> Iterator[AudioWindow]:
    """Consecutive windows that cover the speech, and leave out the long gaps in it."""
    while rest.speech:
        rest = rest.trimmed()
        cut = _next_cut(rest)
        yield rest.part(0.0, cut)
        rest = rest.part(cut, rest.seconds)


def _next_cut(rest: AudioWindow) -> float:
    for (_, end), (start, _) in pairwise(rest.speech):
        if start - end >= _LONG_GAP_SECONDS and end + _MARGIN_SECONDS <= _LONGEST_SECONDS:
            return end + _MARGIN_SECONDS
    return rest.seconds if rest.seconds <= _LONGEST_SECONDS else rest.quietest(*_CUT_BETWEEN)
