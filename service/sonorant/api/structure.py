"""Limits on a body's shape, checked before it is parsed.

The parsers hold the interpreter's lock, and make up to 70 bytes of objects from a byte of input.
What is malformed passes here, for them to name.
"""

import re
from itertools import islice

from sonorant.errors import TooLarge
from sonorant.settings import Settings

_JSON_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[][{},:]', re.DOTALL)

# By msgpack's first byte: the bytes that always follow it; the bytes of a length, with one more
# for an extension's type; and the bytes of a count, with the values in each of its entries.
_FIXED = dict(zip(range(0xCA, 0xD9), (4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17), strict=True))
_SIZED = {
    0xC4: (1, 0), 0xC5: (2, 0), 0xC6: (4, 0),
    0xC7: (1, 1), 0xC8: (2, 1), 0xC9: (4, 1),
    0xD9: (1, 0), 0xDA: (2, 0), 0xDB: (4, 0),
}  # fmt: skip
_COUNTED = {0xDC: (2, 1), 0xDD: (4, 1), 0xDE: (2, 2), 0xDF: (4, 2)}


def check_json(text: str, settings: Settings) -> None:
    depth, values = 0, 1
    # Valid JSON has at most three of these tokens to a value, so the parser gets no further.
    for token in islice(_JSON_TOKEN.finditer(text), 3 * settings.max_body_values):
        mark = text[token.start()]
        depth += (mark in "[{") - (mark in "]}")
        values += mark in "[{,:"
        _check(depth, values, settings)


def check_msgpack(data: bytes, settings: Settings) -> None:
    position, values = 0, 1
    unread = [1]  # how many values each open container still has to come
    while unread and position < len(data):
        position, children = _skip(data, position)
        unread[-1] -= 1
        if children is not None:
            values += children
            _check(len(unread), values, settings)
            unread.append(children)
        while unread and not unread[-1]:
            unread.pop()


def _skip(data: bytes, position: int) -> tuple[int, int | None]:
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


def _check(depth: int, values: int, settings: Settings) -> None:
    if depth > settings.max_nesting:
        raise TooLarge(f"the body is nested deeper than the limit of {settings.max_nesting} levels")
    if values > settings.max_body_values:
        raise TooLarge(f"the body has more than the limit of {settings.max_body_values:,} values")
