"""Greedy decoding of one window into timed phrases."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from torch import Tensor

from sonorant.audio.clip import Clip
from sonorant.engines.interface import Phrase
from sonorant.engines.whisper.network import Decoder, Network, Work
from sonorant.engines.whisper.vocabulary import Vocabulary
from sonorant.engines.whisper.voicing import is_voiced

_LATEST_FIRST_TIMESTAMP = 50  # One second. Later, the model tends to skip the opening words.
# Whisper's published thresholds: a window is silent when both say so.
_NO_SPEECH_PROBABILITY = 0.6
_UNSURE_LOG_PROBABILITY = -1.0
_DOUBTFUL_PROBABILITY = 0.25  # Below this, sound without a pitch is taken for whispering.
_LOOP_REPEATS = 4
_LOOP_TOKENS = 32


@dataclass(frozen=True)
class Hearing:
    """What one window says, timed from the window's start."""

    language: str
    phrases: tuple[Phrase, ...]
    ran_away: bool = False
    """Decoding was stopped in a loop or at the token limit, so words may be missing."""


def hear(
    network: Network, vocabulary: Vocabulary, clip: Clip, language: str | None
) -> Work[Hearing]:
    decoder = yield from network.listen(clip)
    logits = decoder.feed(vocabulary.start)
    no_speech = float(logits.softmax(0)[vocabulary.no_speech])
    language = language or vocabulary.likeliest_language(logits)
    if no_speech > _DOUBTFUL_PROBABILITY and not is_voiced(clip):
        return Hearing(language, ())
    prompt = vocabulary.prompt(language)
    for token in prompt:
        yield
        logits = decoder.feed(token)
    limit = network.max_tokens - len(prompt) - 1
    draft = yield from _generate(decoder, vocabulary, logits, limit, clip.seconds)
    unsure = draft.ran_away or draft.confidence < _UNSURE_LOG_PROBABILITY
    if unsure and no_speech > _NO_SPEECH_PROBABILITY:
        return Hearing(language, ())
    return Hearing(language, split_phrases(draft.tokens, vocabulary, clip.seconds), draft.ran_away)


@dataclass(frozen=True)
class _Draft:
    tokens: list[int]
    confidence: float
    """The mean log probability of a token."""
    ran_away: bool


def _generate(
    decoder: Decoder, vocabulary: Vocabulary, logits: Tensor, limit: int, seconds: float
) -> Work[_Draft]:
    tokens: list[int] = []
    total = 0.0
    for count in range(1, limit + 1):
        scores = apply_rules(logits, tokens, vocabulary).log_softmax(0)
        token = int(scores.argmax())
        total += float(scores[token])
        if token == vocabulary.end or _opens_after(seconds, token, tokens, vocabulary):
            return _Draft(tokens, total / count, ran_away=False)
        tokens.append(token)
        if (kept := without_loop(tokens, vocabulary)) is not None:
            return _Draft(kept, total / count, ran_away=True)
        yield
        logits = decoder.feed(token)
    return _Draft(tokens, total / limit, ran_away=True)


def _opens_after(seconds: float, token: int, tokens: Sequence[int], vocabulary: Vocabulary) -> bool:
    """Whether a phrase starts after the audio has ended, where any words would be invented."""
    opens = bool(tokens) and vocabulary.is_timestamp(tokens[-1]) and vocabulary.is_timestamp(token)
    return opens and vocabulary.seconds(token) >= seconds


def apply_rules(logits: Tensor, tokens: Sequence[int], vocabulary: Vocabulary) -> Tensor:
    """Leave only the tokens that continue `(timestamp text timestamp)*` with time running on."""
    first = vocabulary.first_timestamp
    logits[vocabulary.never_said] = -inf
    if not tokens:
        logits[:first] = -inf
        logits[first + _LATEST_FIRST_TIMESTAMP + 1 :] = -inf
        return logits
    latest = next(token for token in reversed(tokens) if token >= first)
    if tokens[-1] < first:  # Inside a phrase, which must have some length.
        logits[first : latest + 1] = -inf
    elif len(tokens) == 1 or tokens[-2] >= first:  # One has just opened.
        logits[first:] = -inf
    else:  # One has just closed.
        logits[: vocabulary.end] = -inf
        logits[first:latest] = -inf
    # The chance of a timestamp is spread over many tokens, so they compete as one.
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


def split_phrases(
    tokens: Sequence[int], vocabulary: Vocabulary, seconds: float
) -> tuple[Phrase, ...]:
    """Text that no timestamp closes runs to the end of the window."""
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
