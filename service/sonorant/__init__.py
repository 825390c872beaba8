"""Sonorant, a speech server. `Local` runs its models inside a Python program.

The rest of this package is internal. Programs that call a server use `sonorant_client`.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sonorant.local import Local

__all__ = ["Local"]


def __getattr__(name: str) -> object:
    """`Local` is imported at its first use, so that `import sonorant` costs nothing."""
    if name != "Local":
        raise AttributeError(f"module 'sonorant' has no attribute {name!r}")
    from sonorant.local import Local

    return Local
