"""The one internal request that every API family translates its body into."""

from dataclasses import dataclass
from typing import Literal

AudioFormat = Literal["wav", "pcm", "mp3", "opus", "flac", "aac"]


@dataclass(frozen=True)
class ReferenceAudio:
    audio: bytes
    """A whole encoded file."""
    text: str = ""


@dataclass(frozen=True)
class SpeechRequest:
    """How to speak. The text comes separately, because it may arrive in pieces."""

    voice_id: str | None = None
    """Wins over `references`. With neither, the default voice speaks."""
    references: tuple[ReferenceAudio, ...] = ()
    language: str | None = None
    normalize: bool = True
    seed: int | None = None
    speed: float = 1.0
    volume_db: float = 0.0
    format: AudioFormat = "wav"
    sample_rate: int = 44_100
    bitrate: int | None = None
    """Bits a second, for the lossy formats."""
