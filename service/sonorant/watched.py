"""A file that an operator may edit while the server runs."""

import logging
from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import Generic, TypeVar

from sonorant.errors import InvalidInput

logger = logging.getLogger(__name__)

T = TypeVar("T")


class Watched(Generic[T]):
    """What `load` makes of a file, loaded again whenever the file changes. Any thread may use it.

    `load` raises `InvalidInput` for a broken file. That stops the start, but a later edit that is
    broken only leaves the last good value in force.
    """

    def __init__(self, path: Path, load: Callable[[Path], T]) -> None:
        self._path = path
        self._load = load
        self._lock = Lock()
        self._stamp = self._read_stamp()
        self._value = load(path)

    def current(self) -> T:
        with self._lock:
            if (stamp := self._read_stamp()) != self._stamp:
                self._stamp = stamp
                try:
                    self._value = self._load(self._path)
                except InvalidInput as error:
                    logger.error("An edit is ignored until it is mended: %s", error)
                else:
                    logger.info("Read %s again", self._path)
            return self._value

    def _read_stamp(self) -> tuple[int, ...] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
