"""Cutting recordings into the short pieces, each with its own words, that refinement takes."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from sonorant.audio.clip import Clip
from sonorant.audio.pauses import deepest_pause
from sonorant.engines.interface import Phrase
from sonorant.errors import InvalidInput, ModelError
from sonorant.text.characters import join_words
from sonorant.voices.refinement.repair import repair

logger = logging.getLogger(__name__)

MAX_SECONDS = 180.0
"""Of all the pieces together. The audio after that is left out."""
MAX_PIECE_SECONDS = 30.0

_MARGIN_SECONDS = 5.0
"""Transcribed beyond the limit, so that a phrase which it cuts short is not taken for whole."""
_TIMING_ERROR_SECONDS = 0.4
_LONG_GAP_SECONDS = 2.0
"""A longer gap between phrases is left out: it is silence, or speech whose words were missed."""


@dataclass(frozen=True)
class Piece:
    clip: Clip
    text: str


def as_pieces(recordings: Sequence[Piece], hear: Callable[[Clip], Sequence[Phrase]]) -> list[Piece]:
    """In order, until the limit. `hear` raises `ModelError` if the recogniser cannot be loaded."""
    pieces: list[Piece] = []
    failure: ModelError | None = None
    for recording in recordings:
        left = MAX_SECONDS - sum(piece.clip.seconds for piece in pieces)
        if left < 1:
            break
        phrases: Sequence[Phrase] = ()
        try:
            if failure is None:
                phrases = hear(_part(recording.clip, 0.0, left + _MARGIN_SECONDS))
        except ModelError as error:
            logger.warning("Transcripts are used unchecked: %s", error)
            failure = error
        if phrases:
            pieces += cut(recording.clip, repair(recording.text, phrases), left)
        elif recording.clip.seconds <= min(left, MAX_PIECE_SECONDS):
            pieces.append(recording)
        elif failure and recording.clip.seconds > MAX_PIECE_SECONDS:
            # Without it the voice would be fitted to the rest alone, and kept as if it were whole.
            limit = f"{MAX_PIECE_SECONDS:g} s"
            raise ModelError(f"a recording of over {limit} needs Whisper: {failure}")
    if not pieces:
        raise InvalidInput("no words were heard in the recordings")
    return pieces


def cut(clip: Clip, phrases: Sequence[Phrase], max_seconds: float) -> list[Piece]:
    """Pieces of the clip's first `max_seconds` that start and end between phrases."""
    if clip.seconds <= min(max_seconds, MAX_PIECE_SECONDS):
        return [Piece(clip, join_words(phrase.text for phrase in phrases))]
    runs: list[list[Phrase]] = []
    for phrase in _out_to_pauses(clip, phrases):
        if phrase.end > max_seconds:
            break
        if not runs or phrase.start > runs[-1][-1].end:
            runs.append([])
        runs[-1].append(phrase)
    pieces = [
        Piece(_part(clip, group[0].start, group[-1].end), join_words(p.text for p in group))
        for run in runs
        for group in _short_groups(run)
    ]
    return [piece for piece in pieces if piece.text and piece.clip.seconds]


def _out_to_pauses(clip: Clip, phrases: Sequence[Phrase]) -> Iterator[Phrase]:
    """Whisper's times are rough. These phrases meet in a pause, unless a long gap parts them."""
    error, reach = _TIMING_ERROR_SECONDS, _LONG_GAP_SECONDS / 2
    start = deepest_pause(clip, phrases[0].start - reach, phrases[0].start)
    for phrase, following in zip_longest(phrases, phrases[1:]):
        if following is None or following.start - phrase.end > _LONG_GAP_SECONDS:
            end = next_start = deepest_pause(clip, phrase.end, phrase.end + reach)
            if following:
                next_start = deepest_pause(clip, following.start - reach, following.start)
        else:
            end = next_start = deepest_pause(clip, phrase.end - error, following.start + error)
        if end - start > MAX_PIECE_SECONDS:  # Whisper's own phrases are never so long.
            start = max(start, min(phrase.start, end - MAX_PIECE_SECONDS))
            end = start + MAX_PIECE_SECONDS
        yield replace(phrase, start=start, end=max(start, end))
        start = max(start, next_start)


def _short_groups(run: list[Phrase]) -> list[list[Phrase]]:
    """Halved until each is short enough, since filling one after another could leave a scrap."""
    if len(run) == 1 or run[-1].end - run[0].start <= MAX_PIECE_SECONDS:
        return [run]
    middle = (run[0].start + run[-1].end) / 2
    split = min(range(1, len(run)), key=lambda index: abs(run[index].start - middle))
    return _short_groups(run[:split]) + _short_groups(run[split:])


def _part(clip: Clip, start: float, end: float) -> Clip:
    first = round(start * clip.sample_rate)
    count = int((end - start) * clip.sample_rate)
    return Clip(clip.samples[first : first + count], clip.sample_rate)
