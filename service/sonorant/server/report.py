"""What became of one request: its line in the log, and its count in the metrics."""

import logging
from dataclasses import asdict, dataclass
from typing import Literal

from sonorant.server.metrics import Metrics

logger = logging.getLogger(__name__)

Outcome = Literal["complete", "failed", "abandoned"]

_NOTES = {"complete": "", "failed": " (failed midway)", "abandoned": " (cut short)"}
_POLLED = ("/v1/health", "/metrics")


@dataclass(frozen=True)
class Report:
    client: str
    method: str
    path: str
    """Still percent-encoded, so it cannot break a line, and without the query: that may be text."""
    route: str
    status: int
    outcome: Outcome
    seconds: float
    bytes_sent: int
    late_status: int | None
    """That of a failure after the reply began, or on a WebSocket."""

    def file(self, metrics: Metrics) -> None:
        metrics.answered(self.route, self.status, self.outcome, self.seconds)
        if self.route != "/v1/health" and self.outcome != "abandoned":
            metrics.note_refusal(self.late_status or self.status)
        logger.log(
            logging.DEBUG if self.route in _POLLED else logging.INFO,
            "%s %s %s %s %.2fs %dB%s",
            self.client,
            self.method,
            self.path,
            f"{self.status}/{self.late_status}" if self.late_status else self.status,
            self.seconds,
            self.bytes_sent,
            _NOTES[self.outcome],
            extra={"fields": asdict(self)},
        )
