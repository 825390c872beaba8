"""Timed words to SubRip or WebVTT."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import regex

from sonorant.text.characters import (
    count_han,
    count_kana,
    count_syllable_signs,
    decode_entities,
    has_clause_mark,
    has_final_mark,
    join_words,
)

_LINE_WIDTH = 42
_LONGEST_SECONDS = 6.0
_LONGEST_SILENCE = 0.7
_ABBREVIATION = regex.compile(r"\W*(?:Mrs?|Ms|Dr|Prof|St|No|vs|e\.g|i\.e|\p{Lu}|\d{1,3})\.")
_EMPHASIS = str.maketrans("", "", "*_`~")
_TURN = r"\[(?i:voice|rate|speed|baserate|pitch|volume):[^\[\]]*\]"
_CLOSING = regex.compile(
    rf"""(?:\]\([^)]*\)|\]|[ ]?\[\d+\]|{_TURN}|</[\w-]+>|\$)*+([.,;:!?…"'”’»)。，！？]+)"""
)
_OPENING = regex.compile(rf"""(?r)(?<![^\s\]])(["'“‘«(¿¡]+)(?:{_TURN}|\[|<[^<>]*>|\$)*""")
_BLOCK_END = regex.compile(r"\n[^\S\n]*[\n#|•+-]|[\f\u2029]|</(?:p|h\d)>|\[(?i:voice):|</?voice\b")
_NOT_SHOWN = regex.compile(
    r"""(?<=-)\s*\n\s*|(?<=\p{L})\*\*(?=\p{Ll})|(?<=[.!?…])[*_]+(?=["'”’»)])"""
)
"""Inside a word: the line end after a hyphen, and the marks of emphasis."""
_SRT_MARKUP = regex.compile(r"<(?=/?\p{L})|\{(?=\\)|(?<=--)(?=>)")


@dataclass(frozen=True)
class Cue:
    """A word or a subtitle, and its times in seconds."""

    text: str
    start: float
    end: float


def subtitle_cues(text: str, words: Iterable[tuple[int, Cue]]) -> list[Cue]:
    """The cues of a spoken text, from each word's offset in it and its times.

    The text between the words shows where a block or a speaker's line ends, and has the punctuation
    that markup kept apart from its word, as in `"_Can_ you?"`.
    """
    blocks: list[list[Cue]] = [[]]
    reached = 0
    for offset, word in [*words, (len(text), Cue("", 0, 0))]:
        between = text[reached:offset].translate(_EMPHASIS)
        ends_block = _BLOCK_END.search(between)
        if blocks[-1] and (closing := _CLOSING.match(between)):
            blocks[-1][-1] = replace(blocks[-1][-1], text=blocks[-1][-1].text + closing[1])
            between = between[closing.end() :]
        if ends_block:
            blocks.append([])
        if word.text:
            opening, shown = _OPENING.match(between), decode_entities(word.text)
            blocks[-1].append(replace(word, text=(opening[1] if opening else "") + shown))
        reached = offset + len(word.text)
    return [cue for block in blocks for cue in group_words(block)]


def group_words(words: Sequence[Cue]) -> list[Cue]:
    """Join words into cues of two lines at most, which end with sentences, clauses and pauses."""
    cues: list[Cue] = []
    previous = None
    for word in (word for word in words if word.text.strip()):
        text = " ".join(_NOT_SHOWN.sub("", word.text).split())
        if previous is None or _starts_cue(cues[-1], previous, word):
            cues.append(Cue(text, word.start, word.end))
        else:
            cues[-1] = Cue(join_words([cues[-1].text, text]), cues[-1].start, word.end)
        previous = word
    return [Cue(_wrap(cue.text), cue.start, cue.end) for cue in cues]


def format_subtitles(cues: Iterable[Cue], kind: Literal["srt", "vtt"]) -> str:
    blocks = ["WEBVTT\n"] if kind == "vtt" else []
    for number, cue in enumerate((cue for cue in cues if cue.text.strip()), 1):
        # A blank line would end the cue early and let the rest pass for a cue of its own.
        text = "\n".join(line.strip() for line in cue.text.splitlines() if line.strip())
        times = f"{_timestamp(cue.start)} --> {_timestamp(max(cue.end, cue.start + 0.001))}"
        if kind == "vtt":
            blocks.append(f"{times.replace(',', '.')}\n{html.escape(text, quote=False)}\n")
        else:
            # SubRip has no escapes. A word joiner is invisible, and players no longer see a tag.
            text = _SRT_MARKUP.sub("\\g<0>\u2060", text)
            blocks.append(f"{number}\n{times}\n{text}\n")
    return "\n".join(blocks)


def _width(text: str) -> int:
    return len(text) + count_han(text) + count_syllable_signs(text)


def _starts_cue(cue: Cue, previous: Cue, word: Cue) -> bool:
    width = _width(cue.text)
    lines = 1 if count_han(cue.text) or count_kana(cue.text) else 2
    return (
        (has_final_mark(previous.text) and not _ABBREVIATION.fullmatch(previous.text))
        or (has_clause_mark(previous.text) and width > lines * _LINE_WIDTH / 2)
        or width + 1 + _width(word.text) > lines * _LINE_WIDTH
        or word.start - cue.end > _LONGEST_SILENCE
        or word.end - cue.start > _LONGEST_SECONDS
    )


def _wrap(text: str) -> str:
    """Break a long cue at the space nearest its middle."""
    spaces = [index for index, character in enumerate(text) if character == " "]
    if _width(text) <= _LINE_WIDTH or not spaces:
        return text
    middle = min(spaces, key=lambda index: abs(2 * index - len(text)))
    return f"{text[:middle]}\n{text[middle + 1 :]}"


def _timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(max(seconds, 0) * 1000), 60_000)
    return (
        f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02},{milliseconds % 1000:03}"
    )
