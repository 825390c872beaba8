"""Repairing a transcript with what the recogniser heard.

The recogniser knows which words were said, and when. The user knows better how they are spelt.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import product

import regex

from sonorant.engines.interface import Phrase
from sonorant.text.characters import HAN, KANA, count_han, join_words

_MARK = r"[^\s\p{L}\p{N}]"
_UNSPACED = f"[{HAN}{KANA}]"
_SPACED = rf"[\p{{L}}\p{{N}}][\S--{_UNSPACED}]*"
_WORD = regex.compile(
    rf"{_MARK}{{0,4}}(?:{_UNSPACED}{_MARK}*|{_SPACED})(?: {_MARK}+(?!\S))?", regex.V1
)
"""A word, or one Chinese or Japanese character, with its punctuation."""

_CLOSE, _CLOSE_FOR_A_NAME = 0.6, 0.3
"""The share of their letters that two spellings of the same words have in common."""
_MIN_AGREEMENT = 0.3
"""With fewer of its words in runs that were heard, a transcript is of some other recording."""
_FEW_WORDS = 3
_MAX_NUMBER_WORDS = 10
_MAX_PAIRS = 300
"""Where two stretches that disagree have more pairs of words, they are not compared."""
_HESITATIONS = frozenset({"um", "uh", "er", "erm", "ah", "hmm", "mm", "嗯", "呃", "啊"})
"""Whisper leaves these out, although they are said."""


@dataclass(frozen=True)
class _Word:
    text: str
    sound: str
    """Its letters in lower case. Pinyin makes homophones, and both Chinese scripts, the same."""
    phrase: int = 0


def repair(transcript: str, heard: Sequence[Phrase]) -> list[Phrase]:
    """The phrases that were heard, in the transcript's words wherever the two agree closely."""
    heard = [*map(_with_pause, heard[:-1]), *heard[-1:]]
    given = list(_words(transcript))
    said = [word for index, phrase in enumerate(heard) for word in _words(phrase.text, index)]
    matcher = SequenceMatcher(None, _sounds(given), _sounds(said), autojunk=False)
    runs = matcher.get_matching_blocks()
    shorter = min(len(given), len(said))
    # Any two texts have single words in common, so only longer runs show that they agree.
    agreed = sum(run.size for run in runs if run.size > 1)
    if shorter > _FEW_WORDS and agreed < _MIN_AGREEMENT * shorter:
        return list(heard)
    words: list[_Word] = []
    i = j = 0
    for a, b, size in runs:  # The last is empty, and lies at the end of both.
        words += _settle(given[i:a], said[j:b], words[-1].phrase if words else 0)
        words += [replace(given[a + n], phrase=said[b + n].phrase) for n in range(size)]
        i, j = a + size, b + size
    return [
        replace(phrase, text=join_words(word.text for word in words if word.phrase == index))
        for index, phrase in enumerate(heard)
    ]


def _with_pause(phrase: Phrase) -> Phrase:
    """Whisper often ends a Chinese phrase with no mark, and the next would then run on."""
    return replace(phrase, text=f"{phrase.text}，") if count_han(phrase.text[-1:]) else phrase


def _settle(given: list[_Word], said: list[_Word], phrase: int) -> list[_Word]:
    """The words of a stretch on which the two disagree. `phrase` is that of the word before."""
    if not said:
        kept = given if all(_letters(word.text) in _HESITATIONS for word in given) else []
        return [replace(word, phrase=phrase) for word in kept[:_FEW_WORDS]]
    if _spells_out_a_number(given, said):
        return [replace(word, phrase=said[0].phrase) for word in given]
    if len(given) * len(said) > _MAX_PAIRS:
        return said
    is_name = len(said) <= _FEW_WORDS and all(map(_may_be_name, given))
    # For each pair of prefixes, the best score so far and the words that it chose.
    best: dict[tuple[int, int], tuple[float, list[_Word]]] = {(0, 0): (0.0, [])}
    for i, j in product(range(len(given) + 1), range(len(said) + 1)):
        options = [best[i - 1, j]] if i else []
        if j:
            score, words = best[i, j - 1]
            options.append((score, [*words, said[j - 1]]))
        for m, n in product(range(1, min(i, _FEW_WORDS) + 1), range(1, min(j, _FEW_WORDS) + 1)):
            mine, theirs = given[i - m : i], said[j - n : j]
            if theirs[0].phrase == theirs[-1].phrase:
                close = _CLOSE_FOR_A_NAME if is_name and m == len(given) else _CLOSE
                score, words = best[i - m, j - n]
                kept = [replace(word, phrase=theirs[0].phrase) for word in mine]
                options.append((score + _likeness(mine, theirs, close), words + kept))
        if options:
            best[i, j] = max(options, key=lambda option: option[0])
    return best[len(given), len(said)][1]


def _likeness(given: Sequence[_Word], said: Sequence[_Word], close: float) -> float:
    """How many more letters they have in common than `close` asks for."""
    a, b = "".join(_sounds(given)), "".join(_sounds(said))
    if max(len(a), len(b)) > 100:  # No word is so long, and comparing them would be slow.
        return -1.0
    return (SequenceMatcher(None, a, b).ratio() - close) * (len(a) + len(b))


def _may_be_name(word: _Word) -> bool:
    """Chinese has no capitals, so any of its characters may be."""
    return word.text.istitle() or bool(count_han(word.text))


def _spells_out_a_number(given: Sequence[_Word], said: Sequence[_Word]) -> bool:
    """Words also say how a number was read, which Whisper's digits do not."""
    return (
        0 < len(given) <= _MAX_NUMBER_WORDS
        and said[0].phrase == said[-1].phrase
        and all(map(_has_digit, said))
        and not any(map(_has_digit, given))
    )


def _has_digit(word: _Word) -> bool:
    return any(map(str.isdigit, word.sound))


def _sounds(words: Sequence[_Word]) -> list[str]:
    return [word.sound for word in words]


def _words(text: str, phrase: int = 0) -> Iterator[_Word]:
    for word in _WORD.findall(text):
        sound = _letters(word)
        if count_han(sound):
            from pypinyin import lazy_pinyin  # It loads large tables on import.

            sound = "".join(lazy_pinyin(sound))
        yield _Word(word, sound, phrase)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))
