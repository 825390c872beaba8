"""From settings to a serving process, and how that process ends."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

from sonorant.engines.allocator import keep_freed_memory
from sonorant.engines.threads import spin_briefly
from sonorant.errors import SonorantError
from sonorant.server.logs import configure_logging
from sonorant.server.metrics import Metrics
from sonorant.server.server import Server
from sonorant.settings import Settings
from sonorant.synthesis.synthesizer import Synthesizer

logger = logging.getLogger(__name__)

_STOP_SIGNALS = [signal.SIGINT, getattr(signal, "SIGBREAK", signal.SIGTERM)]
_SIGNAL_POLL_SECONDS = 0.25
_EXIT_MARGIN_SECONDS = 1.5
_GIL_SWITCH_SECONDS = 0.0005


def serve(settings: Settings, service: Synthesizer | None = None) -> None:
    """Serve until a signal comes, or raise the `SonorantError` that stops the model loading.

    It is the main thread's last call: if the process then fails to exit, it is made to.
    """
    configure_logging(settings)
    spin_briefly()
    keep_freed_memory()
    metrics = Metrics()
    service = service or Synthesizer.from_settings(settings, metrics)
    # Unlike an event, this queue is safe to use from a signal handler.
    outcomes: SimpleQueue[SonorantError | None] = SimpleQueue()
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: outcomes.put(None))

    with (
        _wyoming(service, settings, metrics) as begin_wyoming_stop,
        Server(service, settings, metrics) as server,
    ):
        logger.info("Using %d worker(s) on %d thread(s)", settings.workers, settings.threads)
        logger.info("Listening on %s; loading %s", server.url, service.models[0].name)
        service.start()
        threading.Thread(
            target=_report_start, args=(service, server.url, outcomes), daemon=True
        ).start()
        failure = _wait_for(outcomes)
        _begin_exit(settings.shutdown_timeout, failed=failure is not None)
        begin_wyoming_stop()  # so that both ports drain within the one timeout
    if service.health() == "warming_up":
        os._exit(0)  # a download cannot be interrupted, and nothing waits on it
    service.close()
    if failure:
        raise failure


@contextmanager
def _wyoming(
    service: Synthesizer, settings: Settings, metrics: Metrics
) -> Iterator[Callable[[], None]]:
    """Serve Wyoming if the settings ask for it, and yield the call that begins its stop."""
    if settings.wyoming is None:
        yield lambda: None
        return
    from sonorant.server.wyoming import WyomingServer

    with WyomingServer(service, settings, metrics) as server:
        logger.info("Wyoming is on %s", server.url)
        threading.Thread(target=server.warm_up_recogniser, daemon=True).start()
        yield server.begin_stop


def _wait_for(outcomes: SimpleQueue[SonorantError | None]) -> SonorantError | None:
    """It polls, because on Windows Ctrl+C does not interrupt a wait: its handler runs after one."""
    while True:
        with suppress(Empty):
            return outcomes.get(timeout=_SIGNAL_POLL_SECONDS)


def _report_start(
    service: Synthesizer, url: str, outcomes: SimpleQueue[SonorantError | None]
) -> None:
    try:
        service.wait_until_ready()
    except SonorantError as error:
        outcomes.put(error)
    else:
        _keep_the_workers_running()
        logger.info("Ready on %s", url)


def _keep_the_workers_running() -> None:
    """Beside busy Python code, such as the imports that Whisper needs, a stream would run dry."""
    # A full collection stops every thread while it visits all of torch and the dictionaries.
    gc.freeze()
    # A worker gives up the GIL at each operation, and by default waits 5 ms to get it back.
    sys.setswitchinterval(_GIL_SWITCH_SECONDS)


def _begin_exit(timeout: float, *, failed: bool) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda again, _: os._exit(128 + again))
    if not failed:
        logger.info("Stopping: requests in progress have %g s to finish", timeout)
    # Python waits at exit for zibai's threads, and one of them may be stuck.
    last_resort = threading.Timer(timeout + _EXIT_MARGIN_SECONDS, os._exit, [int(failed)])
    last_resort.daemon = True
    last_resort.start()
