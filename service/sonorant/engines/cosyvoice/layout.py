"""How text and speech tokens are arranged for the language model.

All of its inputs are numbered as rows of one table: speech codes, two markers, then text tokens.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sonorant.engines.cosyvoice.config import CODES

START, TASK, FIRST_TEXT = CODES, CODES + 1, CODES + 2
GROUP_TEXT, GROUP_SPEECH = 5, 15


@dataclass(frozen=True)
class Leg:
    """The model reads some rows, then writes speech."""

    rows: list[int]
    length: int | None
    """How many codes it writes. None lets it go on until it ends the turn."""


@dataclass(frozen=True)
class Lead:
    """What comes before the text: a transcript and its speech, an instruction, or nothing."""

    text: Sequence[int] = ()
    speech: Sequence[int] = ()

    @property
    def interleaves(self) -> bool:
        """Whether its speech keeps up with its text in groups, as it always did in training."""
        return len(self.speech) * GROUP_TEXT >= len(self.text) * GROUP_SPEECH

    def plain(self, text: Sequence[int]) -> list[Leg]:
        """All of the text, then all of the speech."""
        return [Leg([START, *_text_rows([*self.text, *text]), TASK, *self.speech], None)]

    def bistream(self, text: Sequence[int]) -> list[Leg]:
        """Groups of text and speech in turn, then what is left of each."""
        unread, speech = _text_rows([*self.text, *text]), list(self.speech)
        legs, rows = [], [START]
        while len(unread) >= GROUP_TEXT:
            rows += unread[:GROUP_TEXT] + speech[:GROUP_SPEECH]
            if len(speech) < GROUP_SPEECH:
                legs.append(Leg(rows, GROUP_SPEECH - len(speech)))
                rows = []
            del unread[:GROUP_TEXT], speech[:GROUP_SPEECH]
        return [*legs, Leg([*rows, *unread, TASK, *speech], None)]

    def opening(self, bistream: bool) -> list[int]:
        """The first rows, which are the same whatever the text."""
        rows = (self.bistream if bistream else self.plain)([])[0].rows
        return rows[: rows.index(TASK)]


def _text_rows(tokens: Sequence[int]) -> list[int]:
    return [FIRST_TEXT + token for token in tokens]
