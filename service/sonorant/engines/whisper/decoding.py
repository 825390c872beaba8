"""Greedy decoding of one window into timed phrases."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import inf

from torch import Tensor

from sonorant.engines.interface import Phrase
from sonorant.engines.stepping import Steps
from sonorant.engines.whisper.ties import TokenChooser
from sonorant.engines.whisper.vocabulary import Vocabulary

_LATEST_FIRST_TIMESTAMP = 50  # One second. Later, the model tends to skip the opening words.
# Text is a repetition loop once it has repeated this often, over at least this many tokens.
_LOOP_REPEATS = 4
_LOOP_TOKENS = 32


@dataclass(frozen=True)
class Hypothesis:
    """What one window says, timed from the window's start."""

    phrases: tuple[Phrase, ...]
    mean_log_probability: float
    cut_off: bool
    """Decoding was stopped in a loop or at the token limit, so words may be missing."""


def generate(
    chooser: TokenChooser, vocabulary: Vocabulary, opening: list[int], limit: int, seconds: float
) -> Steps[Hypothesis]:
    """Decode after the `opening` tokens, until there are `limit` in all."""
    tokens: list[int] = []
    scores = []
    ended, kept = False, None
    while not ended and kept is None and len(opening) + len(tokens) < limit:
        rules = partial(apply_timestamp_rules, tokens=tokens, vocabulary=vocabulary)
        token, score = yield from chooser.choose([*opening, *tokens], rules)
        scores.append(score)
        if not (
            ended := token == vocabulary.end or _opens_after(seconds, token, tokens, vocabulary)
        ):
            tokens.append(token)
            kept = without_loop(tokens, vocabulary)
    phrases = _split_phrases(kept or tokens, vocabulary, seconds)
    return Hypothesis(phrases, sum(scores) / len(scores), cut_off=not ended)


def _opens_after(seconds: float, token: int, tokens: Sequence[int], vocabulary: Vocabulary) -> bool:
    """Whether a phrase starts after the audio has ended, where any words would be invented."""
    opens = bool(tokens) and vocabulary.is_timestamp(tokens[-1]) and vocabulary.is_timestamp(token)
    return opens and vocabulary.seconds(token) >= seconds


def apply_timestamp_rules(logits: Tensor, tokens: Sequence[int], vocabulary: Vocabulary) -> Tensor:
    """Mask every token that would break `(timestamp text timestamp)*` or go back in time."""
    first = vocabulary.first_timestamp
    logits[vocabulary.suppressed] = -inf
    if not tokens:
        logits[:first] = -inf
        logits[first + _LATEST_FIRST_TIMESTAMP + 1 :] = -inf
        return logits
    latest = next(token for token in reversed(tokens) if token >= first)
    if tokens[-1] < first:  # Inside a phrase, which must have some length.
        logits[first : latest + 1] = -inf
    elif len(tokens) == 1 or tokens[-2] >= first:  # A phrase has just opened.
        logits[first:] = -inf
    else:  # A phrase has just closed.
        logits[: vocabulary.end] = -inf
        logits[first:latest] = -inf
    # A timestamp's probability is spread over many tokens, so their sum competes with the text.
    if logits[first:].logsumexp(0) > logits[:first].max():
        logits[:first] = -inf
    return logits


def without_loop(tokens: list[int], vocabulary: Vocabulary) -> list[int] | None:
    """If the text ends in something said over and over, the tokens up to its first repeat."""
    places = [place for place, token in enumerate(tokens) if not vocabulary.is_timestamp(token)]
    text = [tokens[place] for place in places]
    for period in range(1, len(text) // _LOOP_REPEATS + 1):
        span = max(_LOOP_TOKENS, period * _LOOP_REPEATS)
        if span <= len(text) and text[-span:-period] == text[period - span :]:
            return tokens[: places[period - span]]
    return None


def _split_phrases(
    tokens: Sequence[int], vocabulary: Vocabulary, seconds: float
) -> tuple[Phrase, ...]:
    """Cut the tokens at their timestamps. Text after the last one ends with the window."""
    phrases = []
    start = 0.0
    text: list[int] = []
    for token in tokens:
        if vocabulary.is_timestamp(token):
            time = min(vocabulary.seconds(token), seconds)
            phrases.append(Phrase(vocabulary.text(text), start, time))
            start, text = time, []
        else:
            text.append(token)
    phrases.append(Phrase(vocabulary.text(text), start, seconds))
    return tuple(phrase for phrase in phrases if any(map(str.isalnum, phrase.text)))
