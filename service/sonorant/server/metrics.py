"""`/metrics`, for Prometheus. No label takes its value from a client."""

from collections.abc import Callable
from typing import Annotated

from kui.wsgi import HttpResponse, PlainTextResponse
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from sonorant.api.http.routing import Route
from sonorant.scheduling.observer import Load, Observer
from sonorant.server.logs import RequestRecord, log_request
from sonorant.synthesis.synthesizer import Synthesizer

CLIENT_CLOSED_REQUEST = 499
"""nginx's status for a client that left before the reply. It is logged and counted, never sent."""
_DELAYS = (0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 2, 5, 10, 30)
_DURATIONS = (0.01, 0.1, 0.5, 1, 5, 30, 120, 600)
_FACTORS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75, 1, 2, 5)
_REFUSALS = {401: "key", 403: "origin", 408: "too_slow", 413: "too_large", 503: "unavailable"}
_TEXT_FORMAT = "text/plain; version=0.0.4"


class Metrics(Observer):
    """One server's Prometheus registry. Any thread may report to it.

    The speech metrics move only if the service was given this object as its observer.
    """

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        counter, histogram = self._counter, self._histogram
        self._requests = counter("requests", "Requests answered.", "route", "status", "outcome")
        self._by_key = counter("key_requests", "Requests that came with a key.", "key", "status")
        self._durations = histogram("request_seconds", "A request's life.", _DURATIONS, "route")
        self._refusals = counter("refusals", "Requests that were turned down.", "reason")
        self._evictions = counter("evictions", "Connections closed to make room for others.")
        self._waits = histogram("queue_wait_seconds", "A job's wait for its first step.", _DELAYS)
        self._first_audio = histogram("first_audio_seconds", "The wait for first audio.", _DELAYS)
        self._factors = histogram("real_time_factor", "Model time over audio time.", _FACTORS)
        self._audio = counter("audio_seconds", "Speech made.")
        self._work = counter("model_seconds", "The model's time in making it.")
        self._underruns = counter("underruns", "Times that a real-time listener ran dry.")
        self._lookups = counter("voice_cache_lookups", "Prepared voices sought.", "result")
        self._substitutions = counter("voice_substitutions", "Uses of the fallback voice.")
        # Start each series at zero, or Prometheus's `rate` would miss its first event.
        for reason in (*_REFUSALS.values(), "connections"):
            self._refusals.labels(reason)
        for result in ("hit", "miss"):
            self._lookups.labels(result)

    def watch(self, service: Synthesizer, connections: Callable[[], int]) -> None:
        self._gauge("healthy", "1 if health is ok.", lambda: service.health() == "ok")
        self._gauge("connections", "Open connections.", connections)
        memory = service.memory
        self._gauge("memory_budget_bytes", "For requests and caches.", lambda: memory.total)
        self._gauge("memory_held_bytes", "What requests have claimed of it.", lambda: memory.held)
        self._gauge("memory_waiting", "Requests that wait for room in it.", lambda: memory.waiting)

    def route(self) -> Route:
        def metrics() -> Annotated[HttpResponse, {200: {"description": "Prometheus's text."}}]:
            """Measurements, for Prometheus"""
            return PlainTextResponse(generate_latest(self._registry), media_type=_TEXT_FORMAT)

        return Route("GET", "/metrics", metrics)

    # From the server.

    def request_ended(self, record: RequestRecord) -> None:
        """Log it, and count it."""
        log_request(record)
        self._requests.labels(record.route, record.status, record.outcome).inc()
        self._durations.labels(record.route).observe(record.seconds)
        if record.key:
            self._by_key.labels(record.key, record.status).inc()
        status = record.late_status or record.status
        # A 403 is for a page's origin, unless it is for a key's role.
        reason = "key" if record.key and status == 403 else _REFUSALS.get(status)
        was_cut = record.outcome in ("abandoned", "shutdown")
        if reason and not was_cut and not record.route.endswith("/health"):
            self._refusals.labels(reason).inc()

    def connection_refused(self) -> None:
        self._refusals.labels("connections").inc()

    def connection_evicted(self) -> None:
        self._evictions.inc()

    # From synthesis.

    def queue_opened(self, load: Callable[[], Load]) -> None:
        self._gauge("queue_depth", "Requests running or waiting.", lambda: load().depth)
        self._gauge("listeners", "Streams that have been admitted.", lambda: load().listeners)
        self._gauge("listeners_waiting", "Streams that wait for room.", lambda: load().waiting)
        self._gauge("capacity_streams", "Speech seconds made in one.", lambda: load().capacity)

    def waited(self, seconds: float) -> None:
        self._waits.observe(seconds)

    def first_audio(self, seconds: float) -> None:
        self._first_audio.observe(seconds)

    def underrun(self) -> None:
        self._underruns.inc()

    def spoke(self, audio_seconds: float, work_seconds: float) -> None:
        self._factors.observe(work_seconds / audio_seconds)
        self._audio.inc(audio_seconds)
        self._work.inc(work_seconds)

    def voice_wanted(self, *, cached: bool) -> None:
        self._lookups.labels("hit" if cached else "miss").inc()

    def voice_substituted(self) -> None:
        self._substitutions.inc()

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(name, meaning, labels, "sonorant", registry=self._registry)

    def _histogram(
        self, name: str, meaning: str, buckets: tuple[float, ...], *labels: str
    ) -> Histogram:
        registry = self._registry
        return Histogram(name, meaning, labels, "sonorant", registry=registry, buckets=buckets)

    def _gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(name, meaning, namespace="sonorant", registry=self._registry).set_function(read)
