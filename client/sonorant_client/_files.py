"""Saving audio: the format from the file's name, true sizes, and never half a file."""

import os
import secrets
import stat
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, get_args

from sonorant_client.schema import AudioFormat, ServeTTSRequest

_WAV_HEADER_BYTES = 44
_UNKNOWN_SIZE = 0xFFFFFFFF


def format_of(path: Path) -> AudioFormat:
    formats: dict[str, AudioFormat] = {f".{name}": name for name in get_args(AudioFormat)}
    formats |= {".ogg": "opus", ".ulaw": "mulaw"}
    try:
        return formats[path.suffix.lower()]
    except KeyError:
        endings = ", ".join(formats)
        raise ValueError(f"{path.name!r} names no audio format: end it in {endings}") from None


def request_for_file(request: ServeTTSRequest, path: Path) -> ServeTTSRequest:
    format = request.format if "format" in request.model_fields_set else format_of(path)
    # A streamed FLAC's length cannot be told without decoding it, so the server fills that in.
    return request.model_copy(update={"format": format, "streaming": format != "flac"})


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A file whose content becomes `path`'s only if the block ends well.

    A link is followed, and a file keeps its mode and owner. A pipe or a device is just written to.
    """
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder")
    if path.exists() and not path.is_file():
        with path.open("wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"there is no folder {(target if path.is_symlink() else path).parent}"
        )
    partial = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with _create(partial, target) as file:
            yield file
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _create(partial: Path, target: Path) -> BinaryIO:
    """An empty file with the permissions of the one that it will replace."""
    try:
        if not target.exists():
            return partial.open("xb")
        target.open("ab").close()  # A rename would replace even a file that is read-only.
        status = target.stat()
        partial.touch(0o600, exist_ok=False)
        if sys.platform != "win32":
            with suppress(PermissionError):
                os.chown(partial, status.st_uid, status.st_gid)
        partial.chmod(stat.S_IMODE(status.st_mode))
        return partial.open("wb")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None


@contextmanager
def audio_file(path: Path, format: AudioFormat) -> Iterator[BinaryIO]:
    """A `whole_file` for streamed audio, which leaves a WAV with true sizes."""
    with whole_file(path) as file:
        yield file
        if format == "wav" and file.seekable():
            _write_wav_sizes(file)


def _write_wav_sizes(file: BinaryIO) -> None:
    length = file.seek(0, os.SEEK_END)
    if length < _WAV_HEADER_BYTES:
        return
    # Each of the two size fields counts the bytes that follow it.
    for offset in (4, _WAV_HEADER_BYTES - 4):
        file.seek(offset)
        file.write(struct.pack("<I", min(length - offset - 4, _UNKNOWN_SIZE)))
