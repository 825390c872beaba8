"""Speech recognition through the queue, on a model that is loaded at its first use."""

from collections.abc import Callable
from concurrent.futures import wait
from functools import partial
from typing import Any

from sonorant.audio.clip import Clip
from sonorant.audio.speech import has_speech
from sonorant.engines.interface import Engine, Transcribe, Transcript
from sonorant.engines.loading import BackgroundLoad
from sonorant.scheduling.caller import Caller
from sonorant.scheduling.queue import JobQueue
from sonorant.scheduling.task import Task
from sonorant.scheduling.worker import load_or_explain

SAMPLE_RATE = 16_000
_PROMPT_CHARACTERS = 4096
"""Whisper uses only the end of a prompt, and a long one would hold the worker to be tokenised."""


class Recogniser:
    """Safe to use from any thread."""

    def __init__(self, queue: JobQueue, load: Callable[[], Engine[Any]]) -> None:
        self._queue = queue
        self._loading = BackgroundLoad(partial(load_or_explain, load, "the speech recogniser"))

    def transcribe(
        self,
        clip: Clip,
        caller: Caller,
        language: str | None = None,
        prompt: str | None = None,
        word_times: bool = False,
        translate: bool = False,
    ) -> Transcript:
        if not has_speech(clip):
            return Transcript("", None, ())
        prompt = prompt and prompt[-_PROMPT_CHARACTERS:]
        # Resampled here, because an hour of audio would be one very long step on the worker.
        spec = Transcribe(clip.resampled(SAMPLE_RATE), language, prompt, word_times, translate)
        task = Task(self._engine(caller), spec)
        transcript: Transcript = self._queue.submit([task], caller).result()
        return transcript

    def _engine(self, caller: Caller) -> Engine[Any]:
        loading = self._loading.start()
        caller.wait(lambda timeout: wait([loading], timeout).done)
        return loading.result()
