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
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise InvalidInput(
        "This is not plain text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 text."
    )


def _likely_encodings(data: bytes) -> tuple[str, ...]:
    for mark, encoding in _MARKED:
        if data.startswith(mark):
            return (encoding,)
    # In UTF-16, spaces, line ends and Latin letters put zeros on one side of each pair of bytes.
    even, odd = data[0::2].count(0), data[1::2].count(0)
    if max(even, odd) > 3 * min(even, odd):
        return ("utf-16-le" if odd > even else "utf-16-be",)
    return ("utf-8", "cp1252")
