"""The shape of a turn's text. The model was trained on whole sentences, and few of them short."""

from dataclasses import replace

import regex

from sonorant.text.characters import ends_wide, spoken_size
from sonorant.text.segment import Segment

SHORT_SIZE = 60
"""A segment of a smaller `spoken_size` joins its neighbour."""
LONGEST_SIZE = 300
"""About the 80 tokens that the publisher's front end stays within."""

_ENDING = regex.compile(r"(?r)[\s,;:，、；：—–-]*(?P<quotes>[\p{Pe}\p{Pf}\"']*)\s*\Z")
_FINAL_MARKS = tuple(".!?…。！？")


def with_full_stop(segment: Segment) -> Segment:
    """With a full stop in place of a final comma, or of no mark at all."""
    if not segment.words:
        return segment
    *words, last = segment.words
    ending = _ENDING.search(last.spoken)
    assert ending is not None
    stem = last.spoken[: ending.start()]
    if stem.endswith(_FINAL_MARKS):
        return segment
    stop = "。" if ends_wide(stem) else "."
    return replace(segment, words=(*words, replace(last, spoken=stem + stop + ending["quotes"])))


def merge_short(first: Segment, second: Segment) -> Segment | None:
    """The two as one turn, if either is short and nothing keeps them apart."""
    sizes = spoken_size(first.text), spoken_size(second.text)
    if first.language != second.language or not first.words or not second.words:
        return None
    if min(sizes) >= SHORT_SIZE or sum(sizes) > LONGEST_SIZE:
        return None
    *words, last = first.words
    if first.language not in ("zh", "ja"):
        last = replace(last, spoken=last.spoken.rstrip() + " ")
    directions = first.directions + second.directions
    return replace(second, words=(*words, last, *second.words), directions=directions)
