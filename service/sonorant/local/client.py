"""`sonorant.Local`."""

import atexit
from collections.abc import Sequence
from os import PathLike, fspath
from typing import Any

import httpx

from sonorant.api.app import create_app
from sonorant.api.http.errors import explain
from sonorant.errors import SonorantError
from sonorant.local.transport import BASE_URL, AppTransport
from sonorant.settings import LocalSettings, Settings
from sonorant.synthesis.synthesizer import Synthesizer
from sonorant_client import Client
from sonorant_client._http import DEFAULT_RETRIES, api_error
from sonorant_client._options import refuse_unknown

_SERVER_ONLY = ("listen", "api_key", "keys", "allow_no_key", "cors_origins", "wyoming")


class Local(Client):
    """The models in this process, behind the methods of `sonorant_client.Client`.

    The keywords are the server's settings, such as `voices`, `device` and `threads`. Each overrides
    its SONORANT_* variable. This returns once the default model has loaded, or without `preload`
    at once. It is safe to share between threads. `close` stops the workers.
    """

    def __init__(
        self,
        model: str | PathLike[str] | Sequence[str] | None = None,
        *,
        preload: bool = True,
        **settings: Any,
    ) -> None:
        refuse_unknown(settings, LocalSettings.model_fields.keys() - _SERVER_ONLY)
        settings["model"] = fspath(model) if isinstance(model, PathLike) else model
        given = {name: value for name, value in settings.items() if value is not None}
        # A key in the environment is meant for a server.
        options = LocalSettings(**given, api_key=(), keys=None)
        try:
            self._service = _started(options, preload)
        except SonorantError as error:
            raise api_error(*explain(error)) from None
        # Python must not exit while a worker is inside torch.
        atexit.register(self.close)
        transport = AppTransport(create_app(self._service, options))
        self._http = httpx.Client(base_url=BASE_URL, transport=transport, timeout=None)
        self._max_retries = DEFAULT_RETRIES
        self._connect = transport.open_live_socket

    def close(self) -> None:
        atexit.unregister(self.close)
        super().close()
        self._service.close()


def _started(settings: Settings, preload: bool) -> Synthesizer:
    synthesizer = Synthesizer.from_settings(settings)
    if not preload:
        synthesizer.start_without_loading()
        return synthesizer
    try:
        synthesizer.start()
        synthesizer.wait_until_ready()
    except BaseException:
        synthesizer.close()
        raise
    return synthesizer
