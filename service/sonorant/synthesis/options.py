"""What an operator can set about synthesis."""

from dataclasses import dataclass, field
from pathlib import Path

from sonorant.synthesis.observer import Observer
from sonorant.text.lexicon import Lexicon


@dataclass(frozen=True)
class Options:
    voices: Path
    """The folder of stored voices."""
    fallback_voice: str | None = None
    """Speaks in place of a voice id that is not known."""
    lexicon: Lexicon | None = None
    queue_size: int = 32
    """Requests running or waiting. A live stream counts only while it has text to speak."""
    max_live_streams: int = 256
    max_text_length: int = 200_000
    """Characters in one request or live stream; 0 is no limit."""
    max_pending_text: int = 100_000
    """Characters that a live stream has been fed and has not begun to speak."""
    max_references: int = 32
    max_reference_seconds: float = 600.0
    """For all the references of one request, or of one stored voice, together."""
    max_transcription_seconds: float = 2 * 3600.0
    max_output_seconds: float = 6 * 3600.0
    """Of the speech of one request or live stream; 0 is no limit."""
    max_voices: int = 10_000
    """With this many stored, no more can be added."""
    cached_voices: int = 128
    stuck_seconds: float = 120.0
    """A step that has run this long makes the health check fail."""
    observer: Observer = field(default_factory=Observer)
