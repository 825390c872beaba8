"""The asyncio client. It mirrors `_sync`'s waits; every decision is made in the shared modules."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Sequence
from contextlib import aclosing
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack

import httpx

from sonorant_client import _calls, _http
from sonorant_client._audio import Audio
from sonorant_client._calls import Call, T
from sonorant_client._chat import ChatReader
from sonorant_client._files import audio_file, request_for_file
from sonorant_client._options import Flush, SpeechOptions, build_request
from sonorant_client._timestamps import EventReader, TimedSpeech, joined
from sonorant_client._turns import ListenOptions, SpeechStarted, Turn, TurnReader
from sonorant_client.errors import SonorantError
from sonorant_client.schema import (
    ListedVoice,
    Reading,
    ServeChatRequest,
    ServeResponse,
    ServeStreamResponse,
    ServeTTSRequest,
    Transcription,
    VoiceState,
)

if TYPE_CHECKING:
    from sonorant_client._live import AsyncLiveSession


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
        return await self._result(_calls.tts(build_request(text, options, streaming=False)))

    def stream(
        self, text: str | ServeTTSRequest, **options: Unpack[SpeechOptions]
    ) -> AsyncGenerator[bytes, None]:
        """The speech in pieces, as it is made. Closing the generator cancels the rest."""
        return self._chunks(_calls.tts(build_request(text, options, streaming=True)))

    async def save(
        self,
        text: str | ServeTTSRequest,
        path: str | PathLike[str],
        **options: Unpack[SpeechOptions],
    ) -> None:
        """Write the speech to `path`, whole or not at all, in the format its extension names."""
        request = request_for_file(build_request(text, options, streaming=True), Path(path))
        with audio_file(Path(path), request.format) as file:
            async with aclosing(self._chunks(_calls.tts(request))) as chunks:
                async for chunk in chunks:
                    file.write(chunk)

    def live(
        self,
        texts: AsyncIterable[str | Flush] | Iterable[str | Flush],
        **options: Unpack[SpeechOptions],
    ) -> AsyncGenerator[bytes, None]:
        """Like `stream`, for text that is still arriving. `texts` is read by another task."""
        from sonorant_client._live import speak_async

        request = build_request("", options, streaming=True)
        return speak_async(self._http, self._max_retries, request, texts)

    def live_session(self) -> "AsyncLiveSession":
        """Like `Client.live_session`. Use it in an `async with`."""
        from sonorant_client._live import AsyncLiveSession

        return AsyncLiveSession(self._http, self._max_retries)

    async def tts_with_timestamps(
        self, text: str | ServeTTSRequest, **options: Unpack[SpeechOptions]
    ) -> TimedSpeech:
        """The speech as one whole file, and when each word is heard in it."""
        request = build_request(text, options, streaming=False)
        return joined([piece async for piece in self._timed(request)])

    def stream_with_timestamps(
        self, text: str | ServeTTSRequest, **options: Unpack[SpeechOptions]
    ) -> AsyncGenerator[TimedSpeech, None]:
        """Like `stream`, with each word's times arriving no later than its audio."""
        return self._timed(build_request(text, options, streaming=True))

    async def reading(
        self, text: str | ServeTTSRequest, **options: Unpack[SpeechOptions]
    ) -> Reading:
        """The words and phonemes that `tts` would speak, without any audio."""
        return await self._result(_calls.reading(build_request(text, options, streaming=False)))

    async def transcribe(
        self,
        audio: Audio,
        *,
        language: str | None = None,
        prompt: str | None = None,
        word_timestamps: bool = False,
    ) -> Transcription:
        """What an audio file says. Names and terms in `prompt` guide the spelling."""
        return await self._result(_calls.transcribe(audio, language, prompt, word_timestamps))

    def listen(
        self, audio: AsyncIterable[bytes] | Iterable[bytes], **options: Unpack[ListenOptions]
    ) -> AsyncGenerator[SpeechStarted | Turn, None]:
        """Transcribe bare samples as they arrive, turn by turn. Another task reads `audio`."""
        from sonorant_client._listen import listen_async

        return listen_async(self._http, self._max_retries, TurnReader(options), audio)

    async def encode_audio(self, audio: Audio) -> list[list[int]]:
        """The codec's tokens for an audio file, indexed by codebook and frame."""
        return await self._result(_calls.encode_audio(audio))

    async def decode_codes(self, codes: Sequence[Sequence[int]]) -> bytes:
        """The audio of the codec's tokens: bare mono float16 samples at 44,100 Hz."""
        return await self._result(_calls.decode_codes(codes))

    async def chat(self, request: ServeChatRequest) -> ServeResponse:
        """The whole reply to a conversation, in text and speech."""
        return await self._result(_calls.chat(request, streaming=False))

    async def stream_chat(
        self, request: ServeChatRequest
    ) -> AsyncGenerator[ServeStreamResponse, None]:
        """The reply's parts as they are made. Closing the generator cancels the rest."""
        reader = ChatReader()
        async with aclosing(self._chunks(_calls.chat(request, streaming=True))) as chunks:
            async for chunk in chunks:
                for event in reader.feed(chunk):
                    yield event

    async def add_voice(
        self,
        voice_id: str,
        audio: Audio | Sequence[Audio],
        text: str | Sequence[str] = "",
        *,
        refine: bool | None = None,
        replace: bool = False,
        append: bool = False,
    ) -> list[str]:
        """Store a voice from audio files, and return the transcripts used. It can speak at once.

        With `append`, they are added to a stored voice. Only with `replace` may it take the place
        of a built-in or stock voice.
        """
        flags = {"refine": refine, "replace": replace, "append": append}
        return await self._result(_calls.add_voice(voice_id, audio, text, **flags))

    async def list_voices(self) -> list[str]:
        """The ids of the stored voices."""
        return await self._result(_calls.list_voices())

    async def describe_voices(self) -> list[ListedVoice]:
        """Every voice that can be named: the built-in ones, the default first, then the rest."""
        return await self._result(_calls.describe_voices())

    async def list_models(self) -> list[str]:
        """The speech models that are served, the default first."""
        return await self._result(_calls.list_models())

    async def refine_voice(self, voice_id: str) -> None:
        """Start fitting a stored voice more closely, in the background."""
        await self._result(_calls.refine_voice(voice_id))

    async def voice_state(self, voice_id: str) -> VoiceState:
        """How far a stored voice's refinement has come."""
        return await self._result(_calls.voice_state(voice_id))

    async def rename_voice(self, voice_id: str, new_id: str, *, replace: bool = False) -> None:
        await self._result(_calls.rename_voice(voice_id, new_id, replace))

    async def delete_voice(self, voice_id: str) -> None:
        await self._result(_calls.delete_voice(voice_id))

    async def wait_until_ready(self, timeout: float = 600.0) -> None:
        """Return once the server is up and warm. After `timeout` seconds, raise why it is not."""
        readiness = _http.Readiness(timeout)
        while True:
            try:
                async with aclosing(await self._send(readiness.request(self._http), max_retries=0)):
                    return
            except SonorantError as error:
                await asyncio.sleep(readiness.pause_after(error))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def _result(self, call: Call[T]) -> T:
        return call.result(b"".join([chunk async for chunk in self._chunks(call)]))

    async def _timed(self, request: ServeTTSRequest) -> AsyncGenerator[TimedSpeech, None]:
        reader = EventReader()
        async with aclosing(self._chunks(_calls.tts_with_timestamps(request))) as chunks:
            async for chunk in chunks:
                for piece in reader.feed(chunk):
                    yield piece

    async def _chunks(self, call: Call[T]) -> AsyncGenerator[bytes, None]:
        response = await self._send(call.request(self._http), self._max_retries)
        async with aclosing(response):
            call.check(response.headers)
            with _http.receiving():
                async for chunk in response.aiter_bytes():
                    yield chunk

    async def _send(self, request: httpx.Request, max_retries: int) -> httpx.Response:
        """A successful response, its body still unread."""
        retries = _http.Retries(max_retries)
        while True:
            with _http.reaching(request.url):
                response = await self._http.send(request, stream=True)
                if response.is_success:
                    return response
                await response.aread()
            await asyncio.sleep(retries.pause_after(response))
