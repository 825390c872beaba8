"""Writing so that a crash or a full disk leaves the old state or the new, and nothing between."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from sonorant.errors import StorageError, Unavailable

LOCK_NAME = ".sonorant-lock"
LOCK_WAIT_SECONDS = 30
_TEMPORARY_PREFIX = ".sonorant-tmp-"


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turn the system's refusal into an error that names the cause."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"could not {action}: {error.strerror or error}") from error


@contextmanager
def exclusive(root: Path) -> Iterator[None]:
    """Be the only writer under `root`, among all threads and processes."""
    root.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(root / LOCK_NAME).acquire(timeout=LOCK_WAIT_SECONDS)
    except Timeout:
        raise Unavailable("another process is keeping the voices folder locked") from None
    with lock:
        # Temporary files exist only under the lock, so any found now belong to a dead writer.
        for pattern in (f"{_TEMPORARY_PREFIX}*", f"*/{_TEMPORARY_PREFIX}*"):
            for leftover in list(root.glob(pattern)):
                _discard(leftover)
        yield


def create_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    with _temporary(folder.parent) as staged:
        staged.mkdir()
        for name, content in files.items():
            _write(staged / name, content)
        _sync(staged)
        move(staged, folder)


def add_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """In order, and only once all are written, so that a full disk adds none."""
    with _temporary(folder) as staged:
        staged.mkdir()
        for name, content in files.items():
            _write(staged / name, content)
        for name in files:
            move(staged / name, folder / name)


def replace_file(path: Path, content: bytes) -> None:
    with _temporary(path.parent) as staged:
        _write(staged, content)
        move(staged, path)


def remove_folder(folder: Path) -> None:
    with _temporary(folder.parent) as hidden:
        move(folder, hidden)


def move(source: Path, target: Path) -> None:
    source.replace(target)
    _sync(target.parent)


@contextmanager
def _temporary(parent: Path) -> Iterator[Path]:
    path = parent / f"{_TEMPORARY_PREFIX}{uuid4().hex}"
    try:
        yield path
    finally:
        _discard(path)


def _discard(path: Path) -> None:
    """Remove what can be removed; the next writer tries the rest. A link's target is kept."""
    with suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def _write(path: Path, content: bytes) -> None:
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _sync(folder: Path) -> None:
    """Make a folder's entries last through a power cut, on the file systems that allow it."""
    with suppress(OSError):  # Windows cannot open a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
