"""URL-encoded and multipart forms, read in time and memory that are linear in their size."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import IO
from urllib.parse import parse_qsl

from baize.datastructures import FormData, Headers, UploadFile
from kui.wsgi import HTTPException
from pydantic import BeforeValidator
from python_multipart.multipart import MultipartParser, parse_options_header

from sonorant.errors import StorageError, TooLarge

Repeated = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
"""For a list. Kui gives a bare value for a repeatable field that a form has only once."""

_MAX_FIELDS = 300
# Enough for the longest text in Chinese. Decoding takes about 50 bytes of memory for each.
_MAX_ESCAPES = 2_000_000
_MAX_BOUNDARY_LENGTH = 256
_MAX_PART_HEAD_BYTES = 64 * 1024
# The parser runs Python code for each header, and for each line that starts like a boundary.
_MAX_PART_HEADERS = 64
_MAX_BOUNDARY_LINES = 10_000
_TOO_MANY_FIELDS = f"the form has more than the limit of {_MAX_FIELDS} fields"


def read_urlencoded(text: str) -> FormData:
    if text.count("&") >= _MAX_FIELDS:
        raise TooLarge(_TOO_MANY_FIELDS)
    if text.count("%") > _MAX_ESCAPES:
        raise TooLarge(f"the form has more than the limit of {_MAX_ESCAPES:,} percent signs")
    return FormData(parse_qsl(text, keep_blank_values=True, errors="strict"))


def read_multipart(
    chunks: Iterable[bytes], boundary: str, charset: str, files: ExitStack
) -> FormData:
    """Read a form, or raise `ValueError` if it is malformed. `files` closes its uploads.

    Kui's own reader is not used because it silently drops a part that is cut short.
    """
    if not 0 < len(boundary) <= _MAX_BOUNDARY_LENGTH:
        raise ValueError("its Content-Type has no boundary, or one that is too long")
    form = _MultipartForm(boundary, charset, files)
    for chunk in _with_crlf(iter(chunks), f"--{boundary}".encode("latin-1")):
        if not form.complete:  # what follows the closing boundary is read and ignored
            form.feed(chunk)
    if not form.complete:
        raise ValueError("it ends before its closing boundary")
    return FormData(form.fields)


def discard(temporary_file: IO[bytes]) -> None:
    """Close it, even on a full disk, where closing fails to write the buffer out."""
    with suppress(OSError):
        temporary_file.close()


@contextmanager
def _spooling() -> Iterator[None]:
    """An upload of over a megabyte goes to the temporary folder, which may be full."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"the temporary folder cannot hold the upload ({error.strerror})"
        ) from None


def _with_crlf(chunks: Iterator[bytes], delimiter: bytes) -> Iterable[bytes]:
    """The parser needs CRLF after boundaries and headers, and hand-written clients may send LF."""
    first = next(chunks, b"")
    if not first.partition(delimiter)[2].startswith(b"\n"):
        return chain([first], chunks)
    parts = b"".join([b"\n", first, *chunks]).split(b"\n" + delimiter, _MAX_FIELDS + 1)
    for index, part in enumerate(parts):
        if (end := part.find(b"\n\n", 0, _MAX_PART_HEAD_BYTES)) >= 0:
            parts[index] = part[: end + 2].replace(b"\n", b"\r\n") + part[end + 2 :]
    return [b"\r\n" + delimiter + part for part in parts[1:]]


class _MultipartForm:
    """Collects a form's fields from the callbacks of python-multipart's streaming parser."""

    def __init__(self, boundary: str, charset: str, files: ExitStack) -> None:
        self.fields: list[tuple[str, str | UploadFile]] = []
        self.complete = False
        self._charset = charset
        self._files = files
        self._boundary_line = f"\r\n--{boundary}".encode("latin-1")
        self._boundary_lines = 0
        self._bytes_without_content = 0
        # The part that is being read.
        self._headers: list[tuple[bytearray, bytearray]] = []
        self._name = ""
        self._content: bytearray | UploadFile = bytearray()
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_begin": lambda: self._headers.append((bytearray(), bytearray())),
                "on_header_field": lambda data, i, j: self._headers[-1][0].extend(data[i:j]),
                "on_header_value": lambda data, i, j: self._headers[-1][1].extend(data[i:j]),
                "on_headers_finished": self._begin_content,
                "on_part_data": self._add_content,
                "on_part_end": self._end_part,
                "on_end": self._end_form,
            },
            max_header_count=_MAX_PART_HEADERS,
            max_header_size=sys.maxsize,  # `feed` limits a part's headers together
        )

    def feed(self, chunk: bytes) -> None:
        self._bytes_without_content += len(chunk)
        self._boundary_lines += chunk.count(self._boundary_line)
        self._parser.write(chunk)
        if self.complete:
            return
        if self._bytes_without_content > _MAX_PART_HEAD_BYTES:
            raise ValueError("a part has no boundary before it, or its headers do not end")
        if self._boundary_lines > _MAX_BOUNDARY_LINES:
            raise ValueError("its boundary occurs inside a part")

    def _begin_content(self) -> None:
        headers = Headers(
            [(name.decode("latin-1"), value.decode("latin-1")) for name, value in self._headers]
        )
        if "content-disposition" not in headers:
            raise HTTPException(400, content="Missing Content-Disposition header")
        if len(self.fields) == _MAX_FIELDS:
            raise TooLarge(_TOO_MANY_FIELDS)
        _, options = parse_options_header(headers["content-disposition"])
        self._name = self._decode(options.get(b"name", b""))
        if b"filename" in options:
            self._content = UploadFile(self._decode(options[b"filename"]), headers)
            self._files.callback(discard, self._content.file)
        self._bytes_without_content = 0

    def _add_content(self, data: bytes, start: int, end: int) -> None:
        if isinstance(self._content, UploadFile):
            with _spooling():
                self._content.write(data[start:end])
        else:
            self._content += data[start:end]
        self._bytes_without_content = 0

    def _end_part(self) -> None:
        if isinstance(self._content, UploadFile):
            with _spooling():
                self._content.seek(0)  # which writes what is still buffered
            self.fields.append((self._name, self._content))
        else:
            self.fields.append((self._name, self._decode(self._content)))
        self._headers, self._content = [], bytearray()

    def _end_form(self) -> None:
        self.complete = True

    def _decode(self, text: bytes | bytearray) -> str:
        try:
            return text.decode(self._charset)
        except (UnicodeDecodeError, LookupError):
            return text.decode("latin-1")
