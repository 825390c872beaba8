"""What a model's speech costs, as measured. Work is in core-seconds: time, times the cores held."""

from collections import deque

HALF_LIFE = 30.0
"""Seconds of speech after which a measurement counts half as much."""

_BLOCKS_KEPT = 32


class Speed:
    def __init__(self) -> None:
        self._totals: dict[int, tuple[float, float]] = {}
        """For each batch size, the decayed work and seconds of one stream's speech."""
        self._blocks = deque[float](maxlen=_BLOCKS_KEPT)
        self.block_work = 0.0
        """The work that one of the costlier blocks of audio takes, such as a sentence's first."""

    def record(self, batch_size: int, work: float, speech: float) -> None:
        """A stream has made a block of `speech` seconds, with `work` since its last block."""
        decay = 0.5 ** (speech / batch_size / HALF_LIFE)
        total_work, total_speech = self._totals.get(batch_size, (0.0, 0.0))
        self._totals[batch_size] = total_work * decay + work, total_speech * decay + speech
        # Not the costliest: one step that the machine held up would make every listener urgent.
        self._blocks.append(work)
        self.block_work = sorted(self._blocks)[len(self._blocks) * 3 // 4]

    def cores(self, batch_size: int = 1) -> float:
        """The cores that keep a batch playing. An untried size is hoped to cost what less does."""
        for size in range(batch_size, 0, -1):
            work, speech = self._totals.get(size, (0.0, 0.0))
            if speech:
                return work / speech
        return 0.0

    @property
    def streams_per_core(self) -> float:
        """At the best batch size."""
        return max((size / each for size in self._totals if (each := self.cores(size))), default=0)
