"""The ways in which a program may hand the client an audio file."""

import io
from os import PathLike
from pathlib import Path
from typing import IO

Audio = bytes | str | PathLike[str] | IO[bytes]
"""An audio file: its content, its path, or the file itself, open for reading bytes."""


def read_audio(audio: Audio) -> bytes:
    """The file's content. An open file is read from where it stands, and is left open."""
    if isinstance(audio, bytes | bytearray | memoryview):
        return bytes(audio)
    if isinstance(audio, str | PathLike):
        content, problem = Path(audio).read_bytes(), f"{audio} is empty"
    elif isinstance(audio, io.TextIOBase):
        raise TypeError("the audio file is open as text: open it with 'rb'")
    elif hasattr(audio, "read"):
        content, problem = audio.read(), "the audio file is empty, or has been read to its end"
    else:
        raise TypeError(f"audio is bytes, a path or an open file, not {type(audio).__name__}")
    if not content:  # A server would take it for no reference at all, and use another voice.
        raise ValueError(problem)
    return content
