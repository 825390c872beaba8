"""From segments to the lines that the model is asked for, and who says each."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sonorant.text.characters import has_speech
from sonorant.text.segment import Segment, Word

_TAG = re.compile(r"\[SPEAKER([0-9]{1,2})\]:?")
_STRIPPED_TAG = re.compile(r"\W*SPEAKER([0-9]{1,2})\W*")
_CLOSED = re.compile(r"""[.!?,;:"'>]\Z""")

# The model was trained on Western punctuation, in Chinese too.
_WESTERN = str.maketrans("。：；？！（）【】《》、—·“”「」『』‘’", '.:;?!()[]<>,-.""""""\'\'')
_WESTERN_RUNS = str.maketrans({"，": ", ", "…": "..."})


@dataclass(frozen=True)
class Line:
    speaker: int | None
    """None until the text has named one."""
    text: str

    @property
    def tagged(self) -> str:
        return self.text if self.speaker is None else f"[SPEAKER{self.speaker}] {self.text}"


class Dialogue:
    """A tag such as `[SPEAKER1]` holds until the next one, across segments."""

    def __init__(self, speaker: int | None) -> None:
        self._speaker = speaker

    def lines(self, segments: Iterable[Segment]) -> Iterator[Line]:
        text = " ".join("".join(map(_as_tagged, segment.words)) for segment in segments)
        for index, piece in enumerate(_TAG.split(text)):
            if index % 2:
                self._speaker = int(piece)
            elif has_speech(piece):
                yield Line(self._speaker, _tidied(piece))


def _as_tagged(word: Word) -> str:
    """Normalising takes a tag's brackets for Markdown, and spells its number out."""
    tag = _STRIPPED_TAG.fullmatch(word.written)
    return f"[SPEAKER{tag[1]}] " if tag else word.spoken


def _tidied(text: str) -> str:
    text = " ".join(text.translate(_WESTERN).translate(_WESTERN_RUNS).split())
    return text if _CLOSED.search(text) else f"{text}."
