"""From settings to a serving process, and how that process ends."""

import logging
import os
import signal
import threading
from functools import partial
from queue import SimpleQueue

from sonorant.engines.catalogue import find_model, load_recogniser
from sonorant.errors import SonorantError
from sonorant.server.logs import configure_logging
from sonorant.server.metrics import Metrics
from sonorant.server.server import Server
from sonorant.settings import Settings
from sonorant.synthesis.observer import Observer
from sonorant.synthesis.options import Options
from sonorant.synthesis.synthesizer import Synthesizer
from sonorant.text.lexicon import Lexicon

logger = logging.getLogger(__name__)

_STOP_SIGNALS = [signal.SIGINT, getattr(signal, "SIGBREAK", signal.SIGTERM)]
_EXIT_MARGIN_SECONDS = 1.5


def build_synthesizer(settings: Settings, observer: Observer | None = None) -> Synthesizer:
    """Nothing loads until it is started."""
    model = find_model(settings.model)
    model.check_options(settings.precision, settings.quantize)
    options = Options(
        voices=settings.voices,
        fallback_voice=settings.fallback_voice,
        lexicon=Lexicon.load(settings.lexicon) if settings.lexicon else None,
        queue_size=settings.max_queue,
        max_live_streams=settings.live_max_sockets,
        max_text_length=settings.max_text_length,
        max_pending_text=settings.live_max_pending_text,
        max_references=settings.max_references,
        max_reference_seconds=settings.max_reference_seconds,
        max_transcription_seconds=settings.max_transcription_seconds,
        max_output_seconds=settings.max_output_seconds,
        max_voices=settings.max_voices,
        stuck_seconds=settings.stuck_timeout,
        observer=observer or Observer(),
    )
    return Synthesizer(
        model,
        partial(
            model.load, settings.device, settings.precision, settings.compile, settings.quantize
        ),
        partial(load_recogniser, settings.asr_model, settings.device),
        options,
    )


def serve(settings: Settings, synthesizer: Synthesizer | None = None) -> None:
    """Serve until a signal comes, or raise the `SonorantError` that stops the model loading.

    It is the main thread's last call: if the process then fails to exit, it is made to.
    """
    configure_logging(settings)
    metrics = Metrics()
    synthesizer = synthesizer or build_synthesizer(settings, metrics)
    # Unlike an event, this queue is safe to use from a signal handler.
    outcomes: SimpleQueue[SonorantError | None] = SimpleQueue()
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: outcomes.put(None))

    with Server(synthesizer, settings, metrics) as server:
        logger.info("Listening on %s; loading %s", server.url, synthesizer.model.name)
        synthesizer.start()
        threading.Thread(
            target=_report_start, args=(synthesizer, server.url, outcomes), daemon=True
        ).start()
        failure = outcomes.get()
        _begin_exit(settings.shutdown_timeout, failed=failure is not None)
    if synthesizer.health() == "warming_up":
        os._exit(0)  # a download or a compiler cannot be interrupted, and nothing waits on it
    synthesizer.close()
    if failure:
        raise failure


def _report_start(
    synthesizer: Synthesizer, url: str, outcomes: SimpleQueue[SonorantError | None]
) -> None:
    try:
        synthesizer.wait_until_ready()
    except SonorantError as error:
        outcomes.put(error)
    else:
        logger.info("Ready on %s", url)


def _begin_exit(timeout: float, *, failed: bool) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda again, _: os._exit(128 + again))
    if not failed:
        logger.info("Stopping: requests in progress have %g s to finish", timeout)
    # Python waits at exit for zibai's threads, and one of them may be stuck.
    last_resort = threading.Timer(timeout + _EXIT_MARGIN_SECONDS, os._exit, [int(failed)])
    last_resort.daemon = True
    last_resort.start()
