"""Keeping the keys and values of recent prompts, which are far too large for a `VoiceData`."""

import hashlib
from contextlib import suppress
from typing import TypeVar

from cachetools import Cache, LRUCache
from torch import Tensor

DEFAULT_BYTES = 512 * 2**20
"""Until the server gives an engine its share of the memory budget."""

T = TypeVar("T")


class PromptCache(LRUCache[bytes, T]):
    """Sizes are in bytes. A value that is larger than the whole cache is not kept."""

    def __setitem__(self, key: bytes, value: T) -> None:
        self.pop(key, None)  # It may have grown since it was stored.
        with suppress(ValueError):
            super().__setitem__(key, value)

    def peek_all(self) -> list[T]:
        """Unlike `values`, this does not count as a use of each."""
        return [Cache.__getitem__(self, key) for key in self]


def prompt_key(*parts: Tensor) -> bytes:
    return hashlib.sha256(b"".join(part.cpu().numpy().tobytes() for part in parts)).digest()
