"""Fitting a style to recordings: one refinement at a time, and each paid for once."""

import hashlib
import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Condition
from typing import Any

from sonorant.engines.interface import Engine, Refine
from sonorant.errors import InvalidInput, NoImprovement, Unavailable
from sonorant.scheduling.caller import Caller
from sonorant.scheduling.queue import JobQueue
from sonorant.scheduling.task import Task
from sonorant.voices import disk
from sonorant.voices.cache import SharedCache
from sonorant.voices.folder import Recording, digest_as_stored
from sonorant.voices.outcome import SUFFIX, Outcome, encode_outcome, read_outcome
from sonorant.voices.references import ReferenceReader
from sonorant_client import __version__

logger = logging.getLogger(__name__)

_OUTCOMES_IN_MEMORY = 16


class DiskCache:
    """Outcomes by key, the least recently used dropped first. Processes can share the folder.

    A fault of the disk is never raised: the refinement only has to run again.
    """

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder = folder
        self._max_bytes = max_bytes

    def get(self, key: str) -> Outcome | None:
        if not self._max_bytes:
            return None
        try:
            outcome = read_outcome(self._path(key))
        except (InvalidInput, OSError):
            return None
        self._mark_used(key)
        return outcome

    def put(self, key: str, content: bytes) -> None:
        if len(content) > self._max_bytes:
            return
        try:
            with disk.exclusive(self._folder):
                disk.replace_file(self._path(key), content)
                self._mark_used(key)
                self._trim()
        except (OSError, Unavailable) as error:
            logger.warning("A refinement was not cached: %s", error)

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}{SUFFIX}"

    def _mark_used(self, key: str) -> None:
        with suppress(OSError):
            os.utime(self._path(key), ns=(time.time_ns(),) * 2)

    def _trim(self) -> None:
        # The folder is the operator's choice, so only files with our own names are ever removed.
        files = {path: path.stat() for path in self._folder.glob("[0-9a-f]" * 64 + SUFFIX)}
        total = 0
        for path in sorted(files, key=lambda path: -files[path].st_mtime_ns):
            total += files[path].st_size
            if total > self._max_bytes:
                path.unlink(missing_ok=True)


class StyleFitter:
    """Runs `Refine` jobs for requests and stored voices alike. Any thread may use it."""

    def __init__(self, engine: Engine[Any], queue: JobQueue, reader: ReferenceReader) -> None:
        self._engine = engine
        self._queue = queue
        self._reader = reader
        self._recent = SharedCache[Outcome](_OUTCOMES_IN_MEMORY)
        self._waiting: list[object] = []
        self._turn_ended = Condition()

    def fit(
        self, recordings: Sequence[Recording], caller: Caller, *, afresh: bool = False
    ) -> Outcome:
        """Wait for the outcome. `afresh` runs the job even if its outcome is cached."""
        recordings = self._reader.with_transcripts(recordings, caller)
        # Bad audio is refused here, and not after a long wait.
        with self._reader.clips(recordings, caller) as clips:
            key = self._key(digest_as_stored(recordings, clips))
        if afresh:
            self._recent.discard(key)
        return self._recent.get(key, partial(self._load_or_run, key, recordings, afresh), caller)[0]

    def _key(self, digest: str) -> str:
        """Another release or other weights would fit another style."""
        model = self._reader.model
        maker = __version__, model.name, str(model.source), model.revision
        return hashlib.sha256(repr((maker, digest)).encode()).hexdigest()

    def _load_or_run(
        self, key: str, recordings: Sequence[Recording], afresh: bool, caller: Caller
    ) -> Outcome:
        # Here, because importing the hub would add 0.2 s to the start of every command.
        from sonorant.engines.hub import cache_folder

        settings = self._reader.settings
        folder = settings.refinement_cache or cache_folder() / "refinements"
        cache = DiskCache(folder, settings.refinement_cache_bytes)
        if not afresh and (cached := cache.get(key)):
            return cached
        # Even when a request waits for it, a minute's work must not hold up speech.
        caller = replace(caller, background=lambda: True)
        with self._turn(caller), self._reader.references_to_refine(recordings, caller) as pieces:
            task = Task(self._engine, Refine(pieces))
            try:
                outcome = Outcome(self._queue.submit([task], caller).result(caller.progress))
            except NoImprovement as error:
                outcome = Outcome(reason=str(error))
        cache.put(key, encode_outcome(outcome, key))
        return outcome

    @contextmanager
    def _turn(self, caller: Caller) -> Iterator[None]:
        """First come, first served: side by side, jobs would add up their memory and end later."""
        ticket = object()

        def is_first(timeout: float) -> bool:
            with self._turn_ended:
                return self._turn_ended.wait_for(lambda: self._waiting[0] is ticket, timeout)

        with self._turn_ended:
            self._waiting.append(ticket)
        try:
            caller.wait(is_first)
            yield
        finally:
            with self._turn_ended:
                self._waiting.remove(ticket)
                self._turn_ended.notify_all()
