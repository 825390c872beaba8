"""A segment as the passes that the network takes: at most 510 phonemes each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sonorant.engines.kokoro.network.albert import POSITIONS
from sonorant.text.segment import Word

MOST_PHONEMES = POSITIONS - 2
ROOM = MOST_PHONEMES - 1
"""A pass may still need its closing punctuation."""
BOUNDARY = 0
"""The token at both ends of a pass."""
SILENT = ' ;:,.!?—…"()“”'


@dataclass(frozen=True)
class Pass:
    phonemes: str
    words: tuple[tuple[Word, range], ...] = ()
    """Each word, and where its sounds are in `phonemes`."""

    def ids(self, vocabulary: Mapping[str, int]) -> list[int]:
        return [BOUNDARY, *(vocabulary[symbol] for symbol in self.phonemes), BOUNDARY]

    def closed(self) -> "Pass":
        """The model learnt from punctuated text. A long run without any was cut in mid-sentence."""
        if self.phonemes[-1] in SILENT:
            return self
        return Pass(self.phonemes + ("," if len(self.words) > 7 else "."), self.words)

    @property
    def has_tones(self) -> bool:
        return any(tone in self.phonemes for tone in "→↗↓↘")

    @property
    def sounds(self) -> range:
        return _sounds(self.phonemes, 0)


def split_into_passes(words: Sequence[Word], readings: Sequence[str]) -> list[Pass]:
    """Cut between words, and inside a word only if it is longer than a pass."""
    return [part for part in _filled(words, readings) if part.sounds]


def _filled(words: Sequence[Word], readings: Sequence[str]) -> Iterator[Pass]:
    phonemes = ""
    placed: list[tuple[Word, range]] = []
    for word, reading in zip(words, readings, strict=True):
        for start in range(0, max(len(reading), 1), ROOM):
            piece = reading[start : start + ROOM]
            if len((phonemes + piece).rstrip()) > ROOM:
                yield Pass(phonemes.rstrip(), tuple(placed))
                phonemes, placed = "", []
            if start == 0:
                placed.append((word, _sounds(piece, len(phonemes))))
            phonemes += piece
    yield Pass(phonemes.rstrip(), tuple(placed))


def _sounds(phonemes: str, offset: int) -> range:
    stop = len(phonemes.rstrip(SILENT))
    start = min(len(phonemes) - len(phonemes.lstrip(SILENT)), stop)
    return range(offset + start, offset + stop)
