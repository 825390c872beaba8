"""`sonorant transcribe`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from sonorant.cli import options
from sonorant.cli.terminal import progress_bar
from sonorant.errors import InvalidInput
from sonorant.text.subtitles import Cue, format_subtitles

_LONG_BYTES = 2**20

Format = Literal["text", "json", "srt", "vtt"]


@options.taking(*options.REMOTE, options.ASR_MODEL, *options.HARDWARE)
def transcribe(
    context: typer.Context,
    clip: Annotated[Path, typer.Argument(help="An audio file.", show_default=False)],
    language: options.Language = None,
    prompt: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Names and terms, to guide the spelling.")
    ] = None,
    words: Annotated[
        bool, typer.Option("--words", help="Time each word, in json, srt or vtt.")
    ] = False,
    format: Annotated[Format, typer.Option(help="All but text have times.")] = "text",
) -> None:
    """Print what a recording says."""
    if words and format == "text":
        raise InvalidInput("--words needs a --format with times: json, srt or vtt")
    audio = clip.read_bytes()
    with (
        options.client_for(context) as client,
        progress_bar("Transcribing", wanted=len(audio) > _LONG_BYTES),
    ):
        heard = client.transcribe(audio, language=language, prompt=prompt, word_timestamps=words)
    if format == "text":
        typer.echo(heard.text)
    elif format == "json":
        typer.echo(heard.model_dump_json(exclude=None if words else {"words"}))
    else:
        phrases = heard.words if words else heard.segments
        cues = [Cue(phrase.text, phrase.start, phrase.end) for phrase in phrases]
        typer.echo(format_subtitles(cues, format), nl=False)
