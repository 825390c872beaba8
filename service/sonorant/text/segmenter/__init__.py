"""Text in, in pieces of any size; segments out, as soon as each can be spoken.

    Source -> Scanner -> (Lexicon) -> Reader -> WordBuffer -> Segment

Each stage pulls from the one before, so no work is done beyond the sentence that is being cut.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from sonorant.text.characters import count_words, has_clause_mark, spoken_size
from sonorant.text.languages import LanguageDetector, ScriptCheck, resolve_language
from sonorant.text.lexicon import Lexicon
from sonorant.text.segment import Segment, SegmentSizes
from sonorant.text.segmenter.boundaries import SentenceEnds, find_cut, split_word
from sonorant.text.segmenter.reader import Reader, WordBuffer
from sonorant.text.segmenter.scanner import Scanner
from sonorant.text.source import Source, Starved, TokenQueue

_FEWEST_FIRST_WORDS = 4
_MOST_FIRST_WORDS = 14
_DETECTION_TOKENS = 14
_MOST_DETECTION_TOKENS = 40
_CHARACTERS_BEFORE, _WORDS_AFTER = 200, 2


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
    ) -> None:
        requested = resolve_language(language, languages)
        self._detector = None if requested else LanguageDetector(languages)
        self._language = requested or languages[0]
        self._scripts = ScriptCheck(languages)
        self._sizes = sizes
        self._normalize = normalize

        self._source = Source()
        self._scanner = Scanner(self._source, strip_markup=normalize)
        self._scanned = self._tokens = TokenQueue(self._scanner.scan)
        if lexicon is not None:
            self._tokens = TokenQueue(partial(lexicon.apply, self._scanned))
        self._ends = SentenceEnds(self._tokens, languages)
        self._reader = Reader(self._source, self._tokens, self._ends, normalize=normalize)
        self._buffer = WordBuffer()

        self._in_sentence = False
        self._pause: float | None = None
        self._before = ""
        self._emitted_size = 0
        """The spoken size of all the segments so far."""

    @property
    def pending(self) -> int:
        """How many characters were fed and are not yet in a segment."""
        buffered = self._buffer.words[0].start if self._buffer.words else None
        starts = (buffered, self._tokens.start, self._scanned.start, self._scanner.position)
        return self._source.length - min(start for start in starts if start is not None)

    def feed(self, text: str) -> None:
        """Add text. If this raises `InvalidInput`, none of it was added."""
        length = self._source.length
        self._scripts.check(self._source.slice(max(0, length - 2), length) + text)
        self._source.append(text)

    def flush(self) -> None:
        """Let all that was fed be spoken now. Feeding may go on afterwards."""
        self._source.flush()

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
        token = self._tokens.peek()
        if not token.text:
            self._tokens.take()
            if token.kind == "close" and self._normalize:
                self._buffer.close()
            self._pause = token.pause
            self._end_sentence()
            return
        if not self._in_sentence:
            if self._detector:
                self._language = self._detector.detect(self._sentence_opening(self._detector))
            self._in_sentence = True
        word, ends_sentence = self._reader.read(self._language)
        self._buffer.add(word, token.spaced)
        if ends_sentence:
            self._end_sentence()

    def _end_sentence(self) -> None:
        self._in_sentence = False
        self._buffer.end()
        self._reader.forget_context()

    def _sentence_opening(self, detector: LanguageDetector) -> str:
        """Enough of the sentence to detect its language, but seldom more than its segment needs."""
        text = ""
        for index in range(_MOST_DETECTION_TOKENS):
            token = self._tokens.peek(index)
            text += token.with_space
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
        words = self._buffer.words
        count = find_cut(words, limit)
        has_context = len(words) - count >= _WORDS_AFTER or has_clause_mark(words[count - 1].spoken)
        return count if has_context or not self._in_sentence else None

    def _emit(self, count: int) -> Segment:
        words = tuple(self._buffer.words[:count])
        del self._buffer.words[:count]
        pause = None
        if not self._buffer.words:
            pause, self._pause = self._pause, None
        said = "".join(word.spoken for word in words)
        following = [] if has_clause_mark(said) else self._buffer.words[:_WORDS_AFTER]
        after = "".join(word.spoken for word in following).strip()
        segment = Segment(words, self._language, pause, before=self._before.strip(), after=after)
        goes_on = self._in_sentence or self._buffer.words
        self._before = f"{self._before}{said.rstrip()} "[-_CHARACTERS_BEFORE:] if goes_on else ""
        self._emitted_size += spoken_size(segment.text)
        return segment
