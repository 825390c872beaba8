"""The refinements of uploaded references, on disk. A stored voice keeps its own in its folder."""

import hashlib
import logging
import os
import time
from contextlib import suppress
from pathlib import Path

from sonorant.engines.catalogue import Model
from sonorant.errors import InvalidInput, Unavailable
from sonorant.settings import Settings
from sonorant.voices import disk
from sonorant.voices.outcome import SUFFIX, Outcome, encode_outcome, read_outcome
from sonorant_client import __version__

logger = logging.getLogger(__name__)

_OUR_NAMES = "[0-9a-f]" * 64 + "*" + SUFFIX
"""The folder is the operator's choice, so no file with another name is ever removed."""
_THIS_RELEASE = f"-{__version__}{SUFFIX}"


class RefinementCache:
    """By the recordings' digest, the least recently used dropped first. Processes can share it.

    A fault of the disk is never raised: the refinement only has to run again.
    """

    def __init__(self, settings: Settings) -> None:
        self._given_folder = settings.refinement_cache
        self._max_bytes = settings.refinement_cache_bytes

    @property
    def _folder(self) -> Path:
        # Here, because importing the hub would add 0.2 s to the start of every command.
        from sonorant.engines.hub import cache_folder

        return self._given_folder or cache_folder() / "refinements"

    def get(self, model: Model, digest: str) -> Outcome | None:
        with suppress(InvalidInput, OSError):
            if self._max_bytes:
                _mark_used(path := self._path(model, digest))
                return read_outcome(path)
        return None

    def put(self, model: Model, digest: str, outcome: Outcome) -> None:
        if len(content := encode_outcome(outcome, digest)) > self._max_bytes:
            return
        try:
            with disk.exclusive(self._folder):
                disk.replace_file(path := self._path(model, digest), content)
                _mark_used(path)
                self._trim()
        except (OSError, Unavailable) as error:
            logger.warning("A refinement was not cached: %s", error)

    def forget(self, digest: str) -> None:
        """Remove these recordings' styles, and other releases', which may be of them too."""
        for path in self._folder.glob(_OUR_NAMES):
            if path.name.startswith(digest) or not path.name.endswith(_THIS_RELEASE):
                with suppress(OSError):
                    path.unlink()

    def _path(self, model: Model, digest: str) -> Path:
        """Other weights or another release would fit another style."""
        weights = hashlib.sha256(repr((str(model.source), model.revision)).encode()).hexdigest()
        return self._folder / f"{digest}-{weights[:16]}{_THIS_RELEASE}"

    def _trim(self) -> None:
        files = {path: path.stat() for path in self._folder.glob(_OUR_NAMES)}
        total = 0
        for path in sorted(files, key=lambda path: -files[path].st_mtime_ns):
            total += files[path].st_size
            if total > self._max_bytes:
                path.unlink(missing_ok=True)


def _mark_used(path: Path) -> None:
    with suppress(OSError):
        os.utime(path, ns=(time.time_ns(),) * 2)
