"""Speech recognition on Whisper."""

from sonorant.engines.whisper.engine import load

__all__ = ["load"]
