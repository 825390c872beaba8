"""Reading what the user names: the text to speak, and clips with their transcripts."""

import math
import sys
from collections.abc import Sequence
from pathlib import Path

from sonorant.audio.decode import scan
from sonorant.errors import InvalidInput, naming
from sonorant.text.files import PROSE_ENCODINGS, decode_text, read_text
from sonorant_client import ServeReferenceAudio


def text_to_speak(text: str | None, file: Path | None) -> str:
    if text is not None and file is not None:
        raise InvalidInput("give the text or --file, not both")
    if file is not None and file != Path("-"):
        return read_text(file, PROSE_ENCODINGS)
    if text is not None and text != "-":
        text.encode()  # raises if the shell passed bytes that are not text in its own locale
        return text
    if text is None and file is None and (sys.stdin is None or sys.stdin.isatty()):
        raise InvalidInput("there is no text: give it as an argument, with --file, or on stdin")
    return decode_text(sys.stdin.buffer.read(), PROSE_ENCODINGS)


def references(clips: Sequence[Path], texts: Sequence[str]) -> list[ServeReferenceAudio]:
    if texts and len(texts) != len(clips):
        raise InvalidInput("give one --reference-text for each --reference, or none")
    return [reference(clip, texts[index] if texts else None) for index, clip in enumerate(clips)]


def reference(clip: Path, text: str | None) -> ServeReferenceAudio:
    audio = clip.read_bytes()
    if not audio:  # a server would take it for no reference at all
        raise InvalidInput(f"{clip}: the file is empty")
    with naming(clip):  # A server could not say which file it was.
        scan(audio, max_seconds=math.inf)
    if text is None:
        beside = filter(Path.is_file, map(clip.with_suffix, (".lab", ".LAB")))
        text = next(map(read_text, beside), "")
    return ServeReferenceAudio(audio=audio, text=" ".join(text.split()))
