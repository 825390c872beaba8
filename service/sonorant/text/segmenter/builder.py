"""Gathering words for the next segment, with their language, voice, style and pause."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import regex

from sonorant.text.characters import (
    count_words,
    ends_wide,
    has_clause_mark,
    has_speech,
    spoken_size,
)
from sonorant.text.languages import LanguageDetector
from sonorant.text.segment import Direction, Segment, Word
from sonorant.text.segmenter.reader import Reader, WordBuffer
from sonorant.text.tokens import Token

SHORT_SILENCE = 0.2
"""In seconds: what a text with nothing to say, such as an emoji, is spoken as."""

_FEWEST_FIRST_WORDS = 4
_DETECTION_TOKENS = 14
_MOST_DETECTION_TOKENS = 40
_CHARACTERS_BEFORE = 200
_MOST_TURNS = 4
_MOST_SKIPPED = 40
"""So many skipped words end a segment, so that one call never reads for long."""
_CLOSING_MARKS = regex.compile(r"[.,;:!?…。，、；：！？]\p{P}*")

AsideT = TypeVar("AsideT", Word, Direction)


class SegmentBuilder:
    """`advance` reads on by a word or a pause, and `take` makes a segment of the first words."""

    def __init__(
        self,
        reader: Reader,
        directions: deque[Direction],
        language: str,
        detector: LanguageDetector | None,
        language_of: Callable[[str | None], str | None],
    ) -> None:
        """`directions` grows as the text is scanned. With no detector, `language` stays."""
        self._reader, self._tokens = reader, reader.tokens
        self._directions = directions
        self._language = language
        self._detector = detector
        self._language_of = language_of
        self.buffer = WordBuffer()
        self._voice: str | None = None
        self._rate = 1.0
        self._turn: Token | None = None
        """A change of those two, which waits until the words before it are in segments."""
        self._voice_is_new = True
        self.settings: deque[Token] = deque()
        """The changes of pitch, volume and emphasis that no taken word has reached."""
        self._style: Mapping[str, Any] = {}
        self.in_sentence = False
        self.pause: float | None = None
        """The pause that is due after the words in the buffer."""
        self._gap: float | None = None
        """The pause that the layout asks for before the next word. It is None where none is wanted:
        until there has been speech, and after a flush or a pause that the text gave itself."""
        self._is_silent = True
        """Whether nothing can be heard of the text since the last flush."""
        self._skipped: deque[Word] = deque()
        self._read_to = 0
        self._before = ""
        self.taken_size = 0
        """The spoken size of all the segments so far."""

    def advance(self) -> None:
        if self._turn:
            self._begin_turn(self._turn)
        token = self._tokens.peek()
        if token.kind == "turn":
            self._end_turn()
        elif not token.text:
            self._cross(*self._tokens.take())
        elif self._gap and has_speech(token.text):
            self.pause, self._gap = self._gap, 0.0
        else:
            self._read_word(token)

    def take(self, count: int, after: str) -> Segment:
        """A segment of the first `count` words. `after` becomes its `Segment.after`."""
        words = tuple(map(self._styled, self.buffer.words[:count]))
        del self.buffer.words[:count]
        rest, pause = self.buffer.words, None
        if not rest:
            pause, self.pause = self.pause, None
        end = rest[0].start if rest else self._read_to
        skipped = _take_before(end, self._skipped)
        directions = _take_before(end, self._directions)
        segment = Segment(words, self._language, pause, skipped, directions, self._before, after)
        segment = replace(segment, voice=self._voice, rate=self._rate)
        said = f"{self._before}{'' if ends_wide(self._before) else ' '}{segment.text}".strip()
        self._before = said[-_CHARACTERS_BEFORE:] if self.in_sentence or rest else ""
        self.taken_size += spoken_size(segment.text)
        return segment

    def is_first_clause(self, text: str) -> bool:
        return (
            not self.taken_size
            and has_clause_mark(text)
            and count_words(text) >= _FEWEST_FIRST_WORDS
        )

    def _read_word(self, token: Token) -> None:
        if not self.in_sentence:
            if self._detector:
                if self._voice_is_new:
                    self._detector.start_from(self._language_of(self._voice))
                    self._voice_is_new = False
                self._language = self._detector.detect(self._sentence_opening(self._detector))
            self.in_sentence = True
        word, ends_sentence = self._reader.read(self._language)
        self._read_to = word.start + len(word.written)
        if word.stray == "skipped":
            self._skipped.append(replace(word, spoken=""))
            # The punctuation after it still counts.
            word = Word(word.spoken, "", self._read_to)
        self.buffer.add(word, token.spaced)
        if self.buffer.words:
            self._gap, self._is_silent = 0.0, False
        if len(self._skipped) >= _MOST_SKIPPED:
            self.pause, ends_sentence = 0.0, True
        if ends_sentence:
            self._end_sentence()

    def _cross(self, token: Token) -> None:
        """Pass the end of a block, a pause or a flush."""
        self._read_to = token.start
        if token.kind == "close":
            if self._reader.normalize:
                self.buffer.close()
            if self._gap is not None:
                self._gap = max(self._gap, token.pause or 0.0)
        elif token.kind == "flush":
            self.pause = SHORT_SILENCE if self._is_silent else self._pause_for_left_overs()
            self._gap, self._is_silent = None, True
        else:
            self.pause = token.pause
            if token.pause:
                self._gap, self._is_silent = None, False
        self._end_sentence()

    def _end_turn(self) -> None:
        """Pass a `[voice:NAME]` or a `[rate:1.1]`."""
        count = 1
        while self.in_sentence and count < _MOST_TURNS and self._tokens.peek(count).kind == "turn":
            count += 1
        if self.in_sentence and _CLOSING_MARKS.fullmatch(self._tokens.peek(count).text):
            # In `[rate:0.8]slowly[rate:1].` the full stop belongs to the word before the tags.
            *turns, marks = self._tokens.take(count + 1)
            for token in (*reversed(turns), marks):
                self._tokens.put_back(token)
            self._read_word(marks)
            return
        [self._turn] = self._tokens.take()
        self._read_to = max(self._read_to, self._turn.start)
        # A speaker's line needs no full stop, but `"Go," [voice:rook] he said` keeps its comma.
        changes_speaker = self._turn.voice is not None
        if changes_speaker and self._reader.normalize and not has_clause_mark(self.buffer.text):
            self.buffer.close()
        self.pause = self._pause_for_left_overs()
        self._end_sentence()

    def _begin_turn(self, turn: Token) -> None:
        if turn.voice is not None:
            self._voice, self._voice_is_new = turn.voice or None, True
        self._rate, self._turn = turn.rate, None

    def _pause_for_left_overs(self) -> float | None:
        """Skipped words and directions after the last sentence need a segment to carry them."""
        directions = self._directions
        left_over = self._skipped or (directions and directions[0].start < self._read_to)
        return 0.0 if left_over and not self.buffer.words else None

    def _end_sentence(self) -> None:
        self.in_sentence = False
        self.buffer.end()
        self._reader.forget_context()

    def _sentence_opening(self, detector: LanguageDetector) -> str:
        """Enough of the sentence to detect its language, but seldom more than its segment needs."""
        text = ""
        for index in range(_MOST_DETECTION_TOKENS):
            token = self._tokens.peek(index)
            text += "" if token.stray else token.with_space
            if not token.text or self._reader.ends.at(index, ""):
                break
            enough = index + 1 >= _DETECTION_TOKENS or self.is_first_clause(text)
            if enough and not detector.waits_for_kana(text):
                break
        return text

    def _styled(self, word: Word) -> Word:
        while self.settings and self.settings[0].start <= word.start:
            self._style = self.settings.popleft().settings
        return replace(word, **self._style) if any(self._style.values()) else word


def _take_before(end: int, asides: deque[AsideT]) -> tuple[AsideT, ...]:
    taken = []
    while asides and asides[0].start < end:
        taken.append(asides.popleft())
    return tuple(taken)
