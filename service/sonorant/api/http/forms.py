"""URL-encoded and multipart forms, read in time and memory that are linear in their size."""

import codecs
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import IO
from urllib.parse import parse_qsl

from baize.datastructures import FormData, Headers, UploadFile
from multipart import MultipartSegment, PushMultipartParser  # type: ignore[import-untyped]
from pydantic import BeforeValidator

from sonorant.errors import StorageError, TooLarge

Repeated = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
"""For a list. Kui gives a bare value for a repeatable field that a form has only once."""

_MAX_FIELDS = 300
# Enough for the longest text in Chinese. Decoding takes about 50 bytes of memory for each.
_MAX_ESCAPES = 2_000_000
_NOT_CHARSETS = ("idna", "punycode")  # Python has codecs for these, which take quadratic time
_TOO_MANY_FIELDS = f"the form has more than the limit of {_MAX_FIELDS} fields"


def decode(data: bytes, charset: str) -> str:
    """In the character set that a client has named."""
    if codecs.lookup(charset).name in _NOT_CHARSETS:
        raise LookupError(f"{charset} is not a character set")
    return data.decode(charset)


def read_urlencoded(text: str) -> FormData:
    if text.count("&") >= _MAX_FIELDS:
        raise TooLarge(_TOO_MANY_FIELDS)
    if text.count("%") > _MAX_ESCAPES:
        raise TooLarge(f"the form has more than the limit of {_MAX_ESCAPES:,} percent signs")
    return FormData(parse_qsl(text, keep_blank_values=True, errors="strict"))


def read_multipart(
    chunks: Iterator[bytes], boundary: str, charset: str, files: ExitStack
) -> FormData:
    """Read a form, or raise `ValueError` if it is malformed. `files` closes its uploads.

    Kui's own reader is not used because it silently drops a part that is cut short.
    """
    fields: list[tuple[str, str | UploadFile]] = []
    # Our fields' names are ASCII. A file's name, which is not used, may be in any encoding.
    parser = PushMultipartParser(boundary, header_charset="latin-1")
    try:
        for event in parser.parse_blocking(lambda _: next(chunks, b"")):
            if isinstance(event, MultipartSegment):
                if len(fields) == _MAX_FIELDS:
                    raise TooLarge(_TOO_MANY_FIELDS)
                part, content = event, UploadFile(event.filename or "", Headers(event.headerlist))
                files.callback(discard, content.file)
            elif event:
                content.write(event)
            else:
                content.seek(0)
                is_file = part.filename is not None
                fields.append((part.name, content if is_file else _text(part, content, charset)))
    except OSError as error:  # a part of over a megabyte goes to the temporary folder
        cause = f"the temporary folder cannot hold the upload ({error.strerror})"
        raise StorageError(cause) from None
    for _ in chunks:  # what follows the closing boundary is read and ignored
        pass
    return FormData(fields)


def _text(part: MultipartSegment, content: UploadFile, form_charset: str) -> str:
    charset = part.charset or form_charset
    try:
        return decode(content.read(), charset)
    except UnicodeError:
        raise ValueError(f"the field {part.name[:50]!r} is not text in {charset}") from None


def discard(temporary_file: IO[bytes]) -> None:
    """Close it, even on a full disk, where closing fails to write the buffer out."""
    with suppress(OSError):
        temporary_file.close()
