"""Request bodies: msgpack, JSON and forms all become the same mapping."""

import json
from typing import Annotated, Any
from urllib.parse import parse_qsl

import ormsgpack
from baize.datastructures import ContentType, FormData
from kui.wsgi import HTTPException, HttpRequest

from sonorant.errors import InvalidInput

MSGPACK = "application/msgpack"
JSON = "application/json"
_MULTIPART = "multipart/form-data"
_FORM = "application/x-www-form-urlencoded"
_ACCEPTED = ", ".join((MSGPACK, JSON, _MULTIPART, _FORM))
_MOST_FORM_FIELDS = 300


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
        if declared in (JSON, _MULTIPART):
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
            return ormsgpack.unpackb(self.body)
        if kind == _MULTIPART:
            return self.form
        text = self.body.decode(self.content_type.options.get("charset", "utf-8"))
        if kind == JSON:
            return json.loads(text.removeprefix("\ufeff"))
        fields = parse_qsl(
            text, keep_blank_values=True, errors="strict", max_num_fields=_MOST_FORM_FIELDS
        )
        return FormData(fields)


def _cause(error: Exception) -> str:
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)[:200]
