"""The API on a port: zibai, the sockets under it, and the process around it."""

from sonorant.server.launch import build_synthesizer, serve
from sonorant.server.server import Server

__all__ = ["Server", "build_synthesizer", "serve"]
