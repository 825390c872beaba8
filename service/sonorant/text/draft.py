"""The words of the sentence that is being read, joined up with their spaces and punctuation."""

from dataclasses import replace

import regex

from sonorant.text.characters import count_han, count_kana, has_final_mark, has_speech, would_merge
from sonorant.text.segment import Word

_MOST_MARKS = 6
_OPENING = regex.compile(r"[\p{Ps}\p{Pi}¿¡]+")
_SYMBOLS = regex.compile(r"""[\p{Sc}+±&@"']+""")
_POSSESSIVE = regex.compile(r"['’]s\b")
_LOOSE_END = regex.compile(r"(?r)[\s,，、،—–-]*")


class Draft:
    def __init__(self) -> None:
        self.words: list[Word] = []
        self._opening: Word | None = None
        """Marks that wait for the word that they come before."""
        self._spaced = False

    def add(self, word: Word, spaced: bool) -> None:
        self._spaced |= spaced
        if not word.spoken:
            return
        if self.words and not self._spaced and _POSSESSIVE.match(word.spoken):
            self.words[-1] = _possessive(self.words[-1], word)
        elif has_speech(word.spoken) or word.phonemes:
            self._add_speech(word)
        elif self._opens(word.spoken):
            self._opening = self._opening or word
        elif self.words:
            self._add_marks(word)

    def close(self) -> None:
        """End with a full stop, as a reader's voice does at the end of a heading."""
        if not self.words or has_final_mark(spoken := self.words[-1].spoken):
            return
        if not spoken.endswith((":", "：", ";", "；", "؛", "؟")):
            stop = "。" if count_han(spoken) or count_kana(spoken) else "."
            self.words[-1] = replace(self.words[-1], spoken=_LOOSE_END.sub("", spoken, 1) + stop)

    def end(self) -> None:
        self._opening = None

    def _opens(self, marks: str) -> bool:
        leads = not self.words or (self._spaced and marks in "\"'")
        return bool(_OPENING.fullmatch(marks) or (leads and _SYMBOLS.fullmatch(marks)))

    def _add_speech(self, word: Word) -> None:
        if opening := self._opening:
            word = replace(word, spoken=opening.spoken[:_MOST_MARKS] + word.spoken)
            if _touch(opening, word):
                word = replace(word, written=opening.written + word.written, start=opening.start)
        if self.words and (self._spaced or would_merge(self.words[-1].spoken, word.spoken)):
            self.words[-1] = replace(self.words[-1], spoken=self.words[-1].spoken + " ")
        self.words.append(word)
        self._opening, self._spaced = None, False

    def _add_marks(self, marks: Word) -> None:
        last = self.words[-1]
        if has_speech(last.spoken[-_MOST_MARKS:]) or has_final_mark(marks.spoken):
            space = " " * (self._spaced and marks.spoken[0] not in ",.;:!?…»”")
            spoken = last.spoken + space + marks.spoken[:_MOST_MARKS]
            self.words[-1] = _extended(last, marks, spoken)
        self._spaced = False


def _touch(left: Word, right: Word) -> bool:
    return left.start + len(left.written) == right.start


def _extended(word: Word, suffix: Word, spoken: str) -> Word:
    written = word.written + suffix.written if _touch(word, suffix) else word.written
    return replace(word, spoken=spoken, written=written)


def _possessive(word: Word, suffix: Word) -> Word:
    word = _extended(word, suffix, word.spoken + suffix.spoken)
    if not word.phonemes:
        return word
    last = word.phonemes[-1]
    ending = "ɪz" if last in "szʃʒʧʤ" else "s" if last in "ptkfθ" else "z"
    return replace(word, phonemes=word.phonemes + ending)
