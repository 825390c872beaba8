"""Forms, read in time and memory that grow no faster than they do."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from urllib.parse import parse_qsl

from baize.datastructures import FormData, UploadFile
from baize.multipart import Data, Event, Field, File, MultipartDecoder, NeedData, State, safe_decode

from sonorant.errors import TooLarge

MOST_FIELDS = 300
MOST_ESCAPES = 2_000_000
"""Enough for the longest text in Chinese. Each takes about 50 bytes to undo."""
_LONGEST_BOUNDARY = 256
_MOST_UNDECIDED = 64 * 1024
_TOO_MANY = f"the form has more than the limit of {MOST_FIELDS} fields"


def read_urlencoded(text: str) -> FormData:
    if text.count("&") >= MOST_FIELDS:
        raise TooLarge(_TOO_MANY)
    if text.count("%") > MOST_ESCAPES:
        raise TooLarge(f"the form has more than the limit of {MOST_ESCAPES:,} percent signs")
    return FormData(parse_qsl(text, keep_blank_values=True, errors="strict"))


def read_multipart(
    chunks: Iterable[bytes], boundary: str, charset: str, files: ExitStack
) -> FormData:
    """`files` closes the uploads. baize's own reader drops a part that is cut short, silently."""
    if not 0 < len(boundary) <= _LONGEST_BOUNDARY:
        raise ValueError("its Content-Type has no boundary, or one that is too long")
    fields: list[tuple[str, str | UploadFile]] = []
    name, text, upload = "", bytearray(), None
    for event in _events(MultipartDecoder(boundary.encode("latin-1"), charset), chunks):
        if isinstance(event, Field | File):
            if len(fields) == MOST_FIELDS:
                raise TooLarge(_TOO_MANY)
            name, text, upload = event.name or "", bytearray(), _upload_for(event, files)
        elif isinstance(event, Data):
            (upload.write if upload else text.extend)(event.data)
            if not event.more_data:
                fields.append((name, _rewound(upload) if upload else safe_decode(text, charset)))
    return FormData(fields)


def _events(decoder: MultipartDecoder, chunks: Iterable[bytes]) -> Iterator[Event]:
    for chunk in chunks:
        if decoder.state == State.EPILOGUE:
            continue
        decoder.receive_data(chunk)
        while not isinstance(event := decoder.next_event(), NeedData):
            yield event
        # The decoder searches all that it still holds, again, at each chunk.
        if len(decoder.buffer) > _MOST_UNDECIDED and decoder.state != State.EPILOGUE:
            if decoder.state != State.DATA:
                raise ValueError("a part has no boundary before it, or its headers do not end")
            settled = len(decoder.buffer) - 2 * _LONGEST_BOUNDARY
            yield Data(bytes(decoder.buffer[:settled]), more_data=True)
            del decoder.buffer[:settled]
    if decoder.state != State.EPILOGUE:
        raise ValueError("it ends before its closing boundary")


def _upload_for(part: Field | File, files: ExitStack) -> UploadFile | None:
    if isinstance(part, Field):
        return None
    upload = UploadFile(part.filename, part.headers)
    files.callback(upload.close)
    return upload


def _rewound(upload: UploadFile) -> UploadFile:
    upload.seek(0)
    return upload
