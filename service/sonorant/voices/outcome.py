"""What a refinement came to, and the file that keeps it in a voice's folder or in the cache.

The file is safetensors: the arrays are the style, and the rest is in the header's metadata.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from sonorant.engines.interface import VoiceData
from sonorant.errors import InvalidInput

SUFFIX = ".safetensors"


@dataclass(frozen=True)
class Outcome:
    style: VoiceData | None = None
    reason: str | None = None
    """Why the refinement gave no style."""


@dataclass(frozen=True)
class Header:
    """What a file says without its arrays being read."""

    fitted_to: str
    checksum: str | None
    """Of the style, if there is one."""
    reason: str | None


def encode_outcome(outcome: Outcome, fitted_to: str) -> bytes:
    style = outcome.style or {}
    for name, values in style.items():
        if not np.isfinite(values).all():
            raise InvalidInput(f"the style cannot be stored: {name!r} is not all finite numbers")
    metadata = {"fitted_to": fitted_to}
    if style:
        metadata["checksum"] = _checksum(style)
    if outcome.reason is not None:
        metadata["reason"] = outcome.reason
    return save({name: _narrowed(values) for name, values in style.items()}, metadata)


def read_header(path: Path) -> Header:
    """Like `read_outcome`, this raises `InvalidInput` for a damaged file."""
    with _opened(path) as (_, header):
        return header


def read_outcome(path: Path) -> Outcome:
    with _opened(path) as (file, header):
        style = {name: file.get_tensor(name).astype(np.float32) for name in file.offset_keys()}
    if header.checksum != (_checksum(style) if style else None):
        raise _damaged(path)
    return Outcome(style or None, header.reason)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Header]]:
    try:
        with safe_open(path, "numpy") as file:
            fields = file.metadata() or {}
            header = Header(fields["fitted_to"], fields.get("checksum"), fields.get("reason"))
            if header.checksum is None and header.reason is None:
                raise _damaged(path)
            yield file, header
    except (SafetensorError, KeyError, TypeError):  # The last is of a type that NumPy lacks.
        raise _damaged(path) from None


def _damaged(path: Path) -> InvalidInput:
    return InvalidInput(f"{path.name} is damaged; refine the voice again")


def _narrowed(values: NDArray[np.float32]) -> NDArray[np.float16 | np.float32]:
    """In float16, unless that would change a number."""
    with np.errstate(over="ignore"):
        half = values.astype(np.float16, order="C")
    return half if np.array_equal(half, values) else values.astype(np.float32, order="C")


def _checksum(style: VoiceData) -> str:
    digest = hashlib.sha256()
    for name in sorted(style):
        digest.update(name.encode() + style[name].astype("<f4").tobytes())
    return digest.hexdigest()
