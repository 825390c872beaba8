"""One Realtime socket: its events, and the transcribing that begins before a turn has ended."""

import base64
import json
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from uuid import uuid4

from kui.wsgi import HTTPException, request
from pydantic import ValidationError

from sonorant.api.http.bodies import check_json
from sonorant.api.http.context import WebSocket
from sonorant.api.http.errors import OPENAI_PATHS, error_body, explain
from sonorant.api.http.responses import audio_slices
from sonorant.api.http.sockets import SocketSession
from sonorant.api.openai.realtime.buffer import InputBuffer
from sonorant.api.openai.realtime.events import NO_LANGUAGE_MODEL, ClientEvent, Recognition, Session
from sonorant.api.openai.speech import SpeechFields, as_speech_request
from sonorant.audio.clip import Clip
from sonorant.errors import InvalidInput, SonorantError, Unsupported
from sonorant.synthesis.recogniser import Transcription, TranscriptionOptions
from sonorant.text.characters import join_words

_MAX_UNANSWERED = 4
"""Nothing more is read meanwhile, so a client that sends faster than it is heard has to wait."""
_BUFFER, _TRANSCRIPTION = "input_audio_buffer", "conversation.item.input_audio_transcription"


def _new_id(kind: str) -> str:
    return f"{kind}_{uuid4().hex[:24]}"


@dataclass
class _Turn:
    id: str = field(default_factory=partial(_new_id, "item"))
    seconds: float = 0.0
    # Written by the answering thread alone.
    text: str = ""
    languages: list[str] = field(default_factory=list)
    error: dict[str, Any] | None = None


@dataclass
class _Part:
    """The audio of a turn, or of a long turn since its last part."""

    clip: Clip
    options: TranscriptionOptions
    until_ms: int
    is_wanted: bool = True
    heard: Transcription | None = None


class RealtimeSession(SocketSession):
    """The receiving thread sends the buffer's events itself, so that they wait for no model."""

    def __init__(self, socket: WebSocket) -> None:
        super().__init__(socket)
        self._id = _new_id("sess")
        transcription = {"model": request.query_params.get("model", "")[:100] or None}
        self._session = Session().updated({"audio": {"input": {"transcription": transcription}}})
        self._buffer = InputBuffer()
        self._turn = _Turn()
        self._previous_id: str | None = None
        self._draft: _Part | None = None
        """What the turn's last part will be, if the pause that has begun ends the turn."""
        self._unanswered: dict[threading.Event, int] = {}
        """For each queued answer, whether it has been given, and the bytes that it holds."""

    def _emit(self, type: str, **fields: Any) -> None:
        self._send(json.dumps({"type": type, "event_id": _new_id("event"), **fields}))

    def _send_failure(self, status: int, cause: str, event_id: str | None = None) -> None:
        self._emit("error", error=_error(status, cause) | {"event_id": event_id})

    # The receiving thread.

    def _receive_messages(self) -> None:
        self._emit_session("session.created")
        try:
            super()._receive_messages()
        except (SonorantError, HTTPException):  # such as a message that is too large
            self._finish()
            raise
        self._finish()

    def _finish(self) -> None:
        """Unless the client has gone, all that it said is transcribed before the socket closes."""
        if self._buffer.samples or self._turn.seconds:
            self._commit()
        self._wait_for_answers(0)

    def _is_busy(self) -> bool:
        self._unanswered = {e: size for e, size in self._unanswered.items() if not e.is_set()}
        # In a shutdown, more is read only while someone is speaking. `_finish` does the rest.
        if self._peer.draining():
            return self._buffer.in_speech
        return bool(self._unanswered)

    def _held_bytes(self) -> int:
        return 2 * self._buffer.samples + sum(self._unanswered.values())

    def _handle(self, frame: bytes | str) -> None:
        event = None
        try:
            if not isinstance(frame, str):
                raise InvalidInput("an event is JSON in a text frame, with any audio in base64")
            check_json(frame, self._settings)
            event = ClientEvent.model_validate_json(frame)
            self._act_on(event)
        except (InvalidInput, ValidationError) as error:
            self._send_failure(*explain(error), event.event_id if event else None)
        self._update_draft()

    def _act_on(self, event: ClientEvent) -> None:
        match event.type:
            case "input_audio_buffer.append":
                if event.audio is None:
                    raise InvalidInput("`audio` is missing")
                self._append(event.audio)
            case "input_audio_buffer.commit":
                self._commit()
            case "input_audio_buffer.clear":
                self._begin_turn()
                self._emit(f"{_BUFFER}.cleared")
            case "session.update":
                self._session = self._session.updated(event.session)
                self._emit_session("session.updated")
            case "response.create":
                speech = self._session.speech(event.response)
                self._queue(partial(self._speak, speech), len(speech.input))
            case other if other.startswith(("conversation.", "response.")):
                raise Unsupported(f"`{other}` {NO_LANGUAGE_MODEL}")
            case other:
                raise InvalidInput(f"`{other}` is not an event that this server knows")

    def _emit_session(self, type: str) -> None:
        kind = "session" if self._session.type == "realtime" else "transcription_session"
        names = {"id": self._id, "object": f"realtime.{kind}"}
        self._emit(type, session=names | self._session.model_dump())

    def _append(self, encoded: str) -> None:
        try:
            audio = base64.b64decode(encoded, validate=True)
        except ValueError:
            raise InvalidInput("`audio` must be base64") from None
        buffer, settings = self._buffer, self._session.audio.input
        longest = self._settings.max_transcription_seconds
        for change in buffer.append(audio, settings):
            if change == "started":
                started = {"item_id": self._turn.id, "audio_start_ms": buffer.start_ms}
                self._emit(f"{_BUFFER}.speech_started", **started)
            elif change == "full" and self._turn.seconds < longest:
                self._queue_part()
            else:
                self._commit()
                vad = settings.turn_detection
                if self._session.type == "realtime" and vad and vad.create_response:
                    self._send_failure(400, f"`create_response` {NO_LANGUAGE_MODEL}")

    def _commit(self) -> None:
        """An empty turn gets an empty transcript, since an `error` would end LiveKit's stream."""
        turn = self._turn
        if self._buffer.in_speech:
            end = self._buffer.now_ms
            self._emit(f"{_BUFFER}.speech_stopped", item_id=turn.id, audio_end_ms=end)
        self._emit(f"{_BUFFER}.committed", item_id=turn.id, previous_item_id=self._previous_id)
        if self._buffer.samples:
            self._queue_part()
        self._queue(partial(self._complete, turn), 0)
        self._previous_id = turn.id
        self._begin_turn()

    def _begin_turn(self) -> None:
        self._buffer.clear()
        self._turn = _Turn()

    def _queue_part(self) -> None:
        part, self._draft = self._current_draft() or self._new_part(), None
        self._buffer.drop_kept()
        self._turn.seconds += part.clip.seconds
        self._queue(partial(self._add_part, self._turn, part), 2 * len(part.clip.samples))

    def _update_draft(self) -> None:
        if not self._current_draft() and self._buffer.in_pause and not self._unanswered:
            self._draft = self._new_part()
            self._queue(partial(self._try_to_hear, self._draft), 0)

    def _current_draft(self) -> _Part | None:
        """A draft that more speech, a `clear` or other settings have outdated is cancelled."""
        draft, now = self._draft, (self._buffer.kept_until_ms, self._options())
        if draft and not (self._buffer.samples and (draft.until_ms, draft.options) == now):
            draft.is_wanted, self._draft = False, None
        return self._draft

    def _new_part(self) -> _Part:
        return _Part(self._buffer.clip(), self._options(), self._buffer.kept_until_ms)

    def _options(self) -> TranscriptionOptions:
        return (self._session.audio.input.transcription or Recognition()).options()

    def _queue(self, answer: Callable[[], None], size: int) -> None:
        self._wait_for_answers(_MAX_UNANSWERED - 1)
        answered = threading.Event()
        self._unanswered[answered] = size
        self._answers.put(answer)
        self._answers.put(answered.set)

    def _wait_for_answers(self, left: int) -> None:
        while len(self._unanswered) > left:
            oldest = next(iter(self._unanswered))
            self._caller.wait(oldest.wait)
            del self._unanswered[oldest]

    # The answering thread.

    def _hear(self, part: _Part) -> Transcription:
        caller = replace(self._caller, gone=lambda: self._closing.is_set() or not part.is_wanted)
        part.heard = part.heard or self._service.transcribe(part.clip, part.options, caller=caller)
        return part.heard

    def _try_to_hear(self, draft: _Part) -> None:
        with suppress(SonorantError):  # It is tried again if the turn does end here.
            self._hear(draft)

    def _add_part(self, turn: _Turn, part: _Part) -> None:
        try:
            heard = self._hear(part).transcript
        except SonorantError as error:
            turn.error = self._failed(error)
            return
        text = join_words([turn.text, heard.text])
        if delta := text.removeprefix(turn.text):
            self._emit(f"{_TRANSCRIPTION}.delta", item_id=turn.id, content_index=0, delta=delta)
            turn.text = text
            if heard.language and heard.language not in turn.languages:
                turn.languages.append(heard.language)

    def _complete(self, turn: _Turn) -> None:
        emit = partial(self._emit, item_id=turn.id, content_index=0)
        if turn.error:
            emit(f"{_TRANSCRIPTION}.failed", error=turn.error)
            return
        usage = {"type": "duration", "seconds": round(turn.seconds, 3)}
        languages = [{"code": code} for code in turn.languages]
        emit(f"{_TRANSCRIPTION}.completed", transcript=turn.text, usage=usage, languages=languages)

    def _speak(self, fields: SpeechFields) -> None:
        response: dict[str, Any] = {"id": _new_id("resp"), "object": "realtime.response"}
        self._emit("response.created", response=response | {"status": "in_progress"})
        place = {"response_id": response["id"], "item_id": _new_id("item")}
        place |= {"output_index": 0, "content_index": 0}
        try:
            asked = as_speech_request(fields)
            with self._service.speak(asked, fields.input, caller=self._caller) as speech:
                for audio in audio_slices(speech.chunks()):
                    delta = base64.b64encode(audio).decode()
                    self._emit("response.output_audio.delta", delta=delta, **place)
            response |= {"status": "completed", "warnings": speech.warnings}
        except (SonorantError, ValidationError) as error:
            details = {"type": "failed", "error": self._failed(error)}
            response |= {"status": "failed", "status_details": details}
        self._emit("response.done", response=response)

    def _failed(self, error: Exception) -> dict[str, Any]:
        """One turn or response has failed, and the session goes on."""
        if self._closing.is_set():
            raise error
        status, cause = explain(error)
        self._peer.failed(status)
        return _error(status, cause)


def _error(status: int, cause: str) -> dict[str, Any]:
    """OpenAI's shape, with the HTTP status that the same failure has elsewhere."""
    return {**error_body(status, cause, OPENAI_PATHS[0])["error"], "status": status}
