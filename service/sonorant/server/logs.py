"""The log: its two formats, its line for each request, and the ids that tie lines to replies."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Literal
from uuid import uuid4

from sonorant.settings import Settings

logger = logging.getLogger(__name__)

Outcome = Literal["complete", "failed", "abandoned", "shutdown"]

_OUTCOME_NOTES = {
    "complete": "",
    "failed": " (failed midway)",
    "abandoned": " (cut short)",
    "shutdown": " (cut by the server's shutdown)",
}
_POLLED_ROUTES = (
    *("/health", "/v1/health", "/metrics", "/v1/references/state"),
    *("wyoming/describe", "wyoming/ping"),
)
_SAFE_ID = re.compile(r"[A-Za-z0-9._:=+/-]{1,128}")
_CURRENT_ID: ContextVar[str | None] = ContextVar("request_id", default=None)


@dataclass(frozen=True)
class RequestRecord:
    """How one request ended, for the log and the metrics."""

    client: str
    method: str
    path: str
    """Percent-encoded, so it cannot break a line. See `path_for_log`."""
    route: str
    status: int
    outcome: Outcome
    seconds: float
    bytes_sent: int
    late_status: int | None
    """The status of a failure after the reply began, or on a WebSocket."""
    key: str | None = None
    """The name of the client's key."""


def log_request(record: RequestRecord) -> None:
    logger.log(
        logging.DEBUG if record.route in _POLLED_ROUTES else logging.INFO,
        "%s %s %s %s %.2fs %dB%s%s",
        record.client,
        record.method,
        record.path,
        f"{record.status}/{record.late_status}" if record.late_status else record.status,
        record.seconds,
        record.bytes_sent,
        _OUTCOME_NOTES[record.outcome],
        f" key={record.key}" if record.key else "",
        extra={"fields": asdict(record)},
    )


def path_for_log(target: str) -> str:
    """A request's target without its query or its password, which are private."""
    is_path = target.startswith("/") and not target.startswith("//")
    if "@" in target and not is_path:
        # None of it is kept, because a password may itself hold a slash or a question mark.
        return "(URL-with-credentials)"
    return target.partition("?")[0][:200]


def request_id(offered: str) -> str:
    """The id that the client sent if it is safe in a header and in the log, or else a new one."""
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
    """One object a line. Extras other than `fields` are left out, as they may hold headers."""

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
