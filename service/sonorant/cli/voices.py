"""`sonorant voices`."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from sonorant.cli import inputs, options
from sonorant.cli.terminal import printable, progress_bar
from sonorant.errors import EngineFailure
from sonorant.voices.ids import quoted
from sonorant_client import Client, ListedVoice

_POLL_SECONDS = 0.25

app = typer.Typer(
    name="voices", help="Add, refine, list and remove stored voices.", no_args_is_help=True
)

VoiceId = Annotated[str, typer.Argument(metavar="ID", help="In any script.", show_default=False)]
_TO_REFINE = (options.MODEL, options.PRECISION, *options.HARDWARE)


@app.command()
@options.taking(*options.REMOTE, options.VOICES, *_TO_REFINE)
def add(
    context: typer.Context,
    voice_id: VoiceId,
    clip: Annotated[Path, typer.Argument(help="A recording of the voice.", show_default=False)],
    text: Annotated[
        str | None,
        typer.Option("--text", help="What the clip says.  [default: its .lab, or transcribed]"),
    ] = None,
    refine: Annotated[
        bool, typer.Option("--refine", help="Also fit the voice closely, which is slow.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Take the place of a built-in or stock voice.")
    ] = False,
) -> None:
    """Store a voice from a recording. Use only voices whose owners agree."""
    reference = inputs.reference(clip, text)
    with options.client_for(context) as client:
        client.add_voice(voice_id, reference.audio, reference.text, refine=refine, replace=replace)
        # With no server, nothing would finish a refinement that a setting has asked for.
        is_local = not context.params["url"]
        if refine := refine or (is_local and client.voice_state(voice_id).state != "instant"):
            _follow_refinement(client, voice_id, "was added but not refined")
    typer.echo(f"Added {'and refined ' if refine else ''}voice {quoted(voice_id)}.")


@app.command("refine")
@options.taking(*options.REMOTE, options.VOICES, *_TO_REFINE)
def refine_stored(context: typer.Context, voice_id: VoiceId) -> None:
    """Fit a stored voice closely to its recordings, which is slow."""
    with options.client_for(context) as client:
        client.refine_voice(voice_id)
        _follow_refinement(client, voice_id, "was not refined")
    typer.echo(f"Refined voice {quoted(voice_id)}.")


@app.command("list")
@options.taking(*options.REMOTE, options.VOICES)
def list_ids(
    context: typer.Context,
    everything: Annotated[
        bool, typer.Option("--all", help="Also the built-in voices, each with its description.")
    ] = False,
) -> None:
    """Print the id of each stored voice."""
    with options.client_for(context) as client:
        for line in _table(client.describe_voices()) if everything else client.list_voices():
            typer.echo(line)


@app.command()
@options.taking(*options.REMOTE, options.VOICES)
def remove(context: typer.Context, voice_id: VoiceId) -> None:
    """Delete a stored voice and its recordings."""
    with options.client_for(context) as client:
        client.delete_voice(voice_id)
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


def _follow_refinement(client: Client, voice_id: str, otherwise: str) -> None:
    """Show its progress. A failure says what became of the voice, and why."""
    with progress_bar("Refining") as report:
        while (voice := client.voice_state(voice_id)).state == "refining":
            report(voice.progress or 0.0)
            time.sleep(_POLL_SECONDS)
        if voice.state != "refined":
            cause = voice.error or "it changed meanwhile"
            raise EngineFailure(f"voice {quoted(voice_id)} {otherwise}: {cause}")
