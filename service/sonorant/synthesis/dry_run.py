"""The words and phonemes that speech would have, without its audio."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from sonorant.engines.interface import Pronouncer, Speak, Spec, SpeechEngine, VoiceData
from sonorant.engines.stepping import GeneratorEngine, Steps
from sonorant.scheduling.caller import Caller
from sonorant.scheduling.queue import JobQueue
from sonorant.scheduling.task import Task
from sonorant.synthesis.utterance import TextBuffer
from sonorant.text.segment import Pronunciation, Segment

_STEP_SECONDS = 0.1

Voices = Mapping[str | None, VoiceData]
"""By the name in a segment, which is None for the request's own."""


@dataclass(frozen=True)
class PronouncedSegment:
    segment: Segment
    pronunciations: list[Pronunciation] | None = None
    """One for each word, or None if the engine reads text and not phonemes."""


def dry_run(
    queue: JobQueue, engine: SpeechEngine[Any], voices: Voices, text: TextBuffer, caller: Caller
) -> list[PronouncedSegment]:
    """Runs as a job: on its own thread, a long text would hold the GIL and stall other speech."""
    runner = _DryRunner(engine, voices, text)
    with queue.submit([Task(runner, Speak(voices[None]))], caller) as handle:
        for _ in handle.events():
            pass
    return runner.segments


class _DryRunner(GeneratorEngine):
    """Takes the engine's place for one `Speak` job, and collects what it would have spoken."""

    def __init__(self, engine: SpeechEngine[Any], voices: Voices, text: TextBuffer) -> None:
        self._pronouncer = engine if isinstance(engine, Pronouncer) else None
        self._voices = voices
        self._text = text
        self.segments: list[PronouncedSegment] = []

    def run(self, spec: Spec) -> Steps[None]:
        step_began = time.monotonic()
        for segment in self._text.segments():
            self.segments.append(self._pronounced(segment, self._voices[segment.voice]))
            if time.monotonic() - step_began > _STEP_SECONDS:
                yield []
                step_began = time.monotonic()

    def _pronounced(self, segment: Segment, voice: VoiceData) -> PronouncedSegment:
        if self._pronouncer is None:
            return PronouncedSegment(segment)
        segment = replace(segment, language=self._pronouncer.accent(voice, segment.language))
        return PronouncedSegment(segment, self._pronouncer.pronounce(segment))
