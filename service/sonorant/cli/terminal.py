"""What the commands show beside their results: errors, warnings and progress, on standard error."""

import atexit
import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import typer
from pydantic import ValidationError
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn
from typer.core import TyperGroup

import sonorant_client
from sonorant.errors import SonorantError


class ExplainingGroup(TyperGroup):
    """Shows each warning as one line, and a command's failure too, in place of a traceback."""

    def invoke(self, ctx: Any) -> Any:
        atexit.register(gc.freeze)  # As it exits, Python would search all of torch for garbage.
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("always", sonorant_client.SonorantWarning)
                warnings.showwarning = lambda message, *_, **__: warn(str(message))
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # the reader has left, as `head` does; typer exits quietly
        except (SonorantError, sonorant_client.SonorantError, OSError, UnicodeEncodeError) as error:
            typer.echo(f"Error: {' '.join(_cause(error).splitlines())}", err=True)
            raise typer.Exit(1) from None


def _cause(error: Exception) -> str:
    if isinstance(error, sonorant_client.APIError):
        return error.message
    if isinstance(error, UnicodeEncodeError):
        return f"some of the text is not valid {error.encoding}"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def warn(message: str) -> None:
    typer.echo(f"Warning: {printable(message)}", err=True)


def printable(text: str) -> str:
    """On one line, and without the control characters that a terminal would obey."""
    return "".join(filter(str.isprintable, " ".join(text.split())))


def first_problem(error: ValidationError) -> tuple[str, str]:
    """The name of a rejected field and what is wrong with it, without its value."""
    problem = error.errors()[0]
    name = [part for part in problem["loc"] if isinstance(part, str)][-1]
    return name, problem["msg"].removeprefix("Value error, ")


@contextmanager
def progress_bar(title: str, *, wanted: bool = True) -> Iterator[Callable[[float], None]]:
    """A bar that pulses until it is told the fraction that is done. Only a terminal is shown it."""
    console, columns = Console(stderr=True), Progress.get_default_columns()
    progress = Progress(*columns, TimeElapsedColumn(), console=console, redirect_stdout=False)
    task = progress.add_task(title, total=None)
    with progress if wanted and console.is_terminal else nullcontext():
        yield lambda fraction: progress.update(task, total=1, completed=fraction)
        progress.update(task, total=1, completed=1)
