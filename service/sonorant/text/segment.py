"""The unit of text that an engine speaks in one pass."""

from dataclasses import dataclass, field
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


@dataclass(frozen=True)
class Pronunciation:
    """How an engine that reads phonemes says one `Word`."""

    phonemes: str
    pinyin: tuple[str, ...] = ()
    """For Mandarin: a syllable such as `hang2` for each character, before tone sandhi."""


@dataclass(frozen=True)
class Segment:
    """A sentence or a part of one, in one language."""

    words: tuple[Word, ...]
    """Empty when the segment is only a pause."""
    language: str
    """A lower-case tag such as `en`, `en-gb` or `zh`."""
    pause: float | None = None
    """Seconds of silence asked for after the words; None leaves that to the engine."""
    skipped: tuple[Word, ...] = ()
    """Stray words that are not spoken, and so are not among `words`."""
    before: str = field(default="", compare=False)
    """The end of what earlier segments took of its sentence, as context for homographs."""
    after: str = field(default="", compare=False)
    """The next two words of its sentence, if it was not cut at punctuation."""

    @property
    def strays(self) -> list[Word]:
        """The transliterated and the skipped words, in the order of the text."""
        strays = [*(word for word in self.words if word.stray), *self.skipped]
        return sorted(strays, key=lambda word: word.start)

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
