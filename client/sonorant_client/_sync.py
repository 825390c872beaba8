"""The blocking client. `_async` mirrors its waits; every decision is made in the shared modules."""

import time
from collections.abc import Generator
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Self, Unpack

import httpx

from sonorant_client import _http
from sonorant_client._files import audio_file, request_for_file
from sonorant_client._options import SpeechOptions, build_request
from sonorant_client.errors import SonorantError
from sonorant_client.schema import ServeTTSRequest


class Client:
    """A connection to a Sonorant server, safe to share between threads.

    Without `api_key`, it reads SONORANT_API_KEY, then FISH_API_KEY. `timeout` is the longest
    silence from the server, in seconds. A 503 is tried again up to `max_retries` times.
    """

    def __init__(
        self,
        base_url: str = _http.DEFAULT_URL,
        api_key: str | None = None,
        *,
        timeout: float | None = _http.DEFAULT_TIMEOUT,
        max_retries: int = _http.DEFAULT_RETRIES,
    ) -> None:
        self._http = httpx.Client(**_http.client_arguments(base_url, api_key, timeout))
        self._max_retries = max_retries

    def tts(self, text: str | ServeTTSRequest, **options: Unpack[SpeechOptions]) -> bytes:
        """The speech as one whole file."""
        request = build_request(text, options).model_copy(update={"streaming": False})
        return b"".join(self._audio(request))

    def stream(
        self, text: str | ServeTTSRequest, **options: Unpack[SpeechOptions]
    ) -> Generator[bytes, None, None]:
        """The speech in pieces, as it is made. Closing the generator cancels the rest."""
        return self._audio(build_request(text, options).model_copy(update={"streaming": True}))

    def save(
        self,
        text: str | ServeTTSRequest,
        path: str | PathLike[str],
        **options: Unpack[SpeechOptions],
    ) -> None:
        """Write the speech to `path`, whole or not at all, in the format its extension names."""
        request = request_for_file(build_request(text, options), Path(path))
        with audio_file(Path(path), request.format) as file, closing(self._audio(request)) as audio:
            file.writelines(audio)

    def wait_until_ready(self, timeout: float = 600.0) -> None:
        """Return once the server is up and warm. After `timeout` seconds, raise why it is not."""
        readiness = _http.Readiness(timeout)
        while True:
            try:
                with closing(self._send(readiness.call(self._http), max_retries=0)):
                    return
            except SonorantError as error:
                time.sleep(readiness.pause_after(error))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _audio(self, request: ServeTTSRequest) -> Generator[bytes, None, None]:
        response = self._send(_http.tts_call(self._http, request), self._max_retries)
        with closing(response), _http.receiving():
            yield from response.iter_bytes()

    def _send(self, call: httpx.Request, max_retries: int) -> httpx.Response:
        """A successful response, its body still unread."""
        retries = _http.Retries(max_retries)
        while True:
            with _http.reaching(call.url):
                response = self._http.send(call, stream=True)
                if response.is_success:
                    return response
                response.read()
            time.sleep(retries.pause_after(response))
