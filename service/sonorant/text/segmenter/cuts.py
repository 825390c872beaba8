"""How many words go in a segment: a whole sentence, or those up to its most natural gap."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate

import regex

from sonorant.text.characters import count_words, has_clause_mark, has_speech, spoken_size
from sonorant.text.segment import Segment, SegmentSizes, Word
from sonorant.text.segmenter.boundaries import word_set
from sonorant.text.segmenter.builder import SegmentBuilder
from sonorant.text.tokens import Starved

_MOST_FIRST_WORDS = 14
_WORDS_AFTER = 5
_CONJUNCTIONS = word_set(
    """and but or nor because although though while whereas when whenever where which who whose
    that if unless until since so y pero porque aunque cuando mientras que et mais ou parce quand
    lorsque qui e ma perché che quando mentre mas enquanto और लेकिन कि क्योंकि या जो 但 而 并 或 却
    и но или что чтобы потому когда если который لكن لأن أو ثم عندما 그리고 하지만 그러나 또는"""
)
_PREPOSITIONS = word_set(
    """about above across after against along among around as at before behind below between by
    during for from in inside into near on over through to towards toward under with within without
    en con para por desde hasta sin sobre dans avec pour sur sans chez per tra senza em com sem
    在 把 被 从 对 向 给 和 与 是 в на с к у о из от по за для без في من إلى على عن مع"""
)
_NO_CUT_AFTER = (
    _CONJUNCTIONS
    | _PREPOSITIONS
    | word_set(
        """a an the of my your his her its our their this very not mister missus doctor
        à el la los las un una de del le les une des du il lo gli di o os um uma do da"""
    )
)
_POSTPOSITIONS = word_set("的 了 着 们 में से को पर ने")
_JAPANESE_ENDING = regex.compile(r"(?![おご])\p{Hiragana}")
"""Japanese endings and particles, which close a phrase. お and ご open one."""
_SHORTEST_TAIL = 12
"""A cut between words leaves at least this much for the next segment, where it can."""


def cut_segment(builder: SegmentBuilder, sizes: SegmentSizes) -> Segment | None:
    """Read until the next segment is known. None if that takes more text."""
    # `first` is also a minimum, or the segments after a short one ("Sure.") would be tiny.
    limit = min(sizes.longest, max(sizes.first, int(sizes.growth * builder.taken_size)))
    try:
        while (count := _ready_words(builder, limit)) is None:
            builder.advance()
    except Starved:
        return None
    if not builder.taken_size and _read_whole_sentence(builder, sizes):
        count = len(builder.buffer.words)
    after = "".join(word.spoken for word in _following(builder.buffer.words, count))
    return builder.take(count, after.strip())


def _ready_words(builder: SegmentBuilder, limit: int) -> int | None:
    """How many of the buffered words make the next segment, if that is known yet."""
    if not (words := builder.buffer.words):
        return None if builder.pause is None else 0
    while spoken_size(words[0].spoken.rstrip()) > limit:
        words[:1] = _split_word(words[0], limit)
    text = builder.buffer.text
    if spoken_size(text) <= limit:
        if not builder.in_sentence or builder.is_first_clause(text):
            return len(words)
        if builder.taken_size or len(words) == 1 or count_words(text) <= _MOST_FIRST_WORDS:
            return None
    # A cut between words waits for the context after it.
    count = _find_cut(words, limit)
    following = _following(words, count)
    is_short = 0 < len(following) < _WORDS_AFTER and not has_clause_mark(following[-1].spoken)
    return None if is_short and builder.in_sentence else count


def _read_whole_sentence(builder: SegmentBuilder, sizes: SegmentSizes) -> bool:
    """Read on past an early cut. True if the sentence has all arrived and may stay whole."""
    with suppress(Starved):
        while spoken_size(builder.buffer.text) <= min(sizes.whole_first_sentence, sizes.longest):
            if not builder.in_sentence:
                return True
            builder.advance()
    return False


def _following(words: list[Word], count: int) -> list[Word]:
    """The first few words of what is left of the clause after a cut."""
    end, last = count, min(len(words), count + _WORDS_AFTER)
    while 0 < end < last and not has_clause_mark(words[end - 1].spoken):
        end += 1
    return words[count:end]


def _find_cut(words: Sequence[Word], limit: int) -> int:
    """How many words of a long sentence go in the next segment: at least one, and never all."""
    sizes = list(accumulate(spoken_size(word.spoken) for word in words))
    counts = [count for count in range(1, len(words)) if sizes[count - 1] <= limit]

    def merit(count: int) -> tuple[bool, bool, int, int]:
        rank = _gap_rank(words[count - 1], words[count])
        size = sizes[count - 1]
        long_enough = size >= min(limit, sizes[-1]) / 4
        return long_enough, rank == 4 or sizes[-1] - size >= _SHORTEST_TAIL, rank, count

    return max(counts, key=merit, default=1)


def _gap_rank(before: Word, after: Word) -> int:
    """How natural a pause between two words is, from 0 inside a phrase to 4 after a clause."""
    left, right = before.spoken.strip().lower(), after.spoken.strip().lower()
    if has_clause_mark(left):
        return 4
    if left in _NO_CUT_AFTER or right in _POSTPOSITIONS or _JAPANESE_ENDING.match(right):
        return 0
    if _JAPANESE_ENDING.match(left):
        return 3 if left in "はがをにでともてら" else 2
    if right in _CONJUNCTIONS or right[0] in "(（":
        return 3
    return 2 if right in _PREPOSITIONS or left in _POSTPOSITIONS else 1


def _split_word(word: Word, limit: int) -> list[Word]:
    """A head that fits the limit, and the rest. They share the written text in proportion."""
    spoken = word.spoken
    sizes = accumulate(map(spoken_size, spoken[:limit]))
    fits = max(1, sum(size <= limit for size in sizes))
    cut = spoken.rfind(" ", fits // 2, fits) + 1 or fits
    if word.phonemes or not has_speech(spoken[cut:]):
        return [replace(word, spoken=spoken[:cut])]
    share = len(word.written) * cut // len(spoken.rstrip())
    rest = Word(spoken[cut:], word.written[share:], word.start + share)
    if not has_speech(spoken[:cut]):
        return [replace(word, spoken=rest.spoken)]
    return [replace(word, spoken=spoken[:cut], written=word.written[:share]), rest]
