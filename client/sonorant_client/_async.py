"""The asyncio client. It mirrors `_sync`'s waits; every decision is made in the shared modules."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from os import PathLike
from pathlib import Path
from typing import Self, Unpack

import httpx

from sonorant_client import _http
from sonorant_client._files import audio_file, request_for_file
from sonorant_client._options import SpeechOptions, build_request
from sonorant_client.errors import SonorantError
from sonorant_client.schema import ServeTTSRequest


class AsyncClient:
    """`Client` for asyncio, with the same arguments and methods."""

    def __init__(
        self,
        base_url: str = _http.DEFAULT_URL,
        api_key: str | None = None,
        *,
        timeout: float | None = _http.DEFAULT_TIMEOUT,
        max_retries: int = _http.DEFAULT_RETRIES,
    ) -> None:
        self._http = httpx.AsyncClient(**_http.client_arguments(base_url, api_key, timeout))
        self._max_retries = max_retries

    async def tts(self, text: str | ServeTTSRequest, **options: Unpack[SpeechOptions]) -> bytes:
        """The speech as one whole file."""
        request = build_request(text, options).model_copy(update={"streaming": False})
        return b"".join([chunk async for chunk in self._audio(request)])

    def stream(
        self, text: str | ServeTTSRequest, **options: Unpack[SpeechOptions]
    ) -> AsyncGenerator[bytes, None]:
        """The speech in pieces, as it is made. Closing the generator cancels the rest."""
        return self._audio(build_request(text, options).model_copy(update={"streaming": True}))

    async def save(
        self,
        text: str | ServeTTSRequest,
        path: str | PathLike[str],
        **options: Unpack[SpeechOptions],
    ) -> None:
        """Write the speech to `path`, whole or not at all, in the format its extension names."""
        request = request_for_file(build_request(text, options), Path(path))
        with audio_file(Path(path), request.format) as file:
            async with aclosing(self._audio(request)) as audio:
                async for chunk in audio:
                    file.write(chunk)

    async def wait_until_ready(self, timeout: float = 600.0) -> None:
        """Return once the server is up and warm. After `timeout` seconds, raise why it is not."""
        readiness = _http.Readiness(timeout)
        while True:
            try:
                async with aclosing(await self._send(readiness.call(self._http), max_retries=0)):
                    return
            except SonorantError as error:
                await asyncio.sleep(readiness.pause_after(error))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def _audio(self, request: ServeTTSRequest) -> AsyncGenerator[bytes, None]:
        response = await self._send(_http.tts_call(self._http, request), self._max_retries)
        async with aclosing(response):
            with _http.receiving():
                async for chunk in response.aiter_bytes():
                    yield chunk

    async def _send(self, call: httpx.Request, max_retries: int) -> httpx.Response:
        """A successful response, its body still unread."""
        retries = _http.Retries(max_retries)
        while True:
            with _http.reaching(call.url):
                response = await self._http.send(call, stream=True)
                if response.is_success:
                    return response
                await response.aread()
            await asyncio.sleep(retries.pause_after(response))
