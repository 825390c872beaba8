"""The bodies of replies, and the events of those that stream."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from sonorant_client.schema.requests import FileContent, ServeMessage, ServeTextPart, ServeVQPart

DIRECTIONS = "pitch", "volume", "emphasis"
"""How a word is to be said, as fields of `ReadWord`."""

REFINED, INSTANT = "refined", "instant"
"""Which form of a clone spoke. A request with `refine` is told, in place of the latter, why."""


class _Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Phrase(_Reply):
    """A stretch of a transcription, with its times in seconds."""

    text: str
    start: float
    end: float


class Transcription(_Reply):
    """What a recording says."""

    text: str
    """Empty for silence."""
    duration: float
    """Of the recording, in seconds."""
    segments: list[Phrase]
    language_code: str | None = None
    """The language that was asked for or detected."""
    words: list[Phrase] = []
    """Each word with its punctuation. Sent only if `word_timestamps` asks for it."""


class TimedWord(_Reply):
    """A word of the request's text, and when it is heard, in seconds from the audio's start."""

    text: str
    """The word as written: `$3.50`, not `three dollars fifty`."""
    offset: int
    """Where it starts in the request's text, in Unicode code points."""
    start: float
    end: float


class Alignment(_Reply):
    """The words that were timed since the last event."""

    segments: list[TimedWord]
    audio_duration: float
    """Seconds of audio made so far."""


class TimestampEvent(_Reply):
    """One server-sent event of speech with timestamps."""

    audio_base64: FileContent = Field(repr=False)
    """The next bytes of the audio file."""
    alignment: Alignment
    content: str
    """The stretch of the request's text that `alignment` covers."""
    chunk_seq: int
    """Counts the events from 0."""
    chunk_audio_offset_sec: float = 0.0
    """Always 0, since every time counts from the start of the audio."""


class ReadWord(_Reply):
    """A word of the request's text, and how it is read."""

    text: str
    """The word as written."""
    offset: int
    """Where it starts in the request's text, in Unicode code points."""
    spoken: str
    """The words that are said for it: `three dollars fifty` for `$3.50`."""
    phonemes: str | None
    """In the model's own symbols. Null if the model reads text, not phonemes."""
    pinyin: list[str] | None = None
    """Only on Mandarin words: a syllable such as `hang2` for each character, before tone sandhi."""
    guessed: bool = False
    """Whether the phonemes come from its spelling, and not from a dictionary. Left out if not."""
    pitch: float = 0.0
    """In semitones. This and the next two are left out if they are 0."""
    volume: float = 0.0
    """In dB."""
    emphasis: float = 0.0
    """1 for an emphasised word, 1.5 for a strong emphasis, and -1 for a reduced one."""


class ReadSegment(_Reply):
    """A sentence or a part of one, which the model is given at once."""

    language: str
    words: list[ReadWord]
    """Empty if the segment is only a pause."""
    pause: float | None = None
    """Seconds of silence that the text asks for after the words. Null leaves it to the model."""
    voice: str | None = None
    """The name in the `[voice:NAME]` tag that applies. Left out for the request's own voice."""
    rate: float = 1.0
    """The factor on the speed that a `[rate:1.1]` tag asks for. Left out if there is none."""


class StrayWord(_Reply):
    """A word in a script that the model cannot read."""

    text: str
    offset: int
    spoken: str
    """Its transliteration, or empty if it is skipped."""


class Reading(_Reply):
    """How a text would be spoken."""

    segments: list[ReadSegment]
    strays: list[StrayWord] = []


class ListedVoice(_Reply):
    """A voice that a request can name."""

    id: str
    name: str
    """A stored voice's title, or else the id."""
    kind: Literal["built-in", "stored", "stock"]
    """A stock voice is a file of the model's publisher, which is downloaded at its first use."""
    description: str | None = None
    language: str | None = None
    """The language that a built-in or stock voice speaks without an accent."""


class VoiceState(_Reply):
    """How far a stored voice has been fitted to its recordings. It can speak in every state."""

    reference_id: str
    state: Literal["instant", "refining", "refined", "failed"]
    """`failed` is of the last refinement."""
    progress: float | None = None
    """From 0 to 1, while refining."""
    error: str | None = None
    """Why the refinement failed."""


class ServeResponse(_Reply):
    """The whole answer to a chat request."""

    messages: list[ServeMessage]
    """One for each sample."""
    finish_reason: Literal["stop", "error"] = "stop"
    stats: dict[str, int | float | str]
    """Times in milliseconds, and `ended_by`: `stop`, `length` or `early_stop` for each sample."""


class ServeStreamDelta(_Reply):
    role: Literal["assistant"] | None = None
    part: ServeVQPart | ServeTextPart | None = None


class ServeStreamResponse(_Reply):
    """One event of a streamed chat. A sample's last has `finish_reason` and `stats`."""

    sample_id: int
    delta: ServeStreamDelta | None = None
    finish_reason: Literal["stop", "error"] | None = None
    stats: dict[str, int | float | str] | None = None


class ErrorReply(_Reply):
    """Every error. Clients differ in where they look for the message, so it is there twice."""

    statusCode: int
    """The HTTP status."""
    error: str
    """The status in words."""
    message: str
    """The cause."""
    detail: str
    """The same as `message`."""
