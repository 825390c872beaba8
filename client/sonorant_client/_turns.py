"""Live transcription's messages, and what the replies mean. There is no I/O here."""

import base64
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypedDict

from sonorant_client import _http
from sonorant_client._options import refuse_unknown
from sonorant_client.schema import BareFormat

PATH = "/v1/realtime?intent=transcription"
# The answer to `clear` shows that the server has announced every turn.
END = tuple(json.dumps({"type": f"input_audio_buffer.{name}"}) for name in ("commit", "clear"))
_BYTES_A_MESSAGE = 32 * 1024


class ListenOptions(TypedDict, total=False):
    format: BareFormat
    """Of the mono samples. The default, `pcm`, is 16-bit little-endian."""
    sample_rate: int
    """Needed for `pcm`. `mulaw` and `alaw` are at 8,000 Hz."""
    language: str | None
    prompt: str | None
    silence: float
    """The seconds of it that end a turn: 0.5 by default."""


@dataclass(frozen=True)
class SpeechStarted:
    """Someone has begun to talk. A `Turn` with the same `start` follows."""

    start: float


@dataclass(frozen=True)
class Turn:
    """What was said, and when, in seconds of the audio. `text` is empty if it was not words."""

    text: str
    start: float
    end: float
    language_code: str | None


class TurnReader:
    """The state of one session, which the sync and the async client share."""

    def __init__(self, options: ListenOptions) -> None:
        refuse_unknown(options, ListenOptions.__optional_keys__)
        self.first_message = json.dumps({"type": "session.update", "session": _session(options)})
        self.source_failure: BaseException | None = None
        """What the caller's iterable of audio raised."""
        self.has_sent_all = False
        self._times: dict[str, list[float]] = {}
        """Of each turn whose text is still to come."""
        self._has_ended = False

    @property
    def is_owed_text(self) -> bool:
        return self.has_sent_all or any(len(times) > 1 for times in self._times.values())

    @property
    def is_done(self) -> bool:
        return self._has_ended and not self._times

    def read(self, message: str | bytes) -> SpeechStarted | Turn | None:
        event = json.loads(message)
        if error := event.get("error"):
            raise _http.api_error(error.get("status", 500), error["message"])
        match event["type"].rpartition(".")[2]:
            case "speech_started":
                self._times[event["item_id"]] = [start := event["audio_start_ms"] / 1000]
                return SpeechStarted(start)
            case "speech_stopped":
                self._times[event["item_id"]].append(event["audio_end_ms"] / 1000)
            case "completed" if times := self._times.pop(event["item_id"], None):
                language = next((each["code"] for each in event["languages"]), None)
                return Turn(event["transcript"], times[0], times[1], language)
            case "cleared":
                self._has_ended = True
        return None


def audio_messages(chunk: bytes) -> Iterator[str]:
    """A chunk may be anything that has bytes, such as an array of 16-bit samples."""
    view = memoryview(chunk)
    if view.format[-1] not in "bBch":
        raise TypeError("live audio is bytes or 16-bit samples, and not floats or wider integers")
    audio = view.tobytes()
    for start in range(0, len(audio), _BYTES_A_MESSAGE):
        part = base64.b64encode(audio[start : start + _BYTES_A_MESSAGE]).decode()
        yield json.dumps({"type": "input_audio_buffer.append", "audio": part})


def _session(options: ListenOptions) -> dict[str, Any]:
    format, rate = options.get("format", "pcm"), options.get("sample_rate")
    types = {"pcm": "audio/pcm", "mulaw": "audio/pcmu", "alaw": "audio/pcma"}
    if format not in types:
        raise ValueError(f"live audio is pcm, mulaw or alaw, not {format!r}")
    if format == "pcm" and rate is None:
        raise TypeError("pcm needs its `sample_rate`")
    if format != "pcm" and rate not in (None, 8_000):
        raise ValueError(f"live {format} is at 8,000 Hz")
    settings = {
        "format": {"type": types[format], "rate": 8_000 if rate is None else rate},
        "transcription": {"language": options.get("language"), "prompt": options.get("prompt")},
        "turn_detection": {"silence_duration_ms": round(1000 * options.get("silence", 0.5))},
    }
    return {"type": "transcription", "audio": {"input": settings}}
