"""Showing a reading on a terminal, for `say --dry-run`."""

from collections.abc import Iterator, Sequence

import typer
from rich.cells import cell_len

from sonorant.cli.terminal import printable
from sonorant.text.characters import join_words
from sonorant.text.lexicon import lexicon_lines
from sonorant_client import Reading, ReadWord
from sonorant_client.schema import DIRECTIONS

_WIDEST_COLUMN = 32
"""A longer cell, such as a URL, pushes only its own row to the right."""


def show_reading(reading: Reading) -> None:
    """Each segment as it is said, then a row for each word: written, spoken, phonemes, notes."""
    for segment in reading.segments:
        if segment.words:
            sentence = join_words(word.spoken for word in segment.words)
            typer.echo(printable(f"[{segment.language}] {sentence}"))
            typer.echo("\n".join(_aligned([_cells(word) for word in segment.words])))
        if segment.pause is not None:
            typer.echo(f"[pause {segment.pause:g} s]")
    for stray in reading.strays:
        if not stray.spoken:
            typer.echo(f"[skipped] {printable(stray.text)}")


def show_guesses(reading: Reading) -> None:
    """A line for the lexicon for each word whose pronunciation was guessed."""
    words = (word for segment in reading.segments for word in segment.words if word.guessed)
    for line in lexicon_lines((word.text, word.phonemes or "") for word in words):
        typer.echo(printable(line))


def _cells(word: ReadWord) -> list[str]:
    marks = [f"{name} {value:+g}" for name in DIRECTIONS if (value := getattr(word, name))]
    notes = [*(word.pinyin or ()), *marks, *(["(guessed)"] if word.guessed else [])]
    cells = word.text, word.spoken, word.phonemes or "", " ".join(notes)
    return [printable(cell) for cell in cells]


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [min(max(map(cell_len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    for row in rows:
        padded = (
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        )
        yield f"    {'  '.join(padded)}".rstrip()
