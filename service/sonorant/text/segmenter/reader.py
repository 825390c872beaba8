"""From tokens to spoken words, and from those to a sentence with its spaces and punctuation."""

from collections.abc import Sequence
from dataclasses import replace

import regex

from sonorant.text.characters import count_han, count_kana, has_final_mark, has_speech, would_merge
from sonorant.text.markup.ruby import LONGEST_BASE
from sonorant.text.normalise import keeps_stops, needs_context, read_aloud
from sonorant.text.say_as import say_as
from sonorant.text.segment import Word
from sonorant.text.segmenter.boundaries import SentenceEnds
from sonorant.text.source import Source
from sonorant.text.tokens import Override, Token, TokenQueue

_TOKENS_AHEAD = 4
_CHARACTERS_BEHIND = 32
_LAST_STOP = regex.compile(r"(?r)(?<!\.)\.")
_FINAL_MARKS = regex.compile(r"""[.,;:!?…]++(?=["'”’»)]*$)""")
_AMONG_WORDS = {
    "ko": regex.compile(r"(?<=\p{Hangul}\P{L}*)\P{L}*+\p{Hangul}|[^\p{L} ]*+\p{Hangul}"),
    "ru": regex.compile(r"(?<=\p{Cyrillic}\P{L}*)\P{L}*+\p{Cyrillic}"),
    "ar": regex.compile(r"(?<=(?=\p{L})\p{Arabic}\P{L}*)\P{L}*+\p{Arabic}"),
}


class Reader:
    """Says each token as the lexicon or the normaliser would, given the text around it."""

    def __init__(
        self, source: Source, tokens: TokenQueue, languages: Sequence[str], normalize: bool
    ) -> None:
        self.tokens = tokens
        self.ends = SentenceEnds(tokens, languages)
        self.normalize = normalize
        self._source = source
        self._behind = ""

    def forget_context(self) -> None:
        self._behind = ""

    def read(self, language: str) -> tuple[Word, bool]:
        """Take a word, which may be several tokens (`5 km`). True if it ends its sentence."""
        first = self.tokens.peek()
        spoken, count, phonemes = first.text, 1, None
        if first.kind == "ruby":  # Its kanji have been read as they are written.
            spoken = ""
        elif language == "ja" and (kanji := self._count_under_ruby()):
            spoken, count = self.tokens.peek(kanji).text, kanji + 1
        elif first.override:
            spoken, phonemes = _say(first.override, first.text, language), first.override.phonemes
        elif first.stray == "skipped":
            spoken = "".join(_FINAL_MARKS.findall(first.text))
        elif self.normalize:
            spoken, count = self._normalise(language)
        ends = not first.override and self.ends.at(count - 1, self._behind)
        taken = self.tokens.take(count)
        if self.normalize and not first.override:
            spoken = _fix_full_stop(spoken, taken[-1], ends, language)
        self._behind += "".join(token.with_space for token in taken)
        self._behind = self._behind[-_CHARACTERS_BEHIND:]
        written = self._source.slice(first.start, taken[-1].end)
        return Word(spoken, written, first.start, phonemes, first.stray), ends

    def _count_under_ruby(self) -> int:
        """How many of the next tokens are the kanji that a ruby gives the reading of."""
        for index in range(LONGEST_BASE + 1):
            token = self.tokens.peek(index)
            if token.kind == "ruby" and token.start == self.tokens.peek().start:
                return index
            if token.override or not count_han(token.text):
                break
        return 0

    def _normalise(self, language: str) -> tuple[str, int]:
        behind = self._behind + " " * self.tokens.peek().spaced
        pieces = self._window()
        return read_aloud(behind, pieces, _local_language(behind, pieces, language))

    def _window(self) -> list[str]:
        """The next token, any later ones that may change it, and a line end if the block ends."""
        window = [self.tokens.peek().text]
        if needs_context(window[0], self._behind):
            for index in range(_TOKENS_AHEAD):
                if self.ends.at(index, self._behind):
                    break
                token = self.tokens.peek(index + 1)
                if token.kind != "word" or token.override or token.stray:
                    return [*window, "\n"] if token.kind == "close" else window
                window.append(token.with_space)
        return window


def _say(override: Override, text: str, language: str) -> str:
    if override.say_as:
        return say_as(override.say_as, override.respelling or text, language)
    return override.respelling or " ".join(text.split())


def _local_language(behind: str, pieces: list[str], language: str) -> str:
    """A number inside a phrase in another script belongs to that phrase, not to the sentence."""
    text = behind + "".join(pieces)
    if text.isascii() or language in ("ja", "ko"):
        return language
    touching = behind[-1:] + "".join(pieces[1:2])[:1]
    if count_han(touching) or count_kana(touching):
        return "ja" if count_kana(text) else "zh"
    among = (tag for tag, words in _AMONG_WORDS.items() if words.match(text, len(behind)))
    return next(among, language)


def _fix_full_stop(spoken: str, token: Token, ends: bool, language: str) -> str:
    """Keep a full stop only where the sentence ends, because a model lowers its pitch at each."""
    if token.kind == "label":
        return spoken.rstrip(".)") + ("." if ends else ",")
    if not token.text.endswith("."):
        return spoken
    if ends:
        return spoken if spoken.endswith((".", "。", "…")) else f"{spoken}."
    return spoken[:-1] if _LAST_STOP.match(spoken) and not keeps_stops(language) else spoken


_MOST_MARKS = 6
_OPENING = regex.compile(r"[\p{Ps}\p{Pi}¿¡]+")
_SYMBOLS = regex.compile(r"""[\p{Sc}+±&@"']+""")
_POSSESSIVE = regex.compile(r"['’]s\b")
_TRAILING_MARKS = regex.compile(r"(?r)[\s,，、،—–-]*")


class WordBuffer:
    """The spoken words that are not yet in a segment. Punctuation joins the word beside it."""

    def __init__(self) -> None:
        self.words: list[Word] = []
        self._opening: Word | None = None
        """An opening quote or bracket, held until the word that it opens arrives."""
        self._spaced = False

    @property
    def text(self) -> str:
        return "".join(word.spoken for word in self.words).rstrip()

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
        """End a heading, an item or a paragraph with a full stop, if it has no final mark."""
        if not self.words or has_final_mark(spoken := self.words[-1].spoken):
            return
        if not spoken.endswith((":", "：", ";", "；", "؛", "؟")):
            stop = "。" if count_han(spoken) or count_kana(spoken) else "."
            self.words[-1] = replace(
                self.words[-1], spoken=_TRAILING_MARKS.sub("", spoken, 1) + stop
            )

    def end(self) -> None:
        self._opening = None

    def _opens(self, marks: str) -> bool:
        leads = not self.words or (self._spaced and marks in "\"'")
        return bool(_OPENING.fullmatch(marks) or (leads and _SYMBOLS.fullmatch(marks)))

    def _add_speech(self, word: Word) -> None:
        if opening := self._opening:
            word = replace(word, spoken=opening.spoken[:_MOST_MARKS] + word.spoken)
            if _adjacent(opening, word):
                word = replace(word, written=opening.written + word.written, start=opening.start)
        if self.words and (self._spaced or would_merge(self.words[-1].spoken, word.spoken)):
            self.words[-1] = replace(self.words[-1], spoken=self.words[-1].spoken + " ")
        self.words.append(word)
        self._opening, self._spaced = None, False

    def _add_marks(self, marks: Word) -> None:
        last = self.words[-1]
        if has_speech(last.spoken[-_MOST_MARKS:]) or has_final_mark(marks.spoken):
            space = " " * (self._spaced and marks.spoken[0] not in ",.;:!?…»”。，")
            spoken = last.spoken + space + marks.spoken[:_MOST_MARKS]
            self.words[-1] = _extended(last, marks, spoken)
        self._spaced = False


def _adjacent(left: Word, right: Word) -> bool:
    return left.start + len(left.written) == right.start


def _extended(word: Word, suffix: Word, spoken: str) -> Word:
    written = word.written + suffix.written if _adjacent(word, suffix) else word.written
    return replace(word, spoken=spoken, written=written)


def _possessive(word: Word, suffix: Word) -> Word:
    word = _extended(word, suffix, word.spoken + suffix.spoken)
    if not word.phonemes:
        return word
    last = word.phonemes[-1]
    ending = "ɪz" if last in "szʃʒʧʤ" else "s" if last in "ptkfθ" else "z"
    return replace(word, phonemes=word.phonemes + ending)
