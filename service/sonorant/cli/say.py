"""`sonorant say`: speech into a file or a pipe, from a model in this process or from a server."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

from pydantic import ValidationError
from typer import Argument, BadParameter, Context, Option

from sonorant.api.translation import reading, require_timestamps, speech_request, timed_word
from sonorant.audio.encode import complete, open_encoder
from sonorant.cli import inputs, options
from sonorant.cli.reading import show_reading, warn_of_strays
from sonorant.cli.terminal import first_problem, progress_bar, warn
from sonorant.errors import InvalidInput
from sonorant.scheduling.caller import Caller
from sonorant.synthesis.dry_run import PronouncedSegment
from sonorant.synthesis.synthesizer import Synthesizer
from sonorant.text.subtitles import Cue, format_subtitles, subtitle_cues
from sonorant_client import (
    APIError,
    Client,
    InvalidRequest,
    NotFound,
    NotRefinedWarning,
    ServeTTSRequest,
    TimedSpeech,
    TimedWord,
)
from sonorant_client._files import audio_file, format_of, whole_file
from sonorant_client.schema import AudioFormat

LONG_TEXT = 200
"""Characters from which speaking takes long enough for a progress bar."""
_HEADER_BYTES = 64
_STDOUT = Path("-")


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
        bool,
        Option("--refine", help="Fit the voice more closely first. It is slow, but only once."),
    ] = False,
    language: options.Language = None,
    instructions: Annotated[
        str | None, Option(metavar="TEXT", help="How to speak, for models that follow it.")
    ] = None,
    speed: Annotated[float, Option(metavar="X", help="From 0.25 to 4.")] = 1.0,
    seed: Annotated[int | None, Option(metavar="N", help="Makes the audio repeatable.")] = None,
    format: Annotated[
        AudioFormat | None, Option(help="[default: the output's extension, or wav]")
    ] = None,
    sample_rate: Annotated[
        int, Option(metavar="HZ", help="Of the output. For mulaw and alaw the default is 8000.")
    ] = 44_100,
    bitrate: Annotated[
        int | None, Option(metavar="KBIT", min=1, help="In kbit/s, for mp3 and opus.")
    ] = None,
    subtitles: Annotated[
        Path | None, Option(metavar="FILE", help="Also write an .srt or a .vtt.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print how the text is read, and make no audio.")
    ] = False,
    url: options.Url = None,
    api_key: options.ApiKey = None,
    lexicon: options.Lexicon = None,
    voices: options.Voices = None,
    model: options.Model = None,
    device: options.Device = None,
    precision: options.Precision = None,
    quantize: options.Quantize = None,
    compile: options.Compile = None,
    threads: options.Threads = None,
) -> None:
    """Speak a text into a file, or to standard output.

    The text is the argument, or --file, or else standard input.
    """
    if output is None and not dry_run:
        raise BadParameter("name a file to write, or give --dry-run", param_hint="--output")
    clips = reference or []
    if voice and clips:
        raise InvalidInput("give --voice or --reference, not both")
    if refine and not (voice or clips):
        raise InvalidInput("--refine needs --reference, or a stored voice as --voice")
    _keep_inputs([output, subtitles], [file, lexicon, *clips])
    request = _request(
        format or _format_for(output),
        bitrate,
        references=inputs.references(clips, reference_text or []),
        text=inputs.text_to_speak(text, file),
        reference_id=voice,
        refine=refine,
        language=language,
        instructions=instructions,
        prosody={"speed": speed},
        seed=seed,
        sample_rate=sample_rate if _was_given(context, "sample_rate") else None,
    )
    local: dict[str, object] = {"lexicon": lexicon, "voices": voices, "model": model}
    local |= {"device": device, "precision": precision, "quantize": quantize}
    local |= {"compile": compile, "threads": threads}
    if dry_run or output is None:
        _print_reading(request, url, api_key, local)
        return
    # Opening the outputs first finds a bad path before the work, not after it.
    with _subtitled(subtitles, request.text) as words, _opened(output, request.format) as audio:
        if url is not None:
            with options.client_for(url, api_key, **local) as client:
                words += _speak_remotely(client, request, audio, timed=subtitles is not None)
            return
        with closing(Synthesizer.from_settings(options.settings_from(**local))) as synthesizer:
            if subtitles:
                require_timestamps(synthesizer.model)
            for clip, recording in zip(clips, request.references, strict=True):
                limit = synthesizer.settings.max_reference_seconds
                inputs.check_reference(clip, recording.audio, limit)
            words += _speak_here(synthesizer, request, audio)


def _print_reading(
    request: ServeTTSRequest, url: str | None, api_key: str | None, local: dict[str, object]
) -> None:
    if url is not None:
        with options.client_for(url, api_key, **local) as client:
            show_reading(client.reading(request))
        return
    with closing(Synthesizer.from_settings(options.settings_from(**local))) as synthesizer:
        text = synthesizer.check_text(spoken := speech_request(request), request.text)
        if "phonemes" in synthesizer.model.capabilities:
            _load(synthesizer)
            segments = synthesizer.read(spoken, request.text)
        else:  # The model has nothing to add, and may be gigabytes.
            segments = list(map(PronouncedSegment, text.segments()))
    show_reading(reading(segments))


def _load(synthesizer: Synthesizer) -> None:
    synthesizer.start(background_work=False)
    synthesizer.wait_until_ready()


def _was_given(context: Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name != "DEFAULT"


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


def _keep_inputs(written: Iterable[Path | None], read: Iterable[Path | None]) -> None:
    sources = [path for path in read if path and path.exists()]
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


def _speak_here(
    synthesizer: Synthesizer, request: ServeTTSRequest, file: BinaryIO
) -> list[TimedWord]:
    # What can be refused without a model is refused before one loads.
    text = synthesizer.check_text(spoken := speech_request(request), request.text)
    open_encoder(spoken.format, spoken.sample_rate, spoken.bitrate)
    if request.refine:
        synthesizer.model.require("refinement", "refine voices")
    if _may_have_strays(request.text):
        warn_of_strays(reading(list(map(PronouncedSegment, text.segments()))).strays)
    _load(synthesizer)
    with progress_bar("Refining", wanted=request.refine) as report:
        speech = synthesizer.speak(spoken, request.text, caller=Caller(progress=report))
    if speech.not_refined:
        warn(f"the voice was not refined: {speech.not_refined}")
    for warning in speech.warnings:
        warn(warning)
    header = b""
    with speech, progress_bar("Speaking", wanted=len(request.text) >= LONG_TEXT) as report:
        for chunk in speech.chunks():
            header += chunk[: _HEADER_BYTES - len(header)]
            _write(file, chunk)
            report(speech.progress)
    if file is not sys.stdout.buffer and file.seekable():
        file.seek(0)  # Going back to fill in the sizes keeps a whole book out of memory.
        file.write(complete(speech.format, header, speech.frames))
    return [timed_word(mark) for mark in speech.marks]


def _speak_remotely(
    client: Client, request: ServeTTSRequest, file: BinaryIO, *, timed: bool
) -> list[TimedWord]:
    if _may_have_strays(request.text):
        with suppress(APIError):  # An older server has no readings; other errors will come again.
            warn_of_strays(client.reading(request.text, language=request.language).strays)
    pieces = (_pieces_after_refining if request.refine else _pieces)(client, request, timed)
    words: list[TimedWord] = []
    with progress_bar("Speaking", wanted=len(request.text) >= LONG_TEXT) as report:
        for piece in pieces:
            _write(file, piece.audio)
            words += piece.words
            if piece.words:
                report(words[-1].offset / len(request.text))
    return words


def _write(file: BinaryIO, audio: bytes) -> None:
    file.write(audio)
    file.flush()  # A player may be reading it.


def _may_have_strays(text: str) -> bool:
    return not text.isascii()


def _pieces_after_refining(
    client: Client, request: ServeTTSRequest, timed: bool
) -> Iterator[TimedSpeech]:
    """The server sends nothing while it refines, so the bar only pulses, until the first piece."""
    with warnings.catch_warnings(record=True) as caught, progress_bar("Refining"):
        warnings.simplefilter("always", NotRefinedWarning)
        pieces = _pieces(client, request, timed)
        first = list(islice(pieces, 1))
    for warning in caught:
        warn(str(warning.message))
    return chain(first, pieces)


def _pieces(client: Client, request: ServeTTSRequest, timed: bool) -> Iterator[TimedSpeech]:
    if request.format == "flac":  # only the server knows the length that goes in its header
        yield client.tts_with_timestamps(request) if timed else TimedSpeech(client.tts(request), [])
        return
    if timed or len(request.text) >= LONG_TEXT:
        # The words' offsets also show how far a long text has come, if the model times them.
        try:
            pieces = client.stream_with_timestamps(request)
            first = next(pieces)
        except (InvalidRequest, NotFound):
            if timed:
                raise
        else:
            yield from chain([first], pieces)
            return
    yield from (TimedSpeech(chunk, []) for chunk in client.stream(request))
