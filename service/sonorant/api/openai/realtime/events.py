"""What a client sends, and the session's settings, in the shapes that OpenAI gives them."""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from sonorant.api.openai.speech import CustomVoice, SpeechFields
from sonorant.errors import TooLarge, Unsupported
from sonorant.synthesis.recogniser import TranscriptionOptions

NO_LANGUAGE_MODEL = "needs a language model, and this server only transcribes and speaks"
_MAX_SESSION_CHARACTERS = 64 * 1024
_MODELS_WITHOUT_VAD = ("gpt-realtime-whisper", "gpt-live-transcribe")
"""With these, LiveKit leaves `turn_detection` out and commits by itself."""
_BETA_FIELDS = ("input_audio_format", "input_audio_transcription", "turn_detection")


class ClientEvent(BaseModel):
    type: str = Field(max_length=100)
    event_id: str | None = Field(default=None, max_length=512)
    audio: str | None = None
    session: dict[str, Any] = {}
    response: dict[str, Any] = {}


class Format(BaseModel):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: int = Field(default=24_000, ge=8_000, le=96_000)

    @property
    def encoding(self) -> str:
        return {"audio/pcm": "pcm", "audio/pcmu": "mulaw", "audio/pcma": "alaw"}[self.type]

    @property
    def sample_rate(self) -> int:
        return self.rate if self.encoding == "pcm" else 8_000


class Recognition(BaseModel):
    model: str | None = None
    language: str | None = None
    languages: list[str] | None = None
    prompt: str | None = None
    keywords: list[str] | None = None

    def options(self) -> TranscriptionOptions:
        prompt = " ".join([self.prompt or "", ", ".join(self.keywords or ())]).strip()
        language = self.language or ",".join(self.languages or ())
        return TranscriptionOptions(language or None, prompt or None)


class TurnDetection(BaseModel):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    """Both end a turn after a silence."""
    threshold: float = Field(default=0.5, ge=0, le=1)
    prefix_padding_ms: int = Field(default=300, ge=0, le=5_000)
    silence_duration_ms: int = Field(default=500, ge=0, le=60_000)
    create_response: bool = True


class Input(BaseModel):
    format: Format = Format()
    transcription: Recognition | None = None
    turn_detection: TurnDetection | None = TurnDetection()

    @model_validator(mode="after")
    def _follow_the_model(self) -> Self:
        model = (self.transcription and self.transcription.model) or ""
        if model.startswith(_MODELS_WITHOUT_VAD) and "turn_detection" not in self.model_fields_set:
            self.turn_detection = None
        return self


class Output(BaseModel):
    format: Format = Format()
    voice: str | CustomVoice = ""
    speed: float = Field(default=1.0, allow_inf_nan=False)


class Audio(BaseModel):
    input: Input = Input()
    output: Output = Output()


class Session(BaseModel):
    type: Literal["transcription", "realtime"] = "transcription"
    audio: Audio = Audio()

    def updated(self, changes: dict[str, Any]) -> "Session":
        """Fields that are left out stay as they were."""
        if changes.get("tools"):
            raise Unsupported(f"`tools` {NO_LANGUAGE_MODEL}")
        if old := next((name for name in _BETA_FIELDS if name in changes), None):
            raise Unsupported(f"`{old}` is of OpenAI's beta: such settings go in `audio.input`")
        session = Session.model_validate(_merged(self.model_dump(exclude_unset=True), changes))
        if len(session.model_dump_json()) > _MAX_SESSION_CHARACTERS:
            raise TooLarge(f"the session is over {_MAX_SESSION_CHARACTERS:,} characters")
        return session

    def speech(self, response: dict[str, Any]) -> SpeechFields:
        """What a `response.create` asks to have spoken."""
        output = self.updated({"audio": response.get("audio") or {}}).audio.output
        match response:
            case {"input": [{"content": [{"text": text}]}]}:
                fields = {"input": text, "response_format": output.format.encoding}
                fields |= {"sample_rate": output.format.sample_rate}
                if response.get("output_modalities") != ["text"]:
                    return SpeechFields(voice=output.voice, speed=output.speed, **fields)
        raise Unsupported(f"a response {NO_LANGUAGE_MODEL}: give one text in `response.input`")


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {name: _merged(old.get(name), value) for name, value in new.items()}
