"""Reading texts, transcripts and lexicons, in the encodings that editors save them in."""

import re
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO, TextIOWrapper
from pathlib import Path

from sonorant.errors import InvalidInput

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
STORED_ENCODINGS = (*_UNICODE, "cp1252", "gb18030", "big5", "cp932", "cp949")
"""For transcripts and lexicons, whose few words cannot tell one 8-bit alphabet from another."""
PROSE_ENCODINGS = (*STORED_ENCODINGS, "cp1250", "cp1251")
_LEFTOVERS = r"\x1b\[[\d;]*m|\x1a\Z"
"""A terminal's colour codes and DOS's end-of-file mark, which are no part of the text."""


def read_text(path: Path, encodings: Sequence[str] = STORED_ENCODINGS) -> str:
    try:
        return decode_text(path.read_bytes(), encodings)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from error
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from error


def decode_text(data: bytes, encodings: Sequence[str] = STORED_ENCODINGS) -> str:
    """Every kind of line end becomes a line feed."""
    import chardet  # slow to import, and most commands read no file

    sample = re.sub(_LEFTOVERS.encode(), b"", data)  # They would make it pass for binary.
    found = chardet.detect(
        sample, max_bytes=len(data) + 1, include_encodings=encodings, no_match_encoding=None
    )
    if found["encoding"]:
        with suppress(UnicodeError):
            return re.sub(_LEFTOVERS, "", TextIOWrapper(BytesIO(data), found["encoding"]).read())
    raise InvalidInput("This is not plain text. Save it as UTF-8, without control codes.")
