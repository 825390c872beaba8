"""The built-in voices as recordings, for models that clone and have no voices of their own.

Kokoro spoke them: `python -m tools.record_reference_voices` makes the files in this folder.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from sonorant.audio.decode import decode
from sonorant.engines.interface import NamedVoice, Reference
from sonorant.errors import UnknownVoice
from sonorant.text.languages import closest_language
from sonorant.text.segment import Segment, Word

FOLDER = Path(__file__).parent
INDEX = FOLDER / "voices.json"
LONGEST_SECONDS = 10


def reference_voices() -> tuple[NamedVoice, ...]:
    """The default first. A model that has no style for one of these clones it from its clip."""
    return tuple(
        NamedVoice(name, entry["description"], entry["language"])
        for name, entry in _read_index().items()
    )


def clip_path(name: str) -> Path:
    return FOLDER / f"{name}.opus"


def transcript_of(name: str) -> str:
    return _read_index()[name]["transcript"]


def read_reference(name: str, languages: Sequence[str] = ()) -> Reference:
    """A voice's clip, with its words if a model that has `languages` can read them.

    The operator's lexicon and limits are for users' references, and do not apply.
    """
    if (entry := _read_index().get(name)) is None:
        raise UnknownVoice(f"there is no voice {name!r}")
    clip = decode(clip_path(name).read_bytes(), max_seconds=LONGEST_SECONDS)
    if (language := closest_language(entry["language"], languages)) is None:
        return Reference(clip, ())
    matches = re.finditer(r"(\S+)\s*", entry["transcript"])
    words = tuple(Word(match[0], match[1], match.start()) for match in matches)
    return Reference(clip, (Segment(words, language),))


def _read_index() -> dict[str, dict[str, str]]:
    index: dict[str, dict[str, str]] = json.loads(INDEX.read_bytes())
    return index
