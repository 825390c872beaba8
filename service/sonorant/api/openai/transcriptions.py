"""OpenAI's `/v1/audio/transcriptions` and `/v1/audio/translations`."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from kui.wsgi import HttpResponse, JSONResponse, PlainTextResponse, UploadFile
from pydantic import AliasChoices, BaseModel, Field

from sonorant.api.http import context
from sonorant.api.http.bodies import Parsed
from sonorant.api.http.forms import Repeated
from sonorant.api.http.responses import event_response
from sonorant.api.translation import bare_audio, transcription
from sonorant.errors import InvalidInput, Unsupported
from sonorant.synthesis.recogniser import TranscriptionOptions
from sonorant.text.subtitles import Cue, format_subtitles
from sonorant_client.schema import BareFormat, Transcription

_Format = Literal["json", "text", "srt", "vtt", "verbose_json"]
_Granularities = Annotated[list[Literal["segment", "word"]], Repeated]
_Strings = Annotated[list[str], Repeated]
_TRANSCRIPT = {"description": "The text, in `response_format`."}


def _list_field(name: str) -> Any:
    """OpenAI's SDKs put brackets after a list's name; `curl` users often do not."""
    return Field(default=[], validation_alias=AliasChoices(f"{name}[]", name))


class OpenAITranslationRequest(BaseModel, use_attribute_docstrings=True):
    file: UploadFile
    """A whole audio file, or bare samples if `audio_format` says which."""
    audio_format: BareFormat | None = None
    """For mono samples with no header. `pcm` is 16-bit little-endian."""
    sample_rate: int | None = None
    """Of those samples, in Hz. For `mulaw` and `alaw` it is 8,000 if left out."""
    prompt: str = ""
    """Names and terms in it guide the spelling."""
    response_format: _Format = "json"


class OpenAITranscriptionRequest(OpenAITranslationRequest):
    language: str = ""
    """The language spoken, such as `en` or `zh-TW`. Detected if left out."""
    languages: _Strings = _list_field("languages")
    """Those that it may be, of which the likeliest is taken."""
    granularities: _Granularities = _list_field("timestamp_granularities")
    """With `word`, `verbose_json` also has `words`."""
    include: _Strings = _list_field("include")
    """Refused: the recogniser reports no probabilities."""
    stream: bool = False
    """Answer with server-sent events, once the whole file has been heard."""


def create_transcription(
    body: Parsed[OpenAITranscriptionRequest],
) -> Annotated[HttpResponse, {200: _TRANSCRIPT}]:
    """Transcribe speech, for clients of OpenAI and Xinference

    `model` may be any name. `temperature` is accepted and has no effect.
    """
    _check_supported(body)
    word_times = "word" in body.granularities
    language = body.language or ",".join(body.languages) or None
    result = _transcribe(body, TranscriptionOptions(language, word_times=word_times))
    if body.stream:
        delta = {"type": "transcript.text.delta", "delta": result.text}
        done = {"type": "transcript.text.done", "text": result.text}
        return event_response(iter([delta, done]), {})
    return _formatted(result, body.response_format, "transcribe", word_times)


def create_translation(
    body: Parsed[OpenAITranslationRequest],
) -> Annotated[HttpResponse, {200: _TRANSCRIPT}]:
    """Write speech in English, whatever its language"""
    result = _transcribe(body, TranscriptionOptions(translate=True))
    return _formatted(result, body.response_format, "translate", False)


def _transcribe(body: OpenAITranslationRequest, options: TranscriptionOptions) -> Transcription:
    bare = bare_audio(body.audio_format, body.sample_rate)
    options, caller = replace(options, prompt=body.prompt or None, bare=bare), context.caller()
    return transcription(context.service().transcribe(body.file.read(), options, caller=caller))


def _check_supported(body: OpenAITranscriptionRequest) -> None:
    timed = body.response_format not in ("json", "text")
    if body.granularities and not timed:
        raise InvalidInput("timestamps need a `response_format` of verbose_json, srt or vtt")
    if body.stream and timed:
        raise InvalidInput("`stream` needs a `response_format` of json or text")
    if body.include:
        raise Unsupported("the recogniser reports no probabilities: leave out `include`")


def _formatted(result: Transcription, format: _Format, task: str, with_words: bool) -> HttpResponse:
    match format:
        case "json":
            return JSONResponse({"text": result.text})
        case "verbose_json":
            words = [{"word": w.text, "start": w.start, "end": w.end} for w in result.words]
            return JSONResponse(_verbose(result, task) | ({"words": words} if with_words else {}))
        case "text":
            return PlainTextResponse(result.text + "\n")
        case "srt" | "vtt":
            cues = (Cue(phrase.text, phrase.start, phrase.end) for phrase in result.segments)
            media_type = "text/vtt" if format == "vtt" else "text/plain"
            return PlainTextResponse(format_subtitles(cues, format), media_type=media_type)


def _verbose(result: Transcription, task: str) -> dict[str, Any]:
    # Typed clients cannot read a segment without these, which the recogniser does not report.
    scores = ("temperature", "avg_logprob", "compression_ratio", "no_speech_prob")
    blanks = {"seek": 0, "tokens": [], **dict.fromkeys(scores, 0.0)}
    return {
        "task": task,
        "language": result.language_code or "",
        "duration": result.duration,
        "text": result.text,
        "segments": [
            {"id": number, **phrase.model_dump(), **blanks}
            for number, phrase in enumerate(result.segments)
        ],
    }
