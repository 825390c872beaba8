"""Text files as people save them."""

import codecs
from pathlib import Path

import regex

from sonorant.errors import InvalidInput

_MARKED = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BINARY = regex.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f\ufffe\uffff]")
_NOT_WESTERN = regex.compile(r"[^\x00-\x7f\p{P}\s]{4}|\p{L}[\p{S}\p{No}][^\x00-\x7f\p{P}\s]")
"""What GBK, Shift JIS or Cyrillic bytes look like when they are read as Windows-1252."""
_TERMINAL_COLOUR = regex.compile(r"\x1b\[[\d;]*m")
_UNSWAPPED = regex.compile(r"[ \n]|^[\x01-\xff]+$")


def read_text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes())
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from error
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from error


def decode_text(data: bytes) -> str:
    """Read UTF-8, UTF-16 or Windows-1252, with every kind of line end as a line feed."""
    for encoding in _likely_encodings(data):
        try:
            text = data.decode(encoding).removesuffix("\x1a")
        except UnicodeDecodeError:
            continue
        if not _BINARY.search(text) and not (encoding == "cp1252" and _NOT_WESTERN.search(text)):
            return _TERMINAL_COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    raise InvalidInput(
        "This is not plain text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 text."
    )


def _likely_encodings(data: bytes) -> tuple[str, ...]:
    for mark, encoding in _MARKED:
        if data.startswith(mark):
            return (encoding,)
    if 0 not in data:
        return ("utf-8", "cp1252")
    # Unmarked UTF-16 shows itself by its spaces and line ends, or by being all Latin letters.
    return tuple(
        encoding
        for encoding in ("utf-16-le", "utf-16-be")
        if _UNSWAPPED.search(data.decode(encoding, errors="replace"))
    )
