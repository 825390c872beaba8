"""Wyoming, Home Assistant's protocol for speech, on a TCP port of its own.

The `wyoming` package supplies the events and writes them. Its server and its reader are not used,
because they limit neither the number of connections nor the size of an event.
"""

from sonorant.server.wyoming.listener import WyomingServer

__all__ = ["WyomingServer"]
