"""Voice ids. An id is a folder's name, so a new one must suit every common file system."""

import re
import unicodedata

from sonorant.errors import InvalidInput

MAX_ID_BYTES = 255
_FORBIDDEN = '/\\:*?"<>|'
_CONTROL_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
_WINDOWS_DEVICE = re.compile(r"(con(in\$|out\$)?|prn|aux|nul|(com|lpt)[1-9¹²³]) *(\..*)?", re.I)


def canonical(name: str) -> str:
    """One spelling for an accented letter: keyboards compose it and some disks decompose it."""
    return unicodedata.normalize("NFC", name)


def caseless(name: str) -> str:
    """What a disk that ignores case makes of a name."""
    return canonical(canonical(name).casefold())


def readable(name: str) -> str:
    """A folder's name with a question mark for each byte that is not UTF-8."""
    return name.encode(errors="replace").decode()


def quoted(voice_id: str) -> str:
    """An id as messages show it: escaped, and cut if no id could be so long."""
    return repr(voice_id if len(voice_id) <= MAX_ID_BYTES else voice_id[:40] + "…")


def new_id(wanted: str) -> str:
    """The canonical form of an id that a new voice may take."""
    if fault := _fault(wanted):
        raise InvalidInput(f"{quoted(wanted)} cannot be a voice id: {fault}")
    return canonical(wanted)


def _fault(wanted: str) -> str | None:
    if not wanted:
        return "it is empty"
    if len(readable(canonical(wanted)).encode()) > MAX_ID_BYTES:
        return f"it is longer than {MAX_ID_BYTES} bytes in UTF-8"
    for character in wanted:
        if character in _FORBIDDEN or unicodedata.category(character) in _CONTROL_CATEGORIES:
            return f"it contains {character!r}"
    if wanted != wanted.strip().strip("."):
        return "it starts or ends with a dot or a space"
    if _WINDOWS_DEVICE.fullmatch(wanted):
        return "Windows reserves that name for a device"
    return None
