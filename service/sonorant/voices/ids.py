"""Voice ids. An id is a folder's name, so a new one must suit every common file system."""

import re
import unicodedata

import regex

from sonorant.errors import InvalidInput

MAX_ID_BYTES = 255
_FORBIDDEN = '/\\:*?"<>|'
_CONTROL_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
_WINDOWS_DEVICE = re.compile(r"(con(in\$|out\$)?|prn|aux|nul|(com|lpt)[1-9¹²³]) *(\..*)?", re.I)
_INVISIBLE = regex.compile(r"[\p{Cf}\p{Default_Ignorable_Code_Point}\N{BRAILLE PATTERN BLANK}]")
_NEEDED_IN_SPELLING = regex.compile(
    r"""(?<=[[\p{Emoji}\p{Han}]--\p{ASCII}]) \p{Variation_Selector}
      | (?<=[[\p{L}\p{M}\p{So}]--\p{Latin}]) [\u200c\u200d] (?=[[\p{L}\p{So}]--\p{Latin}])""",
    regex.VERBOSE | regex.VERSION1,
)
"""Persian, the Indic scripts and emoji are written with joiners and variation selectors."""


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
    fault = _fault(wanted)
    # Such a character would let an id pass for another, or reorder the text around it.
    if not fault and (found := _INVISIBLE.search(_NEEDED_IN_SPELLING.sub("", wanted))):
        fault = f"it contains the invisible character U+{ord(found[0]):04X}"
    if fault:
        raise InvalidInput(f"{quoted(wanted)} cannot be a voice id: {fault}")
    return canonical(wanted)


def is_portable(name: str) -> bool:
    """Whether every common file system takes this as the name of one folder."""
    return _fault(name) is None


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
