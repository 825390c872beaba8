"""The API on a port, served from background threads."""

import logging
import threading
from collections.abc import Iterable
from typing import Self
from wsgiref.types import StartResponse, WSGIEnvironment

from zibai.core import serve  # type: ignore[import-untyped]

from sonorant.api.app import create_app
from sonorant.server.gateway import Exchange
from sonorant.server.listener import Listener
from sonorant.server.metrics import Metrics
from sonorant.settings import Settings
from sonorant.synthesis.synthesizer import Synthesizer

logger = logging.getLogger(__name__)

_ACCEPT_LOOP_SECONDS = 0.25  # zibai looks at its exit event every 0.1 s
_UNWIND_SECONDS = 1.0


class Server:
    """Binds when made, serves when entered, drains when left. The caller owns the synthesizer."""

    def __init__(
        self, synthesizer: Synthesizer, settings: Settings, metrics: Metrics | None = None
    ) -> None:
        self._settings = settings
        self._metrics = metrics or Metrics()
        self._app = create_app(synthesizer, settings, self._metrics.route())
        self._stopping = threading.Event()
        self._listener = Listener(settings, self._stopping, self._metrics)
        self._metrics.watch(synthesizer, lambda: self._listener.count)
        self._thread = threading.Thread(target=self._serve, name="sonorant-accept", daemon=True)
        self.url = self._listener.url

    def __enter__(self) -> Self:
        # zibai's records carry every header, the key included; `Exchange` logs in their place.
        for name in ("zibai.access", "zibai.error", "zibai.debug"):
            logging.getLogger(name).disabled = True
        self._thread.start()
        threading.Thread(target=self._listener.keep_making_room, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Take no more requests, let those in progress finish, and cut them at the deadline."""
        self._stopping.set()
        self._listener.refuse_more()
        self._listener.dismiss_idle()
        self._thread.join(_ACCEPT_LOOP_SECONDS)
        self._listener.close()
        self._listener.dismiss_idle()
        self._thread.join(self._settings.shutdown_timeout)
        if count := self._listener.cut_all():
            logger.warning("Cut %d connection(s) that outlasted the shutdown timeout", count)
        self._thread.join(_UNWIND_SECONDS)

    def _serve(self) -> None:
        serve(
            app=self._answer,
            bind_sockets=[self._listener],
            max_workers=self._settings.max_connections,
            graceful_exit=self._stopping,
            graceful_exit_timeout=self._settings.shutdown_timeout + 2 * _UNWIND_SECONDS,
            script_name="",
            socket_timeout=self._settings.write_timeout,
        )

    def _answer(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        exchange = Exchange(self._listener, environ, self._settings.max_body_bytes, self._metrics)
        return exchange.run(self._app, start_response)
