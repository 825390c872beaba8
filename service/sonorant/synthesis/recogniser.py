"""Speech recognition through the queue, on a model that is loaded at its first use."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Lock, Thread
from typing import Any

from sonorant.audio.clip import Clip
from sonorant.audio.speech import has_speech
from sonorant.engines.interface import Engine, Transcribe, Transcript
from sonorant.errors import SonorantError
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
        self._load = load
        self._lock = Lock()
        self._loading: Future[Engine[Any]] | None = None

    def transcribe(
        self, clip: Clip, caller: Caller, language: str | None = None, prompt: str | None = None
    ) -> Transcript:
        if not has_speech(clip):
            return Transcript("", None, ())
        prompt = prompt and prompt[-_PROMPT_CHARACTERS:]
        # Resampled here, because an hour of audio would be one very long step on the worker.
        spec = Transcribe(clip.resampled(SAMPLE_RATE), language, prompt)
        task = Task(self._engine(caller), spec)
        transcript: Transcript = self._queue.submit([task], caller).result()
        return transcript

    def _engine(self, caller: Caller) -> Engine[Any]:
        with self._lock:
            if self._loading is None:
                # On its own thread, so that speech goes on, and the caller can leave meanwhile.
                self._loading = Future()
                Thread(target=self._load_into, args=[self._loading], daemon=True).start()
            loading = self._loading
        caller.wait(lambda timeout: wait([loading], timeout).done)
        return loading.result()

    def _load_into(self, loading: Future[Engine[Any]]) -> None:
        try:
            loading.set_result(load_or_explain(self._load, "the speech recogniser"))
        except SonorantError as error:
            with self._lock:
                self._loading = None  # The next caller tries again.
            loading.set_exception(error)
