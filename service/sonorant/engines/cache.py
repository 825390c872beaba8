"""Keeping what is slow to make in the cache folder, where each entry is NAME-KEY-CHECKSUM.bin."""

import hashlib
import logging
import os
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from sonorant.engines.hub import cache_folder
from sonorant.errors import first_line

T = TypeVar("T")

KEPT_ENTRIES, KEPT_DAYS = 8, 30
"""For each name. There are several so that installations which share the folder keep their own."""
SMALL_FILE = 2**20
LOCK_WAIT_SECONDS = 30

logger = logging.getLogger(__name__)


def _write_tensors(path: Path, value: object) -> None:
    import torch  # Dictionaries are cached too, and need no torch.

    torch.save(value, path)


def _map_tensors(path: Path) -> Any:
    import torch

    return torch.load(path, mmap=True, weights_only=True)


def cached(
    name: str,
    sources: Iterable[object],
    make: Callable[[], T],
    write: Callable[[Path, T], object] = _write_tensors,
    read: Callable[[Path], T] = _map_tensors,
) -> T:
    """What `make` gives. By default that is tensors and numbers, in any lists and dictionaries.

    They come back mapped, so processes share them and only the parts in use take memory.
    `sources` is all that the result depends on: the paths of data and of code, and other values.
    A cache that is damaged, full or read-only costs only time.
    """
    key = hashlib.sha256(ascii([*map(_identity, sources)]).encode()).hexdigest()[:16]
    stem = cache_folder() / f"{name}-{key}"
    if (value := _load(stem, read)) is None:
        logger.info("Preparing %s for the cache; this happens once", name)
        made = make()
        try:
            _save(stem, name, lambda path: write(path, made))
        except (OSError, RuntimeError) as error:  # torch reports a full disk as the latter.
            logger.warning("%s could not be kept in %s: %s", name, stem.parent, first_line(error))
        if (value := _load(stem, read)) is None:
            value = made
    _remove_stale(stem.parent, name)
    return value


def _identity(source: object) -> object:
    """A small file counts by its content, so that every copy of the same code has the same key."""
    if not isinstance(source, Path):
        return source
    if (status := source.stat()).st_size < SMALL_FILE:
        return hashlib.sha256(source.read_bytes()).hexdigest()
    if (path := source.resolve()).parent.name == "blobs":
        return path.name  # The hub's cache names a file by its hash.
    return str(path), status.st_size, int(status.st_mtime)  # An image's layers keep only seconds.


def _load(stem: Path, read: Callable[[Path], T]) -> T | None:
    with suppress(OSError, RuntimeError):
        for path in stem.parent.glob(f"{stem.name}-*.bin"):
            if path == _entry(stem, path):
                with suppress(OSError):
                    os.utime(path)  # It was last used now.
                return read(path)
            logger.warning("%s is damaged, so it is made again", path)
            path.unlink()
    return None


def _save(stem: Path, name: str, write: Callable[[Path], object]) -> None:
    from filelock import FileLock  # It is slow to import, and most starts write nothing.

    stem.parent.mkdir(parents=True, exist_ok=True)
    # The name is fixed, so that the next start overwrites what a killed one left.
    unfinished = stem.with_name(f"{name}.tmp")
    with FileLock(stem.with_name(f"{name}.lock"), LOCK_WAIT_SECONDS):
        if _load(stem, str):  # Another process was quicker, and this one can share its file.
            return
        try:
            write(unfinished)
            unfinished.replace(_entry(stem, unfinished))
        finally:
            unfinished.unlink(missing_ok=True)


def _entry(stem: Path, file: Path) -> Path:
    """The name for that content. Every start checks 500 MB, so most of it is only added up."""
    data = np.memmap(file, mode="r") if file.stat().st_size else np.zeros(0, np.uint8)
    pages, rest = np.split(data, [len(data) // 4096 * 4096])
    sums = pages.view(np.uint64).reshape(-1, 512).sum(1)
    return stem.with_name(f"{stem.name}-{zlib.crc32(rest.data, zlib.crc32(sums.data)):08x}.bin")


def _remove_stale(folder: Path, name: str) -> None:
    """A process that has one of these mapped keeps it until it ends."""
    with suppress(OSError):
        entries = folder.glob(f"{name}-{'[0-9a-f]' * 16}[-.]*")
        by_use = sorted(((path.stat().st_mtime, path) for path in entries), reverse=True)
        for index, (used, path) in enumerate(by_use):
            if index >= KEPT_ENTRIES or time.time() - used > KEPT_DAYS * 86_400:
                path.unlink()
