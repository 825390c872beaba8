"""`sonorant voices`."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from sonorant.api.translation import listed_voices
from sonorant.cli import inputs, options
from sonorant.cli.terminal import Report, printable, progress_bar, warn
from sonorant.engines.reference_voices import reference_voices
from sonorant.errors import EngineFailure, SonorantError, UnknownVoice, VoiceExists
from sonorant.synthesis.synthesizer import Synthesizer
from sonorant.voices.ids import new_id, quoted
from sonorant.voices.store import Recording, VoiceStore
from sonorant_client import Client, ListedVoice

_POLL_SECONDS = 0.25
_ONLY_ADDED, _UNCHANGED = "was added but not refined", "was not refined"

app = typer.Typer(
    name="voices", help="Add, refine, list and remove stored voices.", no_args_is_help=True
)

VoiceId = Annotated[str, typer.Argument(metavar="ID", help="In any script.", show_default=False)]


@app.command()
def add(
    voice_id: VoiceId,
    clip: Annotated[Path, typer.Argument(help="A recording of the voice.", show_default=False)],
    text: Annotated[
        str | None,
        typer.Option("--text", help="What the clip says.  [default: its .lab, or transcribed]"),
    ] = None,
    refine: Annotated[
        bool, typer.Option("--refine", help="Also fit the voice closely, which is slow.")
    ] = False,
    url: options.Url = None,
    api_key: options.ApiKey = None,
    voices: options.Voices = None,
    model: options.Model = None,
    device: options.Device = None,
    precision: options.Precision = None,
    compile: options.Compile = None,
    threads: options.Threads = None,
) -> None:
    """Store a voice from a recording. Use only voices whose owners agree."""
    voice_id = new_id(voice_id)
    reference = inputs.reference(clip, text)
    local: dict[str, object] = {"voices": voices, "model": model}
    local |= {"device": device, "precision": precision, "compile": compile, "threads": threads}
    if url is not None:
        with options.client_for(url, api_key, **local) as client:
            client.add_voice(voice_id, reference.audio, reference.text, refine=refine)
            if refine:
                _follow_refinement(client, voice_id, _ONLY_ADDED)
    else:
        settings = options.settings_from(**local)
        refine = refine or settings.refine_voices
        with closing(Synthesizer.from_settings(settings)) as synthesizer:
            inputs.check_reference(clip, reference.audio, settings.max_reference_seconds)
            _add_here(synthesizer, voice_id, Recording(reference.audio, reference.text), refine)
    typer.echo(f"Added {'and refined ' if refine else ''}voice {quoted(voice_id)}.")


@app.command("refine")
def refine_stored(
    voice_id: VoiceId,
    url: options.Url = None,
    api_key: options.ApiKey = None,
    voices: options.Voices = None,
    model: options.Model = None,
    device: options.Device = None,
    precision: options.Precision = None,
    compile: options.Compile = None,
    threads: options.Threads = None,
) -> None:
    """Fit a stored voice closely to its recordings, which is slow."""
    local: dict[str, object] = {"voices": voices, "model": model}
    local |= {"device": device, "precision": precision, "compile": compile, "threads": threads}
    if url is not None:
        with options.client_for(url, api_key, **local) as client:
            client.refine_voice(voice_id)
            _follow_refinement(client, voice_id, _UNCHANGED)
    else:
        with closing(Synthesizer.from_settings(options.settings_from(**local))) as synthesizer:
            synthesizer.voices.refine(voice_id)  # This finds any mistake before the model loads.
            synthesizer.start(background_work=False)
            synthesizer.wait_until_ready()
            with _refining(voice_id, _UNCHANGED) as report:
                synthesizer.voices.refine_now(voice_id, report)
    typer.echo(f"Refined voice {quoted(voice_id)}.")


@app.command("list")
def list_ids(
    everything: Annotated[
        bool, typer.Option("--all", help="Also the built-in voices, each with its description.")
    ] = False,
    url: options.Url = None,
    api_key: options.ApiKey = None,
    voices: options.Voices = None,
) -> None:
    """Print the id of each stored voice."""
    if url is not None:
        with options.client_for(url, api_key, voices=voices) as client:
            lines = _table(client.describe_voices()) if everything else client.list_voices()
    else:
        stored = VoiceStore(options.settings_from(voices=voices).voices).list()
        for problem in filter(None, (voice.problem for voice in stored)):
            warn(problem)
        lines = [voice.id for voice in stored]
        if everything:  # Every model has the same built-in voices, so none has to load.
            lines = _table(listed_voices(reference_voices(), stored))
    for line in lines:
        typer.echo(line)


@app.command()
def remove(
    voice_id: VoiceId,
    url: options.Url = None,
    api_key: options.ApiKey = None,
    voices: options.Voices = None,
) -> None:
    """Delete a stored voice and its recordings."""
    if url is not None:
        with options.client_for(url, api_key, voices=voices) as client:
            client.delete_voice(voice_id)
    else:
        VoiceStore(options.settings_from(voices=voices).voices).delete(voice_id)
    typer.echo(f"Removed voice {quoted(voice_id)}.")


def _table(voices: Sequence[ListedVoice]) -> list[str]:
    voices = [voice for voice in voices if voice.kind != "stock"]
    width = max((len(voice.id) for voice in voices), default=0)
    return [
        f"{voice.id:{width}}  {voice.kind:8}  {voice.language or '':5}  {_about(voice)}".rstrip()
        for voice in voices
    ]


def _about(voice: ListedVoice) -> str:
    return printable(voice.description or ("" if voice.name == voice.id else voice.name))


def _add_here(synthesizer: Synthesizer, voice_id: str, recording: Recording, refine: bool) -> None:
    with suppress(UnknownVoice):  # the store checks too, but only after any model has loaded
        raise VoiceExists(f"voice {quoted(synthesizer.voices.get(voice_id).id)} already exists")
    if refine or not recording.text:
        synthesizer.start(background_work=False)
        synthesizer.wait_until_ready()
    for warning in synthesizer.voices.add(voice_id, [recording], refine=refine).warnings:
        warn(warning)
    if refine:
        with _refining(voice_id, _ONLY_ADDED) as report:
            synthesizer.voices.refine_now(voice_id, report)


def _follow_refinement(client: Client, voice_id: str, otherwise: str) -> None:
    with _refining(voice_id, otherwise) as report:
        while (voice := client.voice_state(voice_id)).state == "refining":
            report(voice.progress or 0.0)
            time.sleep(_POLL_SECONDS)
        if voice.state != "refined":
            raise EngineFailure(voice.error or "it changed meanwhile")


@contextmanager
def _refining(voice_id: str, otherwise: str) -> Iterator[Report]:
    """Show progress. A failure says what became of the voice, and why."""
    try:
        with progress_bar("Refining") as report:
            yield report
    except SonorantError as error:
        raise EngineFailure(f"voice {quoted(voice_id)} {otherwise}: {error}") from None
