"""FFmpeg's audio filters, on a mono stream."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import cast

import av
import numpy as np

from sonorant.audio.clip import Samples


class FilterChain:
    """Each filter is a name and its options.

    They always get blocks of one size, so their output does not depend on how the input is cut.
    """

    def __init__(self, sample_rate: int, block_size: int, *filters: tuple[str, str]) -> None:
        self._sample_rate, self._size = sample_rate, block_size
        self._waiting: Samples = np.empty(0, np.float32)
        self._fed = 0
        self._graph = av.filter.Graph()
        self._graph.threads = 1  # Its own threads would live until a garbage collection.
        source = self._graph.add_abuffer(
            sample_rate=sample_rate, format="flt", layout="mono", time_base=Fraction(1, sample_rate)
        )
        nodes = [self._graph.add(name, options) for name, options in filters]
        self._graph.link_nodes(source, *nodes, self._graph.add("abuffersink")).configure()

    def push(self, samples: Samples) -> Iterator[av.AudioFrame]:
        self._waiting = np.concatenate([self._waiting, samples]) if len(self._waiting) else samples
        while len(self._waiting) >= self._size:
            block, self._waiting = self._waiting[: self._size], self._waiting[self._size :]
            frame = av.AudioFrame.from_ndarray(np.array([block], np.float32), "flt", "mono")
            frame.sample_rate, frame.pts = self._sample_rate, self._fed
            self._fed += self._size
            self._graph.push(frame)
            with suppress(av.BlockingIOError):  # which means that the filters need more
                while True:
                    yield cast(av.AudioFrame, self._graph.pull())
        self._waiting = self._waiting.copy()  # the caller may reuse its array
