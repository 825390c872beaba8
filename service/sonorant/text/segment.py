"""The unit of text that an engine speaks in one pass."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

Stray = Literal["transliterated", "skipped"]


@dataclass(frozen=True)
class Word:
    """One written word and how it is read: `$3.50,` becomes `three dollars fifty,`."""

    spoken: str
    """With its punctuation, and with the space that follows it, if any."""
    written: str
    start: int
    """Where `written` starts in the original text, in characters."""
    phonemes: str | None = None
    """IPA given by the user, which engines that read phonemes use in place of `spoken`."""
    stray: Stray | None = None
    """What was done with it, if the model cannot read it as written."""
    pitch: float = 0.0
    """In semitones above the voice's own, from -12 to 12."""
    volume: float = 0.0
    """In decibels, from -60 to 20."""
    emphasis: float = 0.0
    """1 is an ordinary stress, 1.5 a strong one, and -1 plays the word down."""


@dataclass(frozen=True)
class Pronunciation:
    """How an engine that reads phonemes says one `Word`."""

    phonemes: str
    pinyin: tuple[str, ...] = ()
    """For Mandarin: a syllable such as `hang2` for each character, before tone sandhi."""
    guessed: bool = False
    """Whether the phonemes were guessed from the spelling, because no dictionary has the word."""


@dataclass(frozen=True)
class Direction:
    """A stage direction. An engine follows those that it knows, and ignores the rest."""

    name: str
    """Such as `laughter`, `happy`, `emphasis start` or `speaker 1`."""
    start: int


@dataclass(frozen=True)
class Segment:
    """A sentence or a part of one, in one language."""

    words: tuple[Word, ...]
    """Empty when the segment has only a pause, skipped words or directions."""
    language: str
    """A lower-case tag such as `en`, `en-gb` or `zh`."""
    pause: float | None = None
    """Seconds of silence asked for after the words; None leaves that to the engine."""
    skipped: tuple[Word, ...] = ()
    """Stray words that are not spoken, and so are not among `words`."""
    directions: tuple[Direction, ...] = ()
    before: str = field(default="", compare=False)
    """The end of what earlier segments took of its sentence, as context for homographs."""
    after: str = field(default="", compare=False)
    """Up to five more words of its clause, if it was not cut at punctuation."""
    voice: str | None = None
    """The name in the last `[voice:NAME]`. None is the request's own voice."""
    rate: float = 1.0
    """A factor on the request's speed, from `[rate:1.1]`. Engines ignore this and `voice`."""

    @property
    def strays(self) -> list[Word]:
        """The transliterated and the skipped words, in the order of the text."""
        strays = [*(word for word in self.words if word.stray), *self.skipped]
        return sorted(strays, key=lambda word: word.start)

    @property
    def script(self) -> list[Word | Direction]:
        """The words, with each direction in its place among them, and one each side of a stress."""
        parts: list[Word | Direction] = [*self.directions, *self.words]
        for stressed, words in groupby(self.words, key=lambda word: word.emphasis > 0):
            if stressed:
                starts = [word.start for word in words]
                parts.insert(0, Direction("emphasis start", starts[0]))
                parts.append(Direction("emphasis end", starts[-1]))
        return sorted(parts, key=lambda part: part.start) if len(parts) > len(self.words) else parts

    @property
    def text(self) -> str:
        return "".join(word.spoken for word in self.words).strip()


@dataclass(frozen=True)
class SegmentSizes:
    """Limits in spoken characters, a Chinese character counting as three, kana and Hangul as two.

    The first segment is short so that audio starts early. Each later one may be `growth` times
    as long as all before it together, because their audio plays while it is prepared.
    """

    first: int
    longest: int
    growth: float
    whole_first_sentence: int = 0
    """A first sentence up to this size is not cut, even past `first`, if all of it has arrived."""
