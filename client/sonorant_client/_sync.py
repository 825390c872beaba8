"""The blocking client. `_async` mirrors its waits; every decision is made in the shared modules."""

import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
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
    from sonorant_client._live import LiveSession
    from sonorant_client._live_socket import Connect


class Client:
    """A connection to a Sonorant server, safe to share between threads.

    Without `api_key`, it reads SONORANT_API_KEY. `timeout` is the longest silence from the
    server, in seconds. A 503 is tried again up to `max_retries` times.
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
        self._connect: Connect | None = None
        """Opens a live socket, for a subclass that has no server to dial."""

    def tts(self, text: str | ServeTTSRequest, **options: Unpack[SpeechOptions]) -> bytes:
        """The speech as one whole file."""
        return self._result(_calls.tts(build_request(text, options, streaming=False)))

    def stream(
        self, text: str | ServeTTSRequest, **options: Unpack[SpeechOptions]
    ) -> Generator[bytes, None, None]:
        """The speech in pieces, as it is made. Closing the generator cancels the rest."""
        return self._chunks(_calls.tts(build_request(text, options, streaming=True)))

    def save(
        self,
        text: str | ServeTTSRequest,
        path: str | PathLike[str],
        **options: Unpack[SpeechOptions],
    ) -> None:
        """Write the speech to `path`, whole or not at all, in the format its extension names."""
        request = request_for_file(build_request(text, options, streaming=True), Path(path))
        chunks = self._chunks(_calls.tts(request))
        with audio_file(Path(path), request.format) as file, closing(chunks):
            file.writelines(chunks)

    def live(
        self, texts: Iterable[str | Flush], **options: Unpack[SpeechOptions]
    ) -> Generator[bytes, None, None]:
        """Like `stream`, for text that is still arriving. `texts` is read on another thread."""
        from sonorant_client._live import speak

        request = build_request("", options, streaming=True)
        return speak(self._http, self._max_retries, request, texts, self._connect)

    def live_session(self) -> "LiveSession":
        """One socket for a conversation, whose utterances can be cancelled. Use it in a `with`."""
        from sonorant_client._live import LiveSession

        return LiveSession(self._http, self._max_retries, self._connect)

    def tts_with_timestamps(
        self, text: str | ServeTTSRequest, **options: Unpack[SpeechOptions]
    ) -> TimedSpeech:
        """The speech as one whole file, and when each word is heard in it."""
        return joined(list(self._timed(build_request(text, options, streaming=False))))

    def stream_with_timestamps(
        self, text: str | ServeTTSRequest, **options: Unpack[SpeechOptions]
    ) -> Generator[TimedSpeech, None, None]:
        """Like `stream`, with each word's times arriving no later than its audio."""
        return self._timed(build_request(text, options, streaming=True))

    def reading(self, text: str | ServeTTSRequest, **options: Unpack[SpeechOptions]) -> Reading:
        """The words and phonemes that `tts` would speak, without any audio."""
        return self._result(_calls.reading(build_request(text, options, streaming=False)))

    def transcribe(
        self,
        audio: Audio,
        *,
        language: str | None = None,
        prompt: str | None = None,
        word_timestamps: bool = False,
    ) -> Transcription:
        """What an audio file says. Names and terms in `prompt` guide the spelling."""
        return self._result(_calls.transcribe(audio, language, prompt, word_timestamps))

    def listen(
        self, audio: Iterable[bytes], **options: Unpack[ListenOptions]
    ) -> Generator[SpeechStarted | Turn, None, None]:
        """Transcribe bare samples as they arrive, turn by turn. Another thread reads `audio`."""
        from sonorant_client._listen import listen

        return listen(self._http, self._max_retries, TurnReader(options), audio, self._connect)

    def encode_audio(self, audio: Audio) -> list[list[int]]:
        """The codec's tokens for an audio file, indexed by codebook and frame."""
        return self._result(_calls.encode_audio(audio))

    def decode_codes(self, codes: Sequence[Sequence[int]]) -> bytes:
        """The audio of the codec's tokens: bare mono float16 samples at 44,100 Hz."""
        return self._result(_calls.decode_codes(codes))

    def chat(self, request: ServeChatRequest) -> ServeResponse:
        """The whole reply to a conversation, in text and speech."""
        return self._result(_calls.chat(request, streaming=False))

    def stream_chat(self, request: ServeChatRequest) -> Generator[ServeStreamResponse, None, None]:
        """The reply's parts as they are made. Closing the generator cancels the rest."""
        reader = ChatReader()
        with closing(self._chunks(_calls.chat(request, streaming=True))) as chunks:
            for chunk in chunks:
                yield from reader.feed(chunk)

    def add_voice(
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
        return self._result(_calls.add_voice(voice_id, audio, text, **flags))

    def list_voices(self) -> list[str]:
        """The ids of the stored voices."""
        return self._result(_calls.list_voices())

    def describe_voices(self) -> list[ListedVoice]:
        """Every voice that can be named: the built-in ones, the default first, then the rest."""
        return self._result(_calls.describe_voices())

    def list_models(self) -> list[str]:
        """The speech models that are served, the default first."""
        return self._result(_calls.list_models())

    def refine_voice(self, voice_id: str) -> None:
        """Start fitting a stored voice more closely, in the background."""
        self._result(_calls.refine_voice(voice_id))

    def voice_state(self, voice_id: str) -> VoiceState:
        """How far a stored voice's refinement has come."""
        return self._result(_calls.voice_state(voice_id))

    def rename_voice(self, voice_id: str, new_id: str, *, replace: bool = False) -> None:
        self._result(_calls.rename_voice(voice_id, new_id, replace))

    def delete_voice(self, voice_id: str) -> None:
        self._result(_calls.delete_voice(voice_id))

    def wait_until_ready(self, timeout: float = 600.0) -> None:
        """Return once the server is up and warm. After `timeout` seconds, raise why it is not."""
        readiness = _http.Readiness(timeout)
        while True:
            try:
                with closing(self._send(readiness.request(self._http), max_retries=0)):
                    return
            except SonorantError as error:
                time.sleep(readiness.pause_after(error))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _result(self, call: Call[T]) -> T:
        return call.result(b"".join(self._chunks(call)))

    def _timed(self, request: ServeTTSRequest) -> Generator[TimedSpeech, None, None]:
        reader = EventReader()
        with closing(self._chunks(_calls.tts_with_timestamps(request))) as chunks:
            for chunk in chunks:
                yield from reader.feed(chunk)

    def _chunks(self, call: Call[T]) -> Generator[bytes, None, None]:
        response = self._send(call.request(self._http), self._max_retries)
        with closing(response), _http.receiving():
            call.check(response.headers)
            yield from response.iter_bytes()

    def _send(self, request: httpx.Request, max_retries: int) -> httpx.Response:
        """A successful response, its body still unread."""
        retries = _http.Retries(max_retries)
        while True:
            with _http.reaching(request.url):
                response = self._http.send(request, stream=True)
                if response.is_success:
                    return response
                response.read()
            time.sleep(retries.pause_after(response))
