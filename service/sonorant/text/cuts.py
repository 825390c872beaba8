"""Where to cut a sentence that is too long for one segment."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import regex

from sonorant.text.characters import has_clause_mark, has_speech, spoken_size
from sonorant.text.segment import Word


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_CONJUNCTIONS = _words(
    """and but or nor because although though while whereas when whenever where which who whose
    that if unless until since so y pero porque aunque cuando mientras que et mais ou parce quand
    lorsque qui e ma perché che quando mentre mas enquanto और लेकिन कि क्योंकि या जो 但 而 并 或 却
    и но или что чтобы потому когда если который لكن لأن أو ثم عندما 그리고 하지만 그러나 또는"""
)
_PREPOSITIONS = _words(
    """about above across after against along among around as at before behind below between by
    during for from in inside into near on over through to towards toward under with within without
    en con para por desde hasta sin sobre dans avec pour sur sans chez per tra senza em com sem
    在 把 被 从 对 向 给 和 与 是 в на с к у о из от по за для без في من إلى على عن مع"""
)
_LEANS_FORWARD = (
    _CONJUNCTIONS
    | _PREPOSITIONS
    | _words(
        """a an the of my your his her its our their this very not mister missus doctor
        à el la los las un una de del le les une des du il lo gli di o os um uma do da"""
    )
)
_LEANS_BACK = _words("的 了 着 们 में से को पर ने")
_ENDING = regex.compile(r"(?![おご])\p{Hiragana}")
"""Japanese endings and particles, which close a phrase. お and ご open one."""
_SHORTEST_TAIL = 12
"""A cut between words leaves at least this much for the next segment, where it can."""


def find_cut(words: Sequence[Word], limit: int) -> int:
    """How many words to hand out: at least one, and never all."""
    sizes = list(accumulate(spoken_size(word.spoken) for word in words))
    counts = [count for count in range(1, len(words)) if sizes[count - 1] <= limit]

    def merit(count: int) -> tuple[bool, bool, int, int]:
        rank = _rank(words[count - 1], words[count])
        size = sizes[count - 1]
        long_enough = size >= min(limit, sizes[-1]) / 4
        return long_enough, rank == 4 or sizes[-1] - size >= _SHORTEST_TAIL, rank, count

    return max(counts, key=merit, default=1)


def _rank(before: Word, after: Word) -> int:
    left, right = before.spoken.strip().lower(), after.spoken.strip().lower()
    if has_clause_mark(left):
        return 4
    if left in _LEANS_FORWARD or right in _LEANS_BACK or _ENDING.match(right):
        return 0
    if _ENDING.match(left):
        return 3 if left in "はがをにでともてら" else 2
    if right in _CONJUNCTIONS or right[0] in "(（":
        return 3
    return 2 if right in _PREPOSITIONS or left in _LEANS_BACK else 1


def split_word(word: Word, limit: int) -> list[Word]:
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
    return [Word(spoken[:cut], word.written[:share], word.start), rest]
