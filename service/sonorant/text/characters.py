"""Kinds of character, and the measures built on them."""

import regex

HAN = r"[\p{Han}&&\P{So}]"
"""For patterns compiled with `regex.V1`."""
WIDE_MARKS = "。！？，、；：（）《》〈〉「」『』【】〔〕｡､"
CLOSERS = r"""[\p{Pe}\p{Pf}"'“*_]*"""

_HAN = regex.compile(HAN, regex.V1)
_WIDE = regex.compile(rf"{HAN}|[{WIDE_MARKS}]", regex.V1)
_SPEECH = regex.compile(r"[\p{L}\p{N}]")
_SENTENCE_END = regex.compile(rf"(?r)[.!?…‽。｡！？।॥]{CLOSERS}\s*")
_CLAUSE_END = regex.compile(rf"(?r)(?:[,;:，、；：—–)）]|\s-|--){CLOSERS}\s*")


def count_han(text: str) -> int:
    return 0 if text.isascii() else len(_HAN.findall(text))


def is_wide(character: str) -> bool:
    """Whether it is Chinese writing, which has no spaces."""
    return _WIDE.match(character) is not None


def has_speech(text: str) -> bool:
    return _SPEECH.search(text) is not None


def has_final_mark(text: str) -> bool:
    return _SENTENCE_END.match(text) is not None


def has_clause_mark(text: str) -> bool:
    return _CLAUSE_END.match(text) is not None


def spoken_size(text: str) -> int:
    """The length that `SegmentSizes` limits."""
    return len(text) + 2 * count_han(text)


def count_words(text: str) -> float:
    """Roughly, with three Chinese characters to two words."""
    return count_han(text) / 1.5 + sum(map(has_speech, _HAN.sub(" ", text).split()))


def would_merge(left: str, right: str) -> bool:
    """Whether two texts need a space between them to stay two words."""
    return all(
        (edge.isalnum() or edge in extra) and not is_wide(edge)
        for edge, extra in ((left[-1:] or " ", ",;:!?"), (right[:1] or " ", ""))
    )
