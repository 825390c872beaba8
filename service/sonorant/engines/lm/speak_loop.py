"""The outer loop of a `Speak` job, for any model that speaks its text one turn at a time.

A model may also be prompted with its earlier turns, so that a long text keeps its voices.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from sonorant.engines.interface import Audio, Done, NeedsText, Usage
from sonorant.engines.lm.batching import Prefiller, common_length
from sonorant.engines.stepping import Steps
from sonorant.errors import TooLarge
from sonorant.text.segment import Segment

logger = logging.getLogger(__name__)

ANCHOR_ROWS = 160
"""A speaker's turns are anchors until they reach this length: about five seconds and their text."""

USUAL_SECONDS_PER_CHARACTER = 0.1
"""For sizing a turn's KV cache in advance. It grows if the speech is slower."""

TextT = TypeVar("TextT")


class SpeakLoop(ABC, Generic[TextT]):
    """The state of one `Speak` job, whose body is `run()`.

    The loop asks for segments, adds their pauses, totals the usage, and ends the job at the first
    turn that is cut short. A subclass supplies the model, with `split` and `say`.
    """

    def __init__(self, sample_rate: int, prefix_tokens: int = 0) -> None:
        """`prefix_tokens` is input that all turns share, and that usage counts once."""
        self._sample_rate = sample_rate
        self._usage = Usage(prefix_tokens, 0)
        self._overran = False

    @abstractmethod
    def split(self, segment: Segment) -> Iterable[TextT]:
        """The text of each turn in a segment. There may be none."""

    @abstractmethod
    def say(self, text: TextT, /) -> Steps[Done]:
        """Yield one turn's audio. Return why the turn ended, and its usage."""

    def next_segment(self) -> Steps[Segment | None]:
        """None at the end of the text."""
        return (yield [NeedsText()])

    def allow_one_overrun(self, outcome: Done, max_new_tokens: int | None) -> Done:
        """For a model whose own limit on a turn is several times what the text needs.

        A turn that reaches it has said its text and failed to stop. So the job goes on, unless the
        turn before did the same, or the limit was the client's.
        """
        overran = outcome.reason == "length" and outcome.usage.output_tokens != max_new_tokens
        allowed, self._overran = overran and not self._overran, overran
        if not allowed:
            return outcome
        logger.warning("The model ran on past the end of a segment, and was cut off")
        return Done("stop", outcome.usage)

    def run(self) -> Steps[None]:
        while (segment := (yield from self.next_segment())) is not None:
            for text in self.split(segment):
                outcome = yield from self.say(text)
                self._usage += outcome.usage
                if outcome.reason == "length":
                    yield [Done("length", self._usage)]
                    return
            if segment.pause:
                yield [Audio(np.zeros(round(segment.pause * self._sample_rate), np.float32))]
        yield [Done("stop", self._usage)]


@dataclass(frozen=True, eq=False)
class _PastTurn:
    rows: Tensor
    speaker: int
    is_anchor: bool


@dataclass
class History:
    """One job's turns, in order: each speaker's first ones (the anchors), and the recent ones.

    The anchors stay, because they fix a voice that has no reference. Dropping a recent turn shifts
    all that follow it, which must then be prefilled again. So recent turns accumulate until a
    limit is passed, and then all but the last are dropped at once.

    Limits are in rows, one for each position. `max_rows` is for the whole prompt.
    """

    prefix: Tensor
    max_rows: float = inf
    max_anchor_rows: float = inf
    max_recent_rows: float = inf
    _turns: list[_PastTurn] = field(default_factory=list)

    def add(self, rows: Tensor, speaker: int = 0) -> None:
        anchors = [turn for turn in self._turns if turn.is_anchor]
        wanted = _length([turn for turn in anchors if turn.speaker == speaker]) < ANCHOR_ROWS
        fits = _length(anchors) + len(rows) <= self.max_anchor_rows
        self._turns.append(_PastTurn(rows, speaker, wanted and fits))

    def prompt(self, request: Tensor) -> Tensor:
        """The prefix, the turns that fit, then `request`. The other turns are dropped for good."""
        room = self.max_rows - len(self.prefix) - len(request)
        recent = [turn for turn in self._turns if not turn.is_anchor]
        if _length(recent) > self.max_recent_rows or _length(self._turns) > room:
            self._turns = [turn for turn in self._turns if turn not in recent[:-1]]
        while self._turns and _length(self._turns) > room:
            self._turns.pop()
        return torch.cat([self.prefix, *(turn.rows for turn in self._turns), request])


class ConversationLoop(SpeakLoop[TextT]):
    """A `SpeakLoop` whose turns make one conversation, which has one KV cache."""

    def __init__(self, sample_rate: int, prefiller: Prefiller, history: History) -> None:
        super().__init__(sample_rate, len(history.prefix))
        self._prefiller = prefiller
        self.history = history
        self.cache = prefiller.decoder.new_cache()
        self.cached_rows = history.prefix
        """The rows whose keys and values are in `cache`. `say` sets it after each turn."""

    def run(self) -> Steps[None]:
        yield from self._prefiller.load_prefix(self.history.prefix, self.cache)
        yield from super().run()

    def prefill(self, prompt: Tensor, capacity: int = 0) -> Steps[None]:
        """Bring the cache to the end of `prompt`, keeping the rows that they share."""
        self.cache.truncate(common_length(self.cached_rows, prompt))
        self.cache.reserve(capacity)
        yield from self._prefiller.prefill(prompt, self.cache)


def max_turn_seconds(text: str) -> float:
    """Several times what the text needs."""
    return 5 + 0.5 * len(text)


def check_voice_length(length: int, limit: int, frame_rate: float) -> None:
    if length > limit:
        raise TooLarge(
            f"the references and their text take {length} positions, and this model allows "
            f"{limit}: a second of audio takes {round(frame_rate, 1)}"
        )


def _length(turns: list[_PastTurn]) -> int:
    return sum(len(turn.rows) for turn in turns)
