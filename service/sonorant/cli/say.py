"""`sonorant say`: speech into a file or a pipe, from a model in this process or from a server."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

from pydantic import ValidationError
from typer import Argument, BadParameter, Context, Option

from sonorant.cli import inputs, options
from sonorant.cli.reading import show_guesses, show_reading
from sonorant.cli.terminal import first_problem, progress_bar
from sonorant.engines.catalogue import MODELS
from sonorant.errors import InvalidInput
from sonorant.text.subtitles import Cue, format_subtitles, subtitle_cues
from sonorant_client import Client, ServeTTSRequest, TimedSpeech, TimedWord
from sonorant_client._files import audio_file, format_of, whole_file
from sonorant_client.schema import AudioFormat

LONG_TEXT = 200
"""Characters from which speaking takes long enough for a progress bar."""
_STDOUT = Path("-")


@options.taking(*options.REMOTE, options.LEXICON, options.VOICES, *options.SPEECH_MODEL)
def say(
    context: Context,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", help="Such as a.wav or a.mp3; - streams to stdout."
        ),
    ] = None,
    text: Annotated[str | None, Argument(help="What to say.", show_default=False)] = None,
    file: Annotated[
        Path | None, Option("--file", "-f", metavar="FILE", help="A text file to say.")
    ] = None,
    voice: Annotated[
        str | None, Option(metavar="ID", help="A voice, or a mix: wren+heron.")
    ] = None,
    reference: Annotated[
        list[Path] | None, Option(metavar="CLIP", help="A recording to sound like. Repeatable.")
    ] = None,
    reference_text: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="What each clip says.  [default: its .lab, or transcribed]"),
    ] = None,
    refine: Annotated[
        bool | None,
        Option(help="Fit the voice closely first, which is slow, or keep the instant one."),
    ] = None,
    language: options.Language = None,
    instructions: Annotated[
        str | None, Option(metavar="TEXT", help="How to speak, for models that follow it.")
    ] = None,
    speed: Annotated[float, Option(metavar="X", help="From 0.25 to 4.")] = 1.0,
    pitch: Annotated[float, Option(metavar="X", help="In semitones, from -12 to 12.")] = 0.0,
    seed: Annotated[int | None, Option(metavar="N", help="Makes the audio repeatable.")] = None,
    format: Annotated[
        AudioFormat | None, Option(help="[default: the output's extension, or wav]")
    ] = None,
    sample_rate: Annotated[
        int | None, Option(metavar="HZ", help="[default: 44100, or 8000 for mulaw and alaw]")
    ] = None,
    bitrate: Annotated[
        int | None, Option(metavar="KBIT", min=1, help="In kbit/s, for mp3 and opus.")
    ] = None,
    subtitles: Annotated[
        Path | None, Option(metavar="FILE", help="Also write an .srt or a .vtt.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print how the text is read, and make no audio.")
    ] = False,
    guessed: Annotated[
        bool, Option("--guessed", help="With --dry-run: only guessed words, as lexicon lines.")
    ] = False,
) -> None:
    """Speak a text into a file, or to standard output.

    The text is the argument, or --file, or else standard input.
    """
    if output is None and not dry_run:
        raise BadParameter("name a file to write, or give --dry-run", param_hint="--output")
    if guessed and not dry_run:
        raise InvalidInput("--guessed needs --dry-run")
    clips = reference or []
    if voice and clips:
        raise InvalidInput("give --voice or --reference, not both")
    if refine and not (voice or clips):
        raise InvalidInput("--refine needs --reference, or a stored voice as --voice")
    _keep_inputs([output, subtitles], [file, context.params["lexicon"], *clips])
    request = _request(
        format or _format_for(output),
        bitrate,
        references=inputs.references(clips, reference_text or []),
        text=inputs.text_to_speak(text, file),
        reference_id=voice,
        refine=refine,
        language=language,
        instructions=instructions,
        prosody={"speed": speed, "pitch": pitch},
        seed=seed,
        sample_rate=sample_rate,
        model=context.params["url"] and context.params["model"],
    )
    with options.client_for(context, passed_on="model") as client:
        if dry_run or output is None:
            (show_guesses if guessed else show_reading)(client.reading(request))
            return
        # Opening the outputs first finds a bad path before the work, not after it.
        with _subtitled(subtitles, request.text) as words, _opened(output, request.format) as audio:
            words += _speak(client, request, audio, timed=subtitles is not None)


def _format_for(output: Path | None) -> AudioFormat:
    try:
        return "wav" if output in (None, _STDOUT) else format_of(output)
    except ValueError as error:
        raise InvalidInput(f"{error}, or give --format") from None


def _request(format: AudioFormat, bitrate: int | None, **fields: Any) -> ServeTTSRequest:
    if bitrate and format not in ("mp3", "opus"):
        raise InvalidInput(f"--bitrate is for mp3 and opus, and the format is {format}")
    try:
        return ServeTTSRequest(format=format, mp3_bitrate=bitrate, opus_bitrate=bitrate, **fields)
    except ValidationError as error:
        name, problem = first_problem(error)
        raise InvalidInput(f"{options.flag(name)}: {problem}") from None


def _opened(output: Path, format: AudioFormat) -> AbstractContextManager[BinaryIO]:
    if output != _STDOUT:
        return audio_file(output, format)
    if sys.stdout.isatty():
        raise InvalidInput("-o - writes audio: pipe it to a player, or redirect it to a file")
    return nullcontext(sys.stdout.buffer)


def _keep_inputs(written: Iterable[Path | None], read: Iterable[Path | str | None]) -> None:
    sources = [path for path in read if path and Path(path).exists()]
    for path in written:
        if path and path.exists() and any(map(path.samefile, sources)):
            raise InvalidInput(f"{path} is also an input: write to another file")


@contextmanager
def _subtitled(path: Path | None, text: str) -> Iterator[list[TimedWord]]:
    """A list to fill with words, which are written to `path` if the block ends well."""
    words: list[TimedWord] = []
    if path is None:
        yield words
        return
    kinds: dict[str, Literal["srt", "vtt"]] = {".srt": "srt", ".vtt": "vtt"}
    if (kind := kinds.get(path.suffix.lower())) is None:
        raise InvalidInput(f"{path.name!r} names no subtitle format: end it in .srt or .vtt")
    with whole_file(path) as file:
        yield words
        timed = [(word.offset, Cue(word.text, word.start, word.end)) for word in words]
        file.write(format_subtitles(subtitle_cues(text, timed), kind).encode())


def _speak(
    client: Client, request: ServeTTSRequest, file: BinaryIO, *, timed: bool
) -> list[TimedWord]:
    is_long = len(request.text) >= LONG_TEXT
    # The words' offsets show how far a long text has come, but asking for them must not change
    # which model speaks.
    timing = {model.name for model in MODELS if "timestamps" in model.capabilities}
    pieces = _pieces(client, request, timed or (is_long and set(client.list_models()) <= timing))
    with progress_bar("Refining", wanted=bool(request.refine)):
        first = list(islice(pieces, 1))
    words: list[TimedWord] = []
    with progress_bar("Speaking", wanted=is_long) as report:
        for piece in chain(first, pieces):
            file.write(piece.audio)
            file.flush()  # A player may be reading it.
            words += piece.words
            if piece.words:
                report(words[-1].offset / len(request.text))
    return words


def _pieces(client: Client, request: ServeTTSRequest, timed: bool) -> Iterator[TimedSpeech]:
    if request.format == "flac":  # Only a whole reply has its length in its header.
        yield client.tts_with_timestamps(request) if timed else TimedSpeech(client.tts(request), [])
    elif timed:
        yield from client.stream_with_timestamps(request)
    else:
        yield from (TimedSpeech(chunk, []) for chunk in client.stream(request))
