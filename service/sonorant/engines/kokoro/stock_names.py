"""Stock voices: the model's own voice files, and any others in `SONORANT_STOCK_VOICES`.

This lists them without torch or the model, and `stock.py` reads them.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from sonorant.engines.interface import NamedVoice

_STOCK_BY_PREFIX = {
    "af": "alloy aoede bella heart jessica kore nicole nova river sarah sky",
    "am": "adam echo eric fenrir liam michael onyx puck santa",
    "bf": "alice emma isabella lily", "bm": "daniel fable george lewis",
    "ef": "dora", "em": "alex santa", "ff": "siwis", "hf": "alpha beta", "hm": "omega psi",
    "if": "sara", "im": "nicola", "jf": "alpha gongitsune nezumi tebukuro", "jm": "kumo",
    "pf": "dora", "pm": "alex santa",
    "zf": "xiaobei xiaoni xiaoxiao xiaoyi", "zm": "yunjian yunxi yunxia yunyang",
}  # fmt: skip
STOCK_NAMES = tuple(
    f"{prefix}_{name}" for prefix, names in _STOCK_BY_PREFIX.items() for name in names.split()
)
STOCK_FILES = {name: f"voices/{name}.bin" for name in STOCK_NAMES}
LANGUAGES = {
    "a": ("en", "American"), "b": ("en-gb", "British"), "e": ("es", "Spanish"),
    "f": ("fr", "French"), "h": ("hi", "Hindi"), "i": ("it", "Italian"), "j": ("ja", "Japanese"),
    "p": ("pt", "Portuguese"), "z": ("zh", "Mandarin"),
}  # fmt: skip
_PREFIX = re.compile(f"([{''.join(LANGUAGES)}])([fm])_")
"""Kokoro's voice names start with a letter for the language and one for the sex."""


def stock_voices(published: Iterable[str] = STOCK_NAMES) -> list[NamedVoice]:
    """Those of the model's own, by default all, and those in the folder."""
    return [describe(name) for name in sorted({*published, *local_files()})]


def local_files() -> dict[str, Path]:
    """By name. Paths come from the folder's listing, so no request can name another file."""
    folder = os.environ.get("SONORANT_STOCK_VOICES")
    paths = sorted(Path(folder).expanduser().glob("[!.]*"), reverse=True) if folder else []
    return {
        path.stem: path
        for path in paths
        if path.suffix.lower() in (".bin", ".pt") and path.stem.isprintable()
    }


def describe(name: str) -> NamedVoice:
    if (prefix := _PREFIX.match(name)) is None:
        return NamedVoice(name, "A voice file")
    language, adjective = LANGUAGES[prefix[1]]
    return NamedVoice(name, f"{adjective} {'woman' if prefix[2] == 'f' else 'man'}", language)
