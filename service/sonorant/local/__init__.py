"""The client joined to the API in one process, with no port between them."""

from sonorant.local.client import Local

__all__ = ["Local"]
