"""Request bodies: msgpack, JSON and forms all become the same mapping."""

import codecs
import json
from typing import Annotated, Any

import ormsgpack
from baize.datastructures import ContentType
from kui.wsgi import HTTPException, HttpRequest

from sonorant.api import context
from sonorant.api.forms import read_multipart, read_urlencoded
from sonorant.api.structure import check_json, check_msgpack
from sonorant.errors import InvalidInput

MSGPACK = "application/msgpack"
JSON = "application/json"
MULTIPART = "multipart/form-data"
_FORM = "application/x-www-form-urlencoded"
_ACCEPTED = ", ".join((MSGPACK, JSON, MULTIPART, _FORM))
_NOT_CHARSETS = ("idna", "punycode")  # Python decodes them, in quadratic time


class Request(HttpRequest):
    def data(self) -> Annotated[Any, ContentType(JSON), ContentType(MSGPACK)]:
        kind = self.media_type()
        try:
            return self._parse(kind)
        except (ValueError, LookupError, RecursionError) as error:
            raise InvalidInput(f"the body is not valid {kind}: {_cause(error)}") from None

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
        if kind == MULTIPART:
            boundary = self.content_type.options.get("boundary", "")
            return read_multipart(self.stream(), boundary, self._charset(), self.exit_stack)
        text = self.body.decode(self._charset())
        if kind == JSON:
            check_json(text, context.settings())
            return json.loads(text.removeprefix("\ufeff"))
        return read_urlencoded(text)

    def _charset(self) -> str:
        name = codecs.lookup(self.content_type.options.get("charset", "utf-8")).name
        if name in _NOT_CHARSETS:
            raise LookupError(f"{name} is not a character set")
        return name


def _cause(error: Exception) -> str:
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)[:200]
