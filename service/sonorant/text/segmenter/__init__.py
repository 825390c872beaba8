"""Text in, in pieces of any size; segments out, as soon as each can be spoken.

    MarkupFinder -> Source -> Scanner -> (Lexicon) -> Alphabet -> Reader -> WordBuffer -> Segment

Each stage pulls from the one before, so no work is done beyond the sentence that is being cut.
"""

from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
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
from sonorant.text.lexicon import Lexicon
from sonorant.text.markup import MarkupFinder, Settled
from sonorant.text.refusal import LanguageCheck
from sonorant.text.report import Report
from sonorant.text.segment import Direction, Segment, SegmentSizes, Word
from sonorant.text.segmenter.boundaries import SentenceEnds, find_cut, split_word
from sonorant.text.segmenter.reader import Reader, WordBuffer
from sonorant.text.segmenter.scanner import Scanner
from sonorant.text.source import Source
from sonorant.text.strays import Alphabet
from sonorant.text.tokens import Starved, Token, TokenQueue

SHORT_SILENCE = 0.2
"""In seconds: what a text with nothing to say, such as an emoji, is spoken as."""

_FEWEST_FIRST_WORDS = 4
_MOST_FIRST_WORDS = 14
_DETECTION_TOKENS = 14
_MOST_DETECTION_TOKENS = 40
_CHARACTERS_BEFORE, _WORDS_AFTER = 200, 5
_MOST_TURNS = 4
_MOST_SKIPPED = 40
"""So many skipped words end a segment, so that one call never reads for long."""
_CLOSING_MARKS = regex.compile(r"[.,;:!?…。，、；：！？]\p{P}*")

AsideT = TypeVar("AsideT", Word, Direction)


class Segmenter:
    """One utterance's text. It has no lock, so only one thread may use it at a time."""

    def __init__(
        self,
        sizes: SegmentSizes,
        languages: Sequence[str],
        *,
        language: str | None = None,
        normalize: bool = True,
        lexicon: Lexicon | None = None,
        other_models: Mapping[str, Sequence[str]] | None = None,
        follows: Collection[str] = (),
        language_of: Callable[[str | None], str | None] = lambda _: None,
    ) -> None:
        """`other_models` has each one's languages, for an error to suggest.

        `follows` is what the model acts on, and other markup gets a warning. It may have `pitch`,
        `volume`, `emphasis`, `phonemes`, `speaker`, and stage directions such as `laughter`.

        Detection starts from `language_of` the voice, which is None for the request's own.
        """
        alphabet = Alphabet(languages)
        self._check = LanguageCheck(alphabet, languages, language, other_models or {})
        self._detector = None if self._check.requested else LanguageDetector(languages)
        self._language_of = language_of
        self._language = self._check.requested or languages[0]
        self._report = Report(alphabet, languages, follows, lexicon)
        self._sizes = sizes
        self._normalize = normalize

        self._markup = MarkupFinder(normalize=normalize)
        self._source = Source()
        self._scanner = Scanner(self._source, strip_markup=normalize)
        self._queues = [TokenQueue(self._scanner.scan)]
        for stage in (lexicon.apply, alphabet.apply) if lexicon else (alphabet.apply,):
            self._queues.append(TokenQueue(partial(stage, self._queues[-1])))
        self._tokens = self._queues[-1]
        self._ends = SentenceEnds(self._tokens, languages)
        self._reader = Reader(self._source, self._tokens, self._ends, normalize)
        self._buffer = WordBuffer()

        self.voices: dict[str, None] = {}
        """The names in the `[voice:NAME]` tags that have been fed, in order, once each."""
        self._voice: str | None = None
        self._rate = 1.0
        self._turn: Token | None = None
        """A change of those two, which waits until the words before it are in segments."""
        self._voice_is_new = True
        self._settings: deque[Token] = deque()
        """The changes of pitch, volume and emphasis that no emitted word has reached."""
        self._style: Mapping[str, Any] = {}
        self._in_sentence = False
        self._pause: float | None = None
        self._gap: float | None = None
        """The pause that the layout asks for before the next word. It is None where none is wanted:
        until there has been speech, and after a flush or a pause that the text gave itself."""
        self._is_silent = True
        """Whether nothing can be heard of the text since the last flush."""
        self._skipped: deque[Word] = deque()
        self._read_to = 0
        self._before = ""
        self._emitted_size = 0
        """The spoken size of all the segments so far."""

    @property
    def pending(self) -> int:
        """How many characters were fed and are not yet in a segment, outside a hidden block."""
        buffered = self._buffer.words[0].start if self._buffer.words else None
        starts = (buffered, *(queue.start for queue in self._queues), self._scanner.position)
        hidden = block.text.tell() if (block := self._markup.open_block) else 0
        return self._source.length - hidden - min(start for start in starts if start is not None)

    @property
    def warnings(self) -> Sequence[str]:
        """What the speech will leave out or change, as far as the last sentence end or flush.

        It needs no segment to be cut, and a later call gives the same sentences and any new ones.
        """
        return self._report.warnings

    def feed(self, text: str) -> None:
        """Add text. If this raises `InvalidInput`, none of it was added."""
        settled = self._markup.feed(text)
        self._check.feed(settled.prose)
        self._source.append(text, settled)
        self._note(settled)

    def flush(self, *, final: bool = True) -> None:
        """Let all that was fed be spoken now. Feeding may go on afterwards.

        Unless the flush is final, an open `<think>` goes on hiding its text, as it may yet close.
        """
        settled = self._markup.feed("", flush=True, final=final)
        self._check.feed(settled.prose, flush=True)
        self._source.flush(settled)
        self._note(settled)
        self._report.add_prose("\n")
        if block := self._markup.open_block:
            self._report.add("held", block.opening)

    def next_segment(self) -> Segment | None:
        """The next segment, or None until there is more text or a flush."""
        try:
            while (count := self._ready_words()) is None:
                self._advance()
        except Starved:
            return None
        if not self._emitted_size and self._read_whole_sentence():
            count = len(self._buffer.words)
        return self._emit(count)

    def _note(self, settled: Settled) -> None:
        self.voices |= dict.fromkeys(token.voice for token in settled.tokens if token.voice)
        self._settings += (token for token in settled.tokens if token.kind == "setting")
        self._report.add_prose(settled.prose)
        for markup in settled.markup:
            for token in markup.tokens:
                self._report.add_markup(token, self._source.slice(markup.start, markup.end))

    def _read_whole_sentence(self) -> bool:
        """Read on past an early cut. True if the sentence has all arrived and may stay whole."""
        limit = min(self._sizes.whole_first_sentence, self._sizes.longest)
        with suppress(Starved):
            while spoken_size(self._buffer.text) <= limit:
                if not self._in_sentence:
                    return True
                self._advance()
        return False

    def _advance(self) -> None:
        if self._turn:
            self._begin_turn(self._turn)
        token = self._tokens.peek()
        if token.kind == "turn":
            self._end_turn()
        elif not token.text:
            self._cross(*self._tokens.take())
        elif self._gap and has_speech(token.text):
            self._pause, self._gap = self._gap, 0.0
        else:
            self._read_word(token)

    def _read_word(self, token: Token) -> None:
        if not self._in_sentence:
            if self._detector:
                if self._voice_is_new:
                    self._detector.start_from(self._language_of(self._voice))
                    self._voice_is_new = False
                self._language = self._detector.detect(self._sentence_opening(self._detector))
            self._in_sentence = True
        word, ends_sentence = self._reader.read(self._language)
        self._read_to = word.start + len(word.written)
        if word.stray == "skipped":
            self._skipped.append(replace(word, spoken=""))
            # The punctuation after it still counts.
            word = Word(word.spoken, "", self._read_to)
        self._buffer.add(word, token.spaced)
        if self._buffer.words:
            self._gap, self._is_silent = 0.0, False
        if len(self._skipped) >= _MOST_SKIPPED:
            self._pause, ends_sentence = 0.0, True
        if ends_sentence:
            self._end_sentence()

    def _cross(self, token: Token) -> None:
        """Pass the end of a block, a pause or a flush."""
        self._read_to = token.start
        if token.kind == "close":
            if self._normalize:
                self._buffer.close()
            if self._gap is not None:
                self._gap = max(self._gap, token.pause or 0.0)
        elif token.kind == "flush":
            self._pause = SHORT_SILENCE if self._is_silent else self._pause_for_left_overs()
            self._gap, self._is_silent = None, True
        else:
            self._pause = token.pause
            if token.pause:
                self._gap, self._is_silent = None, False
        self._end_sentence()

    def _end_turn(self) -> None:
        """Pass a `[voice:NAME]` or a `[rate:1.1]`."""
        count = 1
        while self._in_sentence and count < _MOST_TURNS and self._tokens.peek(count).kind == "turn":
            count += 1
        if self._in_sentence and _CLOSING_MARKS.fullmatch(self._tokens.peek(count).text):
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
        if changes_speaker and self._normalize and not has_clause_mark(self._buffer.text):
            self._buffer.close()
        self._pause = self._pause_for_left_overs()
        self._end_sentence()

    def _begin_turn(self, turn: Token) -> None:
        if turn.voice is not None:
            self._voice, self._voice_is_new = turn.voice or None, True
        self._rate, self._turn = turn.rate, None

    def _pause_for_left_overs(self) -> float | None:
        """Skipped words and directions after the last sentence need a segment to carry them."""
        directions = self._scanner.directions
        left_over = self._skipped or (directions and directions[0].start < self._read_to)
        return 0.0 if left_over and not self._buffer.words else None

    def _end_sentence(self) -> None:
        self._in_sentence = False
        self._buffer.end()
        self._reader.forget_context()

    def _sentence_opening(self, detector: LanguageDetector) -> str:
        """Enough of the sentence to detect its language, but seldom more than its segment needs."""
        text = ""
        for index in range(_MOST_DETECTION_TOKENS):
            token = self._tokens.peek(index)
            text += "" if token.stray else token.with_space
            if not token.text or self._ends.at(index, ""):
                break
            enough = index + 1 >= _DETECTION_TOKENS or self._is_first_clause(text)
            if enough and not detector.waits_for_kana(text):
                break
        return text

    def _is_first_clause(self, text: str) -> bool:
        return (
            not self._emitted_size
            and has_clause_mark(text)
            and count_words(text) >= _FEWEST_FIRST_WORDS
        )

    @property
    def _limit(self) -> int:
        # `first` is also a minimum, or the segments after a short one ("Sure.") would be tiny.
        grown = int(self._sizes.growth * self._emitted_size)
        return min(self._sizes.longest, max(self._sizes.first, grown))

    def _ready_words(self) -> int | None:
        """How many of the buffered words make the next segment, if that is known yet."""
        words, limit = self._buffer.words, self._limit
        if not words:
            return None if self._pause is None else 0
        while spoken_size(words[0].spoken.rstrip()) > limit:
            words[:1] = split_word(words[0], limit)
        text = self._buffer.text
        if spoken_size(text) > limit:
            return self._cut(limit)
        if not self._in_sentence or self._is_first_clause(text):
            return len(words)
        if not self._emitted_size and len(words) > 1 and count_words(text) > _MOST_FIRST_WORDS:
            return self._cut(limit)
        return None

    def _cut(self, limit: int) -> int | None:
        """Where to cut the sentence. A cut between words waits for the context after it."""
        count = find_cut(self._buffer.words, limit)
        following = self._following(count)
        is_short = 0 < len(following) < _WORDS_AFTER and not has_clause_mark(following[-1].spoken)
        return None if is_short and self._in_sentence else count

    def _following(self, count: int) -> list[Word]:
        """The first few words of what is left of the clause after a cut."""
        words, end = self._buffer.words, count
        while 0 < end < min(len(words), count + _WORDS_AFTER):
            if has_clause_mark(words[end - 1].spoken):
                break
            end += 1
        return words[count:end]

    def _styled(self, word: Word) -> Word:
        while self._settings and self._settings[0].start <= word.start:
            self._style = self._settings.popleft().settings
        return replace(word, **self._style) if any(self._style.values()) else word

    def _emit(self, count: int) -> Segment:
        after = "".join(word.spoken for word in self._following(count)).strip()
        words = tuple(map(self._styled, self._buffer.words[:count]))
        del self._buffer.words[:count]
        rest, pause = self._buffer.words, None
        if not rest:
            pause, self._pause = self._pause, None
        end = rest[0].start if rest else self._read_to
        skipped = _take_before(end, self._skipped)
        directions = _take_before(end, self._scanner.directions)
        segment = Segment(words, self._language, pause, skipped, directions, self._before, after)
        segment = replace(segment, voice=self._voice, rate=self._rate)
        said = f"{self._before}{'' if ends_wide(self._before) else ' '}{segment.text}".strip()
        self._before = said[-_CHARACTERS_BEFORE:] if self._in_sentence or rest else ""
        self._emitted_size += spoken_size(segment.text)
        return segment


def _take_before(end: int, asides: deque[AsideT]) -> tuple[AsideT, ...]:
    taken = []
    while asides and asides[0].start < end:
        taken.append(asides.popleft())
    return tuple(taken)
