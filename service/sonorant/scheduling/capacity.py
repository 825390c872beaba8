"""How fast the worker makes speech, as measured, and how much of its time the listeners leave."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

MARGIN = 1.1
"""Plans allow for the worker being this much slower than it has been."""

HALF_LIFE = 30.0
"""Seconds of speech after which a measurement counts half as much."""

LEAD_HALF_LIFE = 150.0
"""The same for the longest wait for a block, which comes only once in a sentence."""


@dataclass(frozen=True)
class Demand:
    """What one listener will ask of the worker, in seconds of audio."""

    buffered: float
    left: float
    """An estimate of what has still to be made."""
    batch_group: object
    max_batch: int
    on_time: bool
    """Whether it is due a block when its buffer ends. A newcomer is not, nor one without text."""


class Capacity:
    """Running measurements of speech, and the plans that follow from them."""

    def __init__(self) -> None:
        self._totals: dict[int, tuple[float, float]] = {}
        """For each batch size, the decayed seconds of work and of one stream's audio."""
        self._lead = 0.0
        """How far ahead of its listener a stream must be worked on, in seconds of audio."""

    def record(self, batch_size: int, work: float, audio: float, gap: float) -> None:
        """One stream's part in a step. `gap` is all the work since its previous block."""
        decay = 0.5 ** (audio / batch_size / HALF_LIFE)
        total_work, total_audio = self._totals.get(batch_size, (0.0, 0.0))
        self._totals[batch_size] = total_work * decay + work, total_audio * decay + audio
        if audio and (rtf := self.rtf(batch_size)):
            self._lead = max(self._lead * 0.5 ** (audio / batch_size / LEAD_HALF_LIFE), gap / rtf)

    def rtf(self, batch_size: int = 1) -> float:
        """Of each stream in a batch. An untried size is hoped to cost what a smaller one does."""
        for size in range(batch_size, 0, -1):
            work, audio = self._totals.get(size, (0.0, 0.0))
            if audio:
                return work / audio
        return 0.0

    @property
    def streams(self) -> float:
        """The seconds of speech that the worker can make in a second, at its best batch size."""
        return max((size / rtf for size in self._totals if (rtf := self.rtf(size))), default=0.0)

    @property
    def keeps_up(self) -> bool:
        """Whether a stream that has the worker to itself gets ahead of its listener."""
        return self.rtf() * MARGIN < 1

    def slack(self, demands: Sequence[Demand]) -> float:
        """For how long the worker could do something else now, and still leave nobody dry.

        This is the processor-demand test of earliest-deadline-first scheduling: the least, over
        all future times, of the time available less the work that is due by then. The work due
        changes slope only where a stream starts or stops needing any, so only those times count.
        """
        starts = [each.buffered for each in demands if each.on_time]
        ends = [self._end(each) for each in demands]
        # A newcomer has no deadline of its own, so only times from the others' first one count.
        playing = [self._end(each) for each in demands if each.buffered]
        first = min(starts + playing, default=math.inf)
        times = [time for time in starts + ends if time >= first]
        return min((time - MARGIN * self._due(demands, time) for time in times), default=math.inf)

    def is_overloaded(self, demands: Sequence[Demand]) -> bool:
        """Whether these listeners will run dry whatever is done, as when the machine slows."""
        ends = [each.buffered + each.left for each in demands]
        return not self.keeps_up or any(
            self._due(demands, end - self._lead) > end + self._lead for end in ends
        )

    def _end(self, demand: Demand) -> float:
        return demand.buffered + max(0.0, demand.left - self._lead)

    def _due(self, demands: Sequence[Demand], time: float) -> float:
        """The seconds of work that must be done within `time` from now."""
        groups: dict[tuple[object, int], list[float]] = defaultdict(list)
        for each in demands:
            audio = min(time - each.buffered + self._lead, each.left)
            groups[each.batch_group, each.max_batch].append(audio if time >= each.buffered else 0.0)
        work = 0.0
        for (_, max_batch), audios in groups.items():
            size = min(len(audios), max_batch)
            work += self.rtf(size) * max(*audios, sum(audios) / size)
        return work
