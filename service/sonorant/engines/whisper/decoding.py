"""Greedy decoding of one window into timed phrases."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from torch import Tensor

from sonorant.audio.clip import Clip
from sonorant.engines.interface import Phrase
from sonorant.engines.stepping import Steps
from sonorant.engines.whisper.alignment import with_word_times
from sonorant.engines.whisper.model import PREFILL_TOKENS, Vocabulary, WhisperNetwork, WindowDecoder
from sonorant.engines.whisper.windows import is_voiced

_LATEST_FIRST_TIMESTAMP = 50  # One second. Later, the model tends to skip the opening words.
# Whisper's published thresholds: a window is silent when it is above one and below the other.
_NO_SPEECH_THRESHOLD = 0.6
_LOG_PROBABILITY_THRESHOLD = -1.0
# Above this no-speech probability a window needs a pitch. Below it, it may be whispered.
_VOICING_CHECK_THRESHOLD = 0.25
# Pooled padding costs words only in speech that is hard to make out, so that is heard again whole.
_POOLING_THRESHOLD = -0.65
# Text is a repetition loop once it has repeated this often, over at least this many tokens.
_LOOP_REPEATS = 4
_LOOP_TOKENS = 32


@dataclass(frozen=True)
class DecodingOptions:
    languages: tuple[str, ...] = ()
    """Those that the speech may be in. Empty is any."""
    prompt: str = ""
    """It guides the words, but not the language or whether there is any speech."""
    translate: bool = False
    word_times: bool = False


@dataclass(frozen=True)
class DecodingResult:
    """What one window says, timed from the window's start."""

    language: str
    phrases: tuple[Phrase, ...]
    cut_off: bool = False
    """Decoding was stopped in a loop or at the token limit, so words may be missing."""


def decode_window(
    network: WhisperNetwork,
    vocabulary: Vocabulary,
    clip: Clip,
    options: DecodingOptions,
    *,
    exact: bool = False,
) -> Steps[DecodingResult]:
    """Transcribe up to 30 s."""
    decoder = yield from network.encode(clip, exact=exact)
    logits = decoder.feed(vocabulary.start)
    no_speech = float(logits.softmax(0)[vocabulary.no_speech])
    language = vocabulary.likeliest_language(logits, options.languages)
    if no_speech > _VOICING_CHECK_THRESHOLD and not is_voiced(clip):
        return DecodingResult(language, ())
    opening = vocabulary.prompt(language, translate=options.translate)
    if preceding := vocabulary.preceding(options.prompt):
        decoder, opening = decoder.restarted(), [*preceding, vocabulary.start, *opening]
    for start in range(0, len(opening), PREFILL_TOKENS):
        yield []
        logits = decoder.feed(*opening[start : start + PREFILL_TOKENS])
    limit = network.max_tokens - len(opening) - 1
    hypothesis = yield from _generate(decoder, vocabulary, logits, limit, clip.seconds)
    if decoder.is_pooled and hypothesis.mean_log_probability < _POOLING_THRESHOLD:
        return (yield from decode_window(network, vocabulary, clip, options, exact=True))
    unsure = hypothesis.cut_off or hypothesis.mean_log_probability < _LOG_PROBABILITY_THRESHOLD
    if unsure and no_speech > _NO_SPEECH_THRESHOLD:
        return DecodingResult(language, ())
    phrases = _split_phrases(hypothesis.tokens, vocabulary, clip.seconds)
    if phrases and options.word_times:
        phrases = yield from with_word_times(phrases, language, clip, network, decoder, vocabulary)
    return DecodingResult(language, phrases, hypothesis.cut_off)


@dataclass(frozen=True)
class _Hypothesis:
    tokens: list[int]
    mean_log_probability: float
    cut_off: bool


def _generate(
    decoder: WindowDecoder, vocabulary: Vocabulary, logits: Tensor, limit: int, seconds: float
) -> Steps[_Hypothesis]:
    tokens: list[int] = []
    total = 0.0
    for count in range(1, limit + 1):
        scores = apply_timestamp_rules(logits, tokens, vocabulary).log_softmax(0)
        token = int(scores.argmax())
        total += float(scores[token])
        if token == vocabulary.end or _opens_after(seconds, token, tokens, vocabulary):
            return _Hypothesis(tokens, total / count, cut_off=False)
        tokens.append(token)
        if (kept := without_loop(tokens, vocabulary)) is not None:
            return _Hypothesis(kept, total / count, cut_off=True)
        yield []
        logits = decoder.feed(token)
    return _Hypothesis(tokens, total / limit, cut_off=True)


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
