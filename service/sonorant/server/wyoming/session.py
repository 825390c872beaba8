"""One connection's requests, one after another: from Wyoming's events to the service and back."""

import io
import threading
import time
import wave
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import Annotated

from kui.wsgi import HTTPException
from pydantic import BaseModel, Field, TypeAdapter
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import Event
from wyoming.ping import Ping, Pong
from wyoming.tts import (
    Synthesize,
    SynthesizeChunk,
    SynthesizeStart,
    SynthesizeStop,
    SynthesizeStopped,
    SynthesizeVoice,
)

from sonorant.api.http.errors import explain
from sonorant.api.http.metering import BodyMeter
from sonorant.errors import InvalidInput, TooLarge, Unavailable
from sonorant.scheduling.caller import BACKGROUND, Caller
from sonorant.server.logs import Outcome, RequestRecord, logging_for, request_id
from sonorant.server.metrics import CLIENT_CLOSED_REQUEST, Metrics
from sonorant.server.wyoming.connection import Connection, HungUp
from sonorant.server.wyoming.info import describe
from sonorant.settings import Settings
from sonorant.synthesis.recogniser import TranscriptionOptions
from sonorant.synthesis.request import SpeechRequest
from sonorant.synthesis.stream import SpeechStream
from sonorant.synthesis.synthesizer import Synthesizer

_SAMPLE_RATE = 24_000
"""Kokoro's own. Home Assistant converts it to what each speaker takes."""

# The package's own `from_event` checks no types.
_PING = TypeAdapter(Ping)
_SYNTHESIZE = TypeAdapter(Synthesize)
_SYNTHESIZE_START = TypeAdapter(SynthesizeStart)
_SYNTHESIZE_CHUNK = TypeAdapter(SynthesizeChunk)
_TRANSCRIBE = TypeAdapter(Transcribe)


class _PcmFormat(BaseModel):
    rate: Annotated[int, Field(ge=4_000, le=384_000)]
    width: Annotated[int, Field(ge=1, le=4)]
    channels: Annotated[int, Field(ge=1, le=32)]

    @property
    def bytes_a_second(self) -> int:
        return self.rate * self.width * self.channels


class Session:
    """Runs on its connection's thread. Any failure ends the connection."""

    def __init__(
        self, connection: Connection, service: Synthesizer, settings: Settings, metrics: Metrics
    ) -> None:
        self._connection = connection
        self._service = service
        self._settings = settings
        self._metrics = metrics
        self._caller = Caller(connection.gone, name=f"wyoming {connection.client}")
        # This port has no keys, so its uploads give way to those of the port that has.
        giving_way = replace(self._caller, background=BACKGROUND.background)
        self._meter = BodyMeter(service.memory, settings, giving_way)
        connection.count_received = self._meter.add

    def run(self, stopping: threading.Event) -> None:
        with closing(self._connection):
            while self._connection.wait_for_event(self._settings.idle_timeout, stopping.is_set):
                with logging_for(request_id("")), closing(self._meter):
                    if not self._serve_request():
                        return

    def _serve_request(self) -> bool:
        """Answer the next event, and log and count it. False if the connection is over."""
        began, self._connection.bytes_sent = time.monotonic(), 0
        route, status, cause = "wyoming", 200, None
        try:
            event = self._connection.read()
            if not (request := self._request_of(event)):
                return True
            route, answer = request
            answer(event)
        except HungUp:
            if route == "wyoming":
                return False  # a connection's usual end
            status = CLIENT_CLOSED_REQUEST
        except Exception as error:
            status, cause = explain(error)
            if isinstance(error, Unavailable) and self._connection.gone():
                status, cause = CLIENT_CLOSED_REQUEST, None
        self._record(route, status, time.monotonic() - began)
        if cause is not None:
            self._connection.fail(status, cause)
        return status == 200

    def _request_of(self, event: Event) -> tuple[str, Callable[[Event], None]] | None:
        """The route and the method for a request's first event. Others are to be ignored."""
        match event.type:
            case "describe":
                return "wyoming/describe", self._describe
            case "ping":
                return "wyoming/ping", self._ping
            case "synthesize":
                return "wyoming/synthesize", self._synthesize
            case "synthesize-start":
                return "wyoming/synthesize", self._synthesize_stream
            case "transcribe" | "audio-start" | "audio-chunk":
                return "wyoming/transcribe", self._transcribe
        return None

    def _record(self, route: str, status: int, seconds: float) -> None:
        """With the status that HTTP would have had, so that dashboards need no special case."""
        sent = self._connection.bytes_sent
        outcome: Outcome = "failed" if sent and status != 200 else "complete"
        if status == CLIENT_CLOSED_REQUEST:
            outcome = "abandoned"
        record = RequestRecord(
            client=self._connection.client,
            method="TCP",
            path=route,
            route=route,
            status=200 if sent else status,
            outcome=outcome,
            seconds=round(seconds, 4),
            bytes_sent=sent,
            late_status=status if outcome == "failed" else None,
        )
        self._metrics.request_ended(record)

    def _describe(self, _: Event) -> None:
        self._connection.write(describe(self._service, self._settings.asr_model))

    def _ping(self, event: Event) -> None:
        self._connection.write(Pong(_PING.validate_python(event.data).text))

    def _events(self, timeout: float, done: Callable[[], bool] = lambda: False) -> Iterator[Event]:
        """The rest of a request's events. Pings are answered on the way."""
        while self._connection.wait_for_event(timeout, done):
            if Ping.is_type((event := self._connection.read()).type):
                self._ping(event)
            yield event
        if not done():
            raise HTTPException(408, content=f"no event came for {timeout:g} s")

    # Speech.

    def _synthesize(self, event: Event) -> None:
        body = _SYNTHESIZE.validate_python(event.data)
        request = _speech_request(body.voice)
        with self._service.speak(request, body.text, caller=self._caller) as speech:
            self._send_audio(speech)

    def _synthesize_stream(self, event: Event) -> None:
        """A second thread receives the text while this one sends the audio."""
        request = _speech_request(_SYNTHESIZE_START.validate_python(event.data).voice)
        received, over = threading.Event(), threading.Event()
        # Until the text has ended, it is the receiving thread that notices a hang-up.
        caller = replace(self._caller, gone=lambda: received.is_set() and self._connection.gone())
        with (
            self._service.open(request, caller=caller) as speech,
            ThreadPoolExecutor(1, "sonorant-wyoming-text") as pool,
        ):
            receiving = pool.submit(self._receive_text, speech, over)
            receiving.add_done_callback(lambda _: received.set())
            try:
                self._send_audio(speech)
            finally:
                over.set()
                receiving.result()  # Its failure cancels the speech, so it is the real cause.
        self._connection.write(SynthesizeStopped())

    def _receive_text(self, speech: SpeechStream, over: threading.Event) -> None:
        try:
            # Among the events that are skipped is `synthesize`, which repeats the whole text.
            for event in self._events(self._settings.live_idle_timeout, over.is_set):
                if SynthesizeChunk.is_type(event.type):
                    speech.feed(_SYNTHESIZE_CHUNK.validate_python(event.data).text)
                elif SynthesizeStop.is_type(event.type):
                    speech.end()
                    return
                self._meter.close()
        except Exception:
            speech.close()
            raise

    def _send_audio(self, speech: SpeechStream) -> None:
        self._connection.write(AudioStart(speech.sample_rate, width=2, channels=1))
        for chunk in speech.chunks():
            self._connection.write(AudioChunk(speech.sample_rate, width=2, channels=1, audio=chunk))
        self._connection.write(AudioStop())

    # Recognition.

    def _transcribe(self, first: Event) -> None:
        body = _TRANSCRIBE.validate_python(first.data if Transcribe.is_type(first.type) else {})
        # Names matter more than terms, and Whisper keeps the end of a long prompt.
        prompt = ", ".join([*(body.transcript_terms or ()), *(body.transcript_names or ())])
        reply = Transcript("")
        if wav := self._receive_audio(first):
            options = TranscriptionOptions(body.language, prompt or None)
            result = self._service.transcribe(wav, options, caller=self._caller)
            reply = Transcript(result.transcript.text, language=result.transcript.language)
        self._connection.write(reply)

    def _receive_audio(self, first: Event) -> bytes | None:
        """The chunks up to `audio-stop`, as a WAV file. None if they hold no samples."""
        layout, pcm = None, bytearray()
        for event in chain([first], self._events(self._settings.idle_timeout)):
            if AudioStop.is_type(event.type):
                break
            if AudioChunk.is_type(event.type):
                earlier, layout = layout, _PcmFormat.model_validate(event.data)
                if earlier not in (None, layout):
                    raise InvalidInput("the audio's format changed between two chunks")
                pcm += event.payload or b""
                self._check_length(len(pcm), layout)
            # A microphone sends no faster than it records. Pings earn no time.
            self._meter.check_deadline(len(pcm) / layout.bytes_a_second if layout else 0.0)
        return _as_wav(pcm, layout) if layout and pcm else None

    def _check_length(self, size: int, layout: _PcmFormat) -> None:
        seconds = self._settings.max_transcription_seconds
        if size > seconds * layout.bytes_a_second:
            raise TooLarge(f"the audio is longer than the limit of {seconds:g} s")
        if size > (limit := self._settings.max_body_bytes):
            raise TooLarge(f"the audio is over this server's limit of {limit:,} bytes")


def _speech_request(voice: SynthesizeVoice | None) -> SpeechRequest:
    """A name may end in a language, as `describe` lists it."""
    voice = voice or SynthesizeVoice()
    name, _, suffix = (voice.name or "").partition("/")
    language = voice.language or suffix or None
    return SpeechRequest(name or None, language=language, format="pcm", sample_rate=_SAMPLE_RATE)


def _as_wav(pcm: bytearray, layout: _PcmFormat) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((layout.channels, layout.width, layout.rate, 0, "NONE", ""))
        writer.writeframes(pcm)
    return file.getvalue()
