"""The words and phonemes that speech would have, without its audio."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from sonorant.engines.interface import Pronouncer, Result, Spec
from sonorant.engines.stepping import GeneratorEngine, Steps
from sonorant.synthesis.text_buffer import TextBuffer
from sonorant.text.segment import Pronunciation, Segment

_STEP_SECONDS = 0.1


@dataclass(frozen=True)
class PronouncedSegment:
    segment: Segment
    pronunciations: list[Pronunciation] | None = None
    """One for each word, or None if the engine reads text and not phonemes."""


class DryRun(GeneratorEngine):
    """Takes an engine's place for one job. On its own thread, a long text would stall speech."""

    side_by_side = True

    def __init__(
        self,
        text: TextBuffer,
        pronouncer: Pronouncer | None,
        language_of: Callable[[str | None], str | None],
    ) -> None:
        self._text = text
        self._pronouncer = pronouncer
        self._language_of = language_of

    def run(self, spec: Spec) -> Steps[None]:
        segments, step_began = [], time.monotonic()
        while isinstance(segment := self._text.take(), Segment):
            segments.append(self._pronounced(segment))
            if time.monotonic() - step_began > _STEP_SECONDS:
                yield []
                step_began = time.monotonic()
        yield [Result(segments)]

    def _pronounced(self, segment: Segment) -> PronouncedSegment:
        if self._pronouncer is None:
            return PronouncedSegment(segment)
        # A voice reads its own language in its own accent, such as `en-gb` for `en`.
        if (accent := self._language_of(segment.voice) or "").startswith(f"{segment.language}-"):
            segment = replace(segment, language=accent)
        return PronouncedSegment(segment, self._pronouncer.pronounce(segment))
