"""A folder of real speakers: a clip each, with its transcript in a .lab file."""

from dataclasses import dataclass
from pathlib import Path

from sonorant.audio.clip import Clip
from sonorant.audio.decode import decode
from sonorant_client import ServeReferenceAudio


@dataclass(frozen=True)
class Speaker:
    name: str
    audio: bytes
    text: str

    @property
    def reference(self) -> ServeReferenceAudio:
        return ServeReferenceAudio(audio=self.audio, text=self.text)

    @property
    def clip(self) -> Clip:
        return decode(self.audio, max_seconds=600)


def read_speakers(folder: Path) -> list[Speaker]:
    return [
        Speaker(path.stem, path.read_bytes(), path.with_suffix(".lab").read_text("utf-8").strip())
        for path in sorted(folder.iterdir())
        if path.suffix in (".flac", ".wav")
    ]
