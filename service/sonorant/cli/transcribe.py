"""`sonorant transcribe`."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from sonorant.api.translation import transcription
from sonorant.audio.decode import scan
from sonorant.audio.speech import has_speech
from sonorant.cli import options
from sonorant.cli.terminal import progress_bar
from sonorant.engines import catalogue
from sonorant.engines.interface import Progress, Result, Transcribe, Transcript
from sonorant.engines.threads import use_threads
from sonorant.errors import InvalidInput, naming
from sonorant.scheduling.worker import load_or_explain
from sonorant.settings import Settings
from sonorant.synthesis.protocol import Transcription
from sonorant.synthesis.recogniser import SAMPLE_RATE
from sonorant.text.subtitles import Cue, format_subtitles

_LONG_SECONDS = 30

Format = Literal["text", "json", "srt", "vtt"]


def transcribe(
    clip: Annotated[Path, typer.Argument(help="An audio file.", show_default=False)],
    language: options.Language = None,
    prompt: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Names and terms, to guide the spelling.")
    ] = None,
    words: Annotated[
        bool, typer.Option("--words", help="Time each word, in json, srt or vtt.")
    ] = False,
    format: Annotated[Format, typer.Option(help="All but text have times.")] = "text",
    url: options.Url = None,
    api_key: options.ApiKey = None,
    asr_model: options.AsrModel = None,
    device: options.Device = None,
    compile: options.Compile = None,
    threads: options.Threads = None,
) -> None:
    """Print what a recording says."""
    if words and format == "text":
        raise InvalidInput("--words needs a --format with times: json, srt or vtt")
    audio = clip.read_bytes()
    local = {"asr_model": asr_model, "device": device, "compile": compile, "threads": threads}
    if url is not None:
        with options.client_for(url, api_key, **local) as client:
            heard = client.transcribe(
                audio, language=language, prompt=prompt, word_timestamps=words
            )
    else:
        settings = options.settings_from(**local)
        with naming(clip):
            file = scan(audio, max_seconds=settings.max_transcription_seconds)
            spec = Transcribe(file.decode(SAMPLE_RATE), language, prompt, words)
        heard = transcription(Transcription(_recognise(spec, settings), file.seconds))
    if format == "text":
        typer.echo(heard.text)
    elif format == "json":
        typer.echo(heard.model_dump_json(exclude=None if words else {"words"}))
    else:
        phrases = heard.words if words else heard.segments
        cues = [Cue(phrase.text, phrase.start, phrase.end) for phrase in phrases]
        typer.echo(format_subtitles(cues, format), nl=False)


def _recognise(spec: Transcribe, settings: Settings) -> Transcript:
    """One job needs no queue, and so no speech model."""
    if not has_speech(spec.clip):
        return Transcript("", None, ())
    use_threads(settings.threads)
    load = partial(catalogue.load_recogniser, settings.asr_model, settings.device, settings.compile)
    engine = load_or_explain(load, "the speech recogniser")
    with (
        closing(engine.start(spec)) as job,
        progress_bar("Transcribing", wanted=spec.clip.seconds > _LONG_SECONDS) as report,
    ):
        while True:
            for event in engine.step([job])[0]:
                if isinstance(event, Progress):
                    report(event.fraction)
                elif isinstance(event, Result) and isinstance(event.value, Transcript):
                    return event.value
