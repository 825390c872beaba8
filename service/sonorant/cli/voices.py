"""`sonorant voices`."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from sonorant.cli import inputs, options
from sonorant.cli.terminal import printable, progress_bar
from sonorant.errors import EngineFailure, InvalidInput
from sonorant.voices.ids import quoted
from sonorant_client import APIError, Client, ListedVoice

_POLL_SECONDS = 0.25
_ON_A_SERVER = "It can speak now, and is being refined for a closer likeness."
_INSTANT = "It can speak now. With Kokoro, `sonorant voices refine` gives a closer likeness."
_STATE_TITLES = (
    ("refined", "Refined"),
    ("refining", "To be refined"),
    ("failed", "Could not be refined"),
    ("instant", "Not refined"),
)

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
    clips: Annotated[
        list[Path], typer.Argument(help="Recordings of the voice.", show_default=False)
    ],
    text: Annotated[
        list[str] | None,
        typer.Option("--text", help="What each clip says.  [default: its .lab, or transcribed]"),
    ] = None,
    refine: Annotated[
        bool | None,
        typer.Option(help="Fit it closely now, or never.  [default: a server does, when idle]"),
    ] = None,
    append: Annotated[
        bool, typer.Option("--append", help="Add the clips to a voice that is stored.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Take the place of a built-in or stock voice.")
    ] = False,
) -> None:
    """Store a voice from recordings. Use only voices whose owners agree."""
    if text and len(text) != len(clips):
        raise InvalidInput("give one --text for each clip, or none")
    references = inputs.references(clips, text or [])
    audio, texts = [each.audio for each in references], [each.text for each in references]
    with options.client_for(context) as client:
        used = client.add_voice(
            voice_id, audio, texts, refine=refine, replace=replace, append=append
        )
        is_refining = client.voice_state(voice_id).state == "refining"
        # Without a server, the refinement would end with this command.
        if waits := refine or (is_refining and not context.params["url"]):
            _follow_refinement(client, voice_id, "was added but not refined")
    for clip, transcript in zip(clips, used, strict=True):
        if transcript:
            typer.echo(printable(f"{clip.name} says: {transcript}"))
    done = ("Added to" if append else "Added") + (" and refined" if waits else "")
    typer.echo(f"{done} voice {quoted(voice_id)}.")
    if refine is None and not waits:
        typer.echo(_ON_A_SERVER if is_refining else _INSTANT)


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
    """Print the id of each stored voice, and say which are refined."""
    with options.client_for(context) as client:
        states = {voice_id: _state(client, voice_id) for voice_id in client.list_voices()}
        for line in _table(client.describe_voices(), states) if everything else states:
            typer.echo(line)
    # Apart from the ids, which scripts read.
    for state, title in () if everything else _STATE_TITLES:
        if ids := [quoted(voice_id) for voice_id in states if states[voice_id] == state]:
            typer.echo(f"{title}: {', '.join(ids)}", err=True)


@app.command()
@options.taking(*options.REMOTE, options.VOICES)
def remove(context: typer.Context, voice_id: VoiceId) -> None:
    """Delete a stored voice and its recordings."""
    with options.client_for(context) as client:
        client.delete_voice(voice_id)
    typer.echo(f"Removed voice {quoted(voice_id)}.")


def _state(client: Client, voice_id: str) -> str:
    """Empty for a voice that cannot be read, which the listing has warned of."""
    try:
        return client.voice_state(voice_id).state
    except APIError:
        return ""


def _table(voices: Sequence[ListedVoice], states: Mapping[str, str]) -> list[str]:
    """A stored voice has its state where a built-in one has its language."""
    voices = [voice for voice in voices if voice.kind != "stock"]
    width = max((len(voice.id) for voice in voices), default=0)
    rows = ((v.id, v.kind, states.get(v.id) or v.language or "", _about(v)) for v in voices)
    return [f"{id:{width}}  {kind:8}  {note:8}  {about}".rstrip() for id, kind, note, about in rows]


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
