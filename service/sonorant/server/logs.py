"""The log's two formats, and the request ids that tie its lines to replies."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from uuid import uuid4

from sonorant.settings import Settings

_SAFE_ID = re.compile(r"[A-Za-z0-9._:=+/-]{1,128}")
_CURRENT_ID: ContextVar[str | None] = ContextVar("request_id", default=None)


def request_id(offered: str) -> str:
    """The client's own, if it is safe in a header and in the log."""
    return offered if _SAFE_ID.fullmatch(offered) else uuid4().hex


@contextmanager
def logging_for(request: str) -> Iterator[None]:
    """Whatever this thread logs meanwhile carries the request's id."""
    _CURRENT_ID.set(request)
    try:
        yield
    finally:
        _CURRENT_ID.set(None)


def configure_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    if settings.log_format == "json":
        handler.setFormatter(_JsonFormatter())
        logging.captureWarnings(True)
    else:
        handler.setFormatter(_TextFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("sonorant").setLevel(settings.log_level.upper())


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        request = _CURRENT_ID.get()
        return super().formatMessage(record) + (f" id={request}" if request else "")


class _JsonFormatter(logging.Formatter):
    """Of a record's extras it takes only `fields`: other libraries put headers in theirs."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "request_id": _CURRENT_ID.get(),
            **getattr(record, "fields", {}),
            "exception": self.formatException(record.exc_info) if record.exc_info else None,
        }
        return json.dumps({name: value for name, value in line.items() if value is not None})
