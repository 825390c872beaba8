"""The `sonorant` command."""

from typing import Annotated

import typer

from sonorant.cli import download, models, say, serve, transcribe, verify, voices
from sonorant.cli.terminal import ExplainingGroup
from sonorant_client import __version__

app = typer.Typer(
    name="sonorant",
    cls=ExplainingGroup,
    no_args_is_help=True,
    add_completion=False,
    # Messages quote the user's text, and a rich traceback would print the key among its locals.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(serve.serve)
app.command()(serve.cluster)
app.command()(say.say)
app.command()(transcribe.transcribe)
app.command()(models.models)
app.command()(download.download)
app.command()(verify.verify)
app.add_typer(voices.app)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"sonorant {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """A self-hosted speech server: reference audio in, streamed speech out."""
