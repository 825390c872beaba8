"""Kinds of character, and the measures built on them."""

import html
from collections.abc import Iterable
from html.entities import html5

import regex

HAN = r"[\p{Han}&&\P{So}]"
"""For patterns compiled with `regex.V1`, like the two below."""
KANA = r"[[\p{Hiragana}\p{Katakana}]&&\p{L}]"
KANA_MARK = r"[ーｰﾞﾟ\u3099\u309a]"
"""Length and voicing marks, which belong to the kana before them."""
WIDE_MARKS = "。！？，、；：（）《》〈〉「」『』【】〔〕｡､"
CLOSERS = r"""[\p{Pe}\p{Pf}"'“*_]*"""

_HAN = regex.compile(HAN, regex.V1)
_KANA = regex.compile(KANA, regex.V1)
_SYLLABLE = regex.compile(f"{KANA}|[가-힣]", regex.V1)
_UNSPACED = regex.compile(f"{HAN}|{KANA}{KANA_MARK}*", regex.V1)
_WIDE = regex.compile(f"{_UNSPACED.pattern}|[{WIDE_MARKS}]", regex.V1)
_WIDE_END = regex.compile(_WIDE.pattern, regex.V1 | regex.REVERSE)
_ENTITY = regex.compile(r"&(\w{2,31};)|&#\w{2,8};")
_SPEECH = regex.compile(r"[\p{L}\p{N}]")
_NOT_IPA = regex.compile(r"[^\p{Ll}\p{Lm}\p{M}\p{Sk}AIOQWYTʔʕʡʢʘǀǁǂǃ .,:'‿|‖↓→↗↘-]|[\p{Cyrillic}]")
_IN_ARABIC = r"(?<=[ء-ؿف-ي].{0,32})"
_SENTENCE_END = regex.compile(rf"(?r)(?:[.!?…‽。｡！？।॥]|{_IN_ARABIC}[؟۔]){CLOSERS}\s*")
_CLAUSE_END = regex.compile(rf"(?r)(?:[,;:，、；：—–)）]|\s-|--|{_IN_ARABIC}[،؛]){CLOSERS}\s*")


def count_han(text: str) -> int:
    return 0 if text.isascii() else len(_HAN.findall(text))


def count_kana(text: str) -> int:
    return 0 if text.isascii() else len(_KANA.findall(text))


def count_syllable_signs(text: str) -> int:
    """Kana and Hangul."""
    return 0 if text.isascii() else len(_SYLLABLE.findall(text))


def is_wide(character: str) -> bool:
    """Whether it is Chinese or Japanese writing, which has no spaces."""
    return _WIDE.match(character) is not None


def ends_wide(text: str) -> bool:
    return _WIDE_END.match(text) is not None


def has_speech(text: str) -> bool:
    return _SPEECH.search(text) is not None


def has_final_mark(text: str) -> bool:
    return _SENTENCE_END.match(text) is not None


def has_clause_mark(text: str) -> bool:
    return _CLAUSE_END.match(text) is not None


def find_non_ipa(text: str) -> str | None:
    """The first character that has no place in a pronunciation. Kokoro's own capitals have one."""
    return found[0] if (found := _NOT_IPA.search(text)) else None


def decode_entities(text: str) -> str:
    """Only whole ones, since `html.unescape` would also find one in `?a=1&copy=2`."""
    return _ENTITY.sub(lambda m: html5.get(m[1], m[0]) if m[1] else html.unescape(m[0]), text)


def spoken_size(text: str) -> int:
    """The length that `SegmentSizes` limits."""
    return len(text) + 2 * count_han(text) + count_syllable_signs(text)


def count_words(text: str) -> float:
    """Roughly, with three Chinese characters to two words, and three kana to one."""
    spaced = sum(map(has_speech, _UNSPACED.sub(" ", text).split()))
    return count_han(text) / 1.5 + count_kana(text) / 3 + spaced


def join_words(texts: Iterable[str]) -> str:
    """With spaces, except beside Chinese and Japanese writing."""
    joined = ""
    for text in filter(None, texts):
        joined += " " * bool(joined and not ends_wide(joined) and not is_wide(text[0])) + text
    return joined


def would_merge(left: str, right: str) -> bool:
    """Whether two texts need a space between them to stay two words."""
    open_ended = left[-1:].isalnum() or left.endswith(tuple(",;:!?"))
    return open_ended and right[:1].isalnum() and not ends_wide(left) and not is_wide(right[0])
