"""Speech recognition through the queue, on a model that is loaded at its first use."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Lock, Thread
from typing import Any, cast

from sonorant.audio.clip import Clip
from sonorant.audio.speech import has_speech
from sonorant.engines.interface import Engine, Transcribe, Transcript
from sonorant.errors import SonorantError, Unavailable
from sonorant.synthesis.queue import JobQueue, never
from sonorant.synthesis.worker import load_or_explain
from sonorant.voices.cache import CANCELLED, POLL_SECONDS

SAMPLE_RATE = 16_000


class Recogniser:
    def __init__(self, queue: JobQueue, load: Callable[[], Engine[Any]]) -> None:
        self._queue = queue
        self._load = load
        self._lock = Lock()
        self._loading: Future[Engine[Any]] | None = None

    def transcribe(
        self,
        clip: Clip,
        language: str | None = None,
        *,
        abandoned: Callable[[], bool],
        background: Callable[[], bool] = never,
    ) -> Transcript:
        if not has_speech(clip):
            return Transcript("", None, ())
        # Resampling an hour of audio would be one very long step on the worker.
        spec = Transcribe(clip.resampled(SAMPLE_RATE), language)
        engine = self._engine(abandoned)
        result = self._queue.run(engine, spec, abandoned=abandoned, background=background)
        return cast(Transcript, result.value)

    def _engine(self, abandoned: Callable[[], bool]) -> Engine[Any]:
        with self._lock:
            if self._loading is None:
                # On its own thread: the download holds up neither speech nor a caller who leaves.
                self._loading = Future()
                Thread(target=self._load_into, args=[self._loading], daemon=True).start()
            loading = self._loading
        while not wait([loading], POLL_SECONDS).done:
            if abandoned():
                raise Unavailable(CANCELLED)
        return loading.result()

    def _load_into(self, loading: Future[Engine[Any]]) -> None:
        try:
            loading.set_result(load_or_explain(self._load, "the speech recogniser"))
        except SonorantError as error:
            with self._lock:
                self._loading = None  # The next caller tries again.
            loading.set_exception(error)
