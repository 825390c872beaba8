"""Request bodies: msgpack, JSON and forms all become the same mapping.

A body's depth and number of values are checked before it is parsed, because the parsers hold the
GIL and make up to 70 bytes of objects from a byte of input. The checks let malformed input through,
so that the parser reports it.
"""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote

import ormsgpack
from baize.datastructures import ContentType
from baize.utils import cached_property
from kui.wsgi import Body, HTTPException, HttpRequest, HttpView

from sonorant.api.http import context
from sonorant.api.http.forms import decode, read_multipart, read_urlencoded
from sonorant.api.http.metering import BodyMeter
from sonorant.errors import InvalidInput, TooLarge
from sonorant.settings import Settings

T = TypeVar("T")
Parsed = Annotated[T, Body(exclusive=True)]
"""For the parameter of a view that takes the whole body."""

MSGPACK = "application/msgpack"
JSON = "application/json"
MULTIPART = "multipart/form-data"
_FORM = "application/x-www-form-urlencoded"
_ACCEPTED = ", ".join((MSGPACK, JSON, MULTIPART, _FORM))
_METHODS = frozenset(map(str.upper, HttpView.HTTP_METHOD_NAMES))

_JSON_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[][{},:]', re.DOTALL)

# msgpack's types, by their first byte. Numbers and fixed extensions: the size of the payload.
_FIXED = dict(zip(range(0xCA, 0xD9), (4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17), strict=True))
# Binary, extensions and strings: the size of the length field, and of an extension's type field.
_SIZED = {
    0xC4: (1, 0), 0xC5: (2, 0), 0xC6: (4, 0),
    0xC7: (1, 1), 0xC8: (2, 1), 0xC9: (4, 1),
    0xD9: (1, 0), 0xDA: (2, 0), 0xDB: (4, 0),
}  # fmt: skip
# Arrays and maps: the size of the count field, and the values in each entry.
_COUNTED = {0xDC: (2, 1), 0xDD: (4, 1), 0xDE: (2, 2), 0xDF: (4, 2)}


class Request(HttpRequest):
    """The class behind Kui's `request`."""

    @property
    def method(self) -> str:
        # `HttpView` calls whichever of its attributes this names, so unknown names must not pass.
        method = super().method
        return method if method in _METHODS else "UNKNOWN"

    @property
    def path_params(self) -> dict[str, Any]:
        # The path is still percent-encoded when it is matched, so a parameter may hold a slash.
        return {
            name: unquote(value) if isinstance(value, str) else value
            for name, value in super().path_params.items()
        }

    @cached_property
    def _upload(self) -> ExitStack:
        """Closes the body's claim on memory, and a form's files."""
        return self.exit_stack.enter_context(ExitStack())

    @cached_property
    def _meter(self) -> BodyMeter:
        memory, declared = context.service().memory, self.content_length or 0
        meter = BodyMeter(memory, context.settings(), context.caller(), declared)
        return self._upload.enter_context(closing(meter))

    def release_body(self) -> None:
        """For when the view has returned: its reply may go on streaming for hours."""
        vars(self).pop("body", None)
        self._upload.close()

    def stream(self, chunk_size: int = 64 * 1024) -> Iterator[bytes]:
        """Every way of reading the body comes through here."""
        for chunk in super().stream(chunk_size):
            self._meter.add(len(chunk))
            yield chunk

    def data(self) -> Annotated[Any, ContentType(JSON), ContentType(MSGPACK)]:
        kind = self.media_type()
        try:
            parsed = self._parse(kind)
        except (ValueError, LookupError, RecursionError) as error:
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
            raise InvalidInput(f"the body is not valid {kind}: {cause[:200]}") from None
        self._meter.parsed()
        return parsed

    def media_type(self) -> str:
        declared = self.content_type.type.lower()
        if declared in (MSGPACK, "application/x-msgpack", "application/vnd.msgpack"):
            return MSGPACK
        if declared in (JSON, MULTIPART):
            return declared
        if declared in (_FORM, ""):
            # `curl -d` labels everything a form, and a bare script may send no label.
            if self.body.lstrip().startswith(b"{"):
                return JSON
            return MSGPACK if self.body and not declared else _FORM
        message = f"the body must be one of {_ACCEPTED}, not {declared[:100]}"
        raise HTTPException(415, {"Accept": _ACCEPTED}, message)

    def _parse(self, kind: str) -> Any:
        if kind == MSGPACK:
            check_msgpack(self.body, context.settings())
            return ormsgpack.unpackb(self.body)
        charset = self.content_type.options.get("charset", "utf-8")
        if kind == MULTIPART:
            boundary = self.content_type.options.get("boundary", "")
            return read_multipart(self.stream(), boundary, charset, self._upload)
        text = decode(self.body, charset)
        if kind == JSON:
            check_json(text, context.settings())
            return json.loads(text.removeprefix("\ufeff"))
        return read_urlencoded(text)


def check_json(text: str, settings: Settings) -> None:
    depth, values = 0, 1
    # Valid JSON has at most three tokens for each value. A text with more than these has either
    # passed the limit or has a syntax error, at which the parser stops.
    for token in islice(_JSON_TOKEN.finditer(text), 3 * settings.max_body_values):
        mark = text[token.start()]
        depth += (mark in "[{") - (mark in "]}")
        values += mark in "[{,:"
        _check_limits(depth, values, settings)


def check_msgpack(data: bytes, settings: Settings) -> None:
    position, values = 0, 1
    unread = [1]  # how many values each open container still has to come
    while unread and position < len(data):
        position, children = _skip_value(data, position)
        unread[-1] -= 1
        if children is not None:
            values += children
            _check_limits(len(unread), values, settings)
            unread.append(children)
        while unread and not unread[-1]:
            unread.pop()


def _skip_value(data: bytes, position: int) -> tuple[int, int | None]:
    """Where the next value starts, and how many are inside this one if it is a container."""
    kind, position = data[position], position + 1
    if 0x80 <= kind < 0xA0:
        return position, (kind & 0x0F) * (2 if kind < 0x90 else 1)
    if 0xA0 <= kind < 0xC0:
        return position + (kind & 0x1F), None
    if kind in _COUNTED:
        width, each = _COUNTED[kind]
        return position + width, each * int.from_bytes(data[position : position + width])
    if kind in _SIZED:
        width, extra = _SIZED[kind]
        return position + width + extra + int.from_bytes(data[position : position + width]), None
    return position + _FIXED.get(kind, 0), None


def _check_limits(depth: int, values: int, settings: Settings) -> None:
    if depth > settings.max_nesting:
        raise TooLarge(f"the body is nested deeper than the limit of {settings.max_nesting} levels")
    if values > settings.max_body_values:
        raise TooLarge(f"the body has more than the limit of {settings.max_body_values:,} values")
