"""Text in, in pieces of any size; segments out, as soon as each can be spoken.

    Source -> Scanner -> (Lexicon) -> Reader -> Draft -> Segment

Each stage pulls from the one before, so no work is done beyond the segment that is asked for.
"""

from collections.abc import Sequence
from functools import partial

from sonorant.text.characters import count_words, has_clause_mark, spoken_size
from sonorant.text.cuts import find_cut, split_word
from sonorant.text.detection import Detector
from sonorant.text.draft import Draft
from sonorant.text.languages import ScriptCheck, resolve_language
from sonorant.text.lexicon import Lexicon
from sonorant.text.reader import Reader
from sonorant.text.scanner import Scanner
from sonorant.text.segment import Segment, SegmentSizes
from sonorant.text.sentences import SentenceEnds
from sonorant.text.source import Source, Starved
from sonorant.text.tokens import Tokens

_FEWEST_FIRST_WORDS = 4
_MOST_FIRST_WORDS = 14
_DETECTION_TOKENS = 14
_MOST_DETECTION_TOKENS = 40


class Segmenter:
    """Not safe to use from two threads at once."""

    def __init__(
        self,
        sizes: SegmentSizes,
        languages: Sequence[str],
        *,
        language: str | None = None,
        normalize: bool = True,
        lexicon: Lexicon | None = None,
    ) -> None:
        asked = resolve_language(language, languages)
        self._detector = None if asked else Detector(languages)
        self._language = asked or languages[0]
        self._scripts = ScriptCheck(languages)
        self._sizes = sizes
        self._normalize = normalize

        self._source = Source()
        self._scanner = Scanner(self._source, strip_markup=normalize)
        self._scanned = self._tokens = Tokens(self._scanner.scan)
        if lexicon is not None:
            self._tokens = Tokens(partial(lexicon.apply, self._scanned))
        self._ends = SentenceEnds(self._tokens, languages)
        self._reader = Reader(self._source, self._tokens, self._ends, normalize=normalize)
        self._draft = Draft()

        self._in_sentence = False
        self._pause: float | None = None
        self._handed_out = 0

    @property
    def pending(self) -> int:
        """How many characters were fed and are not yet handed out."""
        drafted = self._draft.words[0].start if self._draft.words else None
        starts = (drafted, self._tokens.start, self._scanned.start, self._scanner.position)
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
        return self._hand_out(count)

    def _advance(self) -> None:
        token = self._tokens.peek()
        if not token.text:
            self._tokens.take()
            if token.kind == "close" and self._normalize:
                self._draft.close()
            self._pause = token.pause
            self._end_sentence()
            return
        if not self._in_sentence:
            if self._detector:
                self._language = self._detector.detect(self._sentence_opening(self._detector))
            self._in_sentence = True
        reading = self._reader.read(self._language)
        self._draft.add(reading.word, reading.spaced)
        if reading.ends_sentence:
            self._end_sentence()

    def _end_sentence(self) -> None:
        self._in_sentence = False
        self._draft.end()
        self._reader.forget_context()

    def _sentence_opening(self, detector: Detector) -> str:
        """Enough of the sentence to tell its language, and seldom more than its segment needs."""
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
            not self._handed_out
            and has_clause_mark(text)
            and count_words(text) >= _FEWEST_FIRST_WORDS
        )

    @property
    def _limit(self) -> int:
        # A reply that opens with "Sure." should not go on in scraps, so `first` is also a floor.
        grown = int(self._sizes.growth * self._handed_out)
        return min(self._sizes.longest, max(self._sizes.first, grown))

    def _ready_words(self) -> int | None:
        """How many of the drafted words make the next segment, if that is known yet."""
        words, limit = self._draft.words, self._limit
        if not words:
            return None if self._pause is None else 0
        while spoken_size(words[0].spoken.rstrip()) > limit:
            words[:1] = split_word(words[0], limit)
        text = "".join(word.spoken for word in words).rstrip()
        if spoken_size(text) > limit:
            return find_cut(words, limit)
        if not self._in_sentence or self._is_first_clause(text):
            return len(words)
        if not self._handed_out and len(words) > 1 and count_words(text) > _MOST_FIRST_WORDS:
            return find_cut(words, limit)
        return None

    def _hand_out(self, count: int) -> Segment:
        words = tuple(self._draft.words[:count])
        del self._draft.words[:count]
        pause = None
        if not self._draft.words:
            pause, self._pause = self._pause, None
        segment = Segment(words, self._language, pause)
        self._handed_out += spoken_size(segment.text)
        return segment
