"""OpenAI's `/v1/audio/transcriptions`."""

from typing import Annotated, Any, Literal

from kui.wsgi import Body, HttpResponse, JSONResponse, PlainTextResponse, UploadFile
from pydantic import AliasChoices, BaseModel, Field

from sonorant.api.http import context
from sonorant.api.http.responses import event_response
from sonorant.api.translation import transcription
from sonorant.errors import InvalidInput, Unsupported
from sonorant.text.subtitles import Cue, format_subtitles
from sonorant_client.schema import Transcription

_Granularity = Literal["segment", "word"]


def _repeatable(name: str) -> Any:
    """OpenAI's SDKs put brackets after a list's name; `curl` users often do not."""
    return Field(default=[], validation_alias=AliasChoices(f"{name}[]", name))


class OpenAITranscriptionRequest(BaseModel, use_attribute_docstrings=True):
    file: UploadFile
    """A whole audio file."""
    language: str = ""
    """The language spoken, such as `en` or `zh`. Detected if left out."""
    prompt: str = ""
    """Names and terms in it guide the spelling."""
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json"] = "json"
    granularities: list[_Granularity] | _Granularity = _repeatable("timestamp_granularities")
    """`word` is refused: the recogniser times phrases."""
    include: list[str] | str = _repeatable("include")
    """Refused: the recogniser reports no probabilities."""
    stream: bool = False
    """Answer with server-sent events, once the whole file has been heard."""


def create_transcription(
    body: Annotated[OpenAITranscriptionRequest, Body(exclusive=True)],
) -> Annotated[HttpResponse, {200: {"description": "The transcript, in `response_format`."}}]:
    """Transcribe speech, for clients of OpenAI and Xinference

    `model` may be any name. `temperature` is accepted and has no effect.
    """
    _check_supported(body)
    audio, language, prompt = body.file.read(), body.language or None, body.prompt or None
    result = context.service().transcribe(audio, language, prompt, caller=context.caller())
    if body.stream:
        return _as_events(result.transcript.text)
    return _formatted(transcription(result), body)


def _check_supported(body: OpenAITranscriptionRequest) -> None:
    wanted = body.granularities if isinstance(body.granularities, list) else [body.granularities]
    timed = body.response_format not in ("json", "text")
    if "word" in wanted:
        raise Unsupported("the recogniser times phrases, not words: ask for `segment` timestamps")
    if wanted and not timed:
        raise InvalidInput("timestamps need a `response_format` of verbose_json, srt or vtt")
    if body.stream and timed:
        raise InvalidInput("`stream` needs a `response_format` of json or text")
    if body.include:
        raise Unsupported("the recogniser reports no probabilities: leave out `include`")


def _as_events(text: str) -> HttpResponse:
    delta = {"type": "transcript.text.delta", "delta": text}
    done = {"type": "transcript.text.done", "text": text}
    return event_response(iter([delta, done]))


def _formatted(result: Transcription, body: OpenAITranscriptionRequest) -> HttpResponse:
    match body.response_format:
        case "json":
            return JSONResponse({"text": result.text})
        case "verbose_json":
            return JSONResponse(_verbose(result))
        case "text":
            return PlainTextResponse(result.text + "\n")
        case "srt" | "vtt" as kind:
            cues = (Cue(phrase.text, phrase.start, phrase.end) for phrase in result.segments)
            media_type = "text/vtt" if kind == "vtt" else "text/plain"
            return PlainTextResponse(format_subtitles(cues, kind), media_type=media_type)


def _verbose(result: Transcription) -> dict[str, Any]:
    # Typed clients cannot read a segment without these, which the recogniser does not report.
    scores = ("temperature", "avg_logprob", "compression_ratio", "no_speech_prob")
    blanks = {"seek": 0, "tokens": [], **dict.fromkeys(scores, 0.0)}
    return {
        "task": "transcribe",
        "language": result.language_code or "",
        "duration": result.duration,
        "text": result.text,
        "segments": [
            {"id": number, **phrase.model_dump(), **blanks}
            for number, phrase in enumerate(result.segments)
        ],
    }
