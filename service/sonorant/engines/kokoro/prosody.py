"""Predicting a chunk's durations, F0 and energy, and adjusting them to a speed and a voice."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from sonorant.engines.interface import Event
from sonorant.engines.kokoro.network.model import DecoderInput, Network

MIN_F0 = 55.0
"""In Hz. A lower prediction is only a glide to or from an unvoiced sound."""
MAX_GLIDE, QUIET_SHARE = 0.06, 0.2
"""A clear pitch changes less than this, in log F0 over two mel frames, and is not among this
quietest part of a contour."""
MEDIAN_SLACK = 2.0
"""In log F0 times clear mel frames: a semitone for two words, a fifth of one for a sentence."""


@dataclass(frozen=True)
class F0Stats:
    """A voice's log F0: its median, and the range from its 15th to its 85th percentile."""

    median: float
    spread: float

    @classmethod
    def of(cls, f0: Tensor) -> "F0Stats | None":
        """None if too little of the contour is voiced."""
        voiced = f0[f0 > MIN_F0].log().float()
        if len(voiced) < 10:
            return None
        low, median, high = voiced.quantile(voiced.new_tensor([0.15, 0.5, 0.85])).tolist()
        return cls(median, max(high - low, 0.01))


@dataclass(frozen=True)
class F0Transform:
    """Shifts log F0, and stretches it about `centre`. The default changes nothing."""

    centre: float = 0.0
    shift: float = 0.0
    stretch: float = 0.0

    @classmethod
    def between(cls, predicted: F0Stats | None, target: F0Stats | None) -> "F0Transform":
        if predicted is None or target is None:
            return cls()
        stretch = min(max(target.spread / predicted.spread, 0.6), 1.4) - 1
        return cls(predicted.median, target.median - predicted.median, stretch)

    def __call__(self, f0: Tensor) -> Tensor:
        offset = (f0.clamp(min=1).log() - self.centre).clamp(-0.6, 0.6)
        return f0 * torch.exp(self.shift + self.stretch * offset)

    def recentred(self, f0: Tensor, energy: Tensor) -> "F0Transform":
        """For a contour in another language than English, in which `centre` was measured.

        Kokoro speaks some languages several semitones higher. The contour's median is brought close
        to the speaker's, and the closer the longer it is, since a word or two may rightly be high.
        """
        steady = (f0 > MIN_F0) & ((f0.roll(1) / f0.roll(-1)).log().abs() < MAX_GLIDE)
        clear = f0[steady][energy[steady].argsort()][round(QUIET_SHARE * int(steady.sum())) :]
        if not self.centre or (stats := F0Stats.of(clear)) is None:
            return self
        allowed, error = MEDIAN_SLACK / len(clear), stats.median - self.centre
        excess = error - min(max(error, -allowed), allowed)
        return F0Transform(self.centre + excess, self.shift - excess, self.stretch)


@dataclass(frozen=True)
class Prediction:
    """What the text encoder and the prosody predictor make of one chunk."""

    durations: Tensor  # [tokens], in frames
    text: Tensor  # [frames, 512]
    f0: Tensor  # [2 * frames], in Hz
    energy: Tensor  # [2 * frames]

    def without_last_token(self) -> "Prediction":
        """Drop the closing boundary token: it is silent, but its features would swamp a window."""
        frames = len(self.text) - int(self.durations[-1])
        contours = self.f0[: 2 * frames], self.energy[: 2 * frames]
        return Prediction(self.durations[:-1], self.text[:frames], *contours)

    def decoder_input(
        self, network: Network, transform: Callable[[Tensor], Tensor], rng: torch.Generator
    ) -> DecoderInput:
        """Move the F0 to the voice's, and make the harmonic source from it."""
        f0 = transform(self.f0)
        return DecoderInput(self.text, f0, self.energy, network.generator.source(f0, rng))


def predict(
    network: Network,
    ids: list[int],
    prosodic_style: Tensor,
    speed: float = 1.0,
    stretches: Iterable[tuple[range, float]] = (),
) -> Generator[list[Event], object, Prediction]:
    """Run the network up to its decoder, in two steps that have no events.

    Each of `stretches` is a range of phonemes, with a factor on their duration.
    """
    tokens, style = torch.tensor(ids, device=network.device), prosodic_style.to(network.device)
    encoded = network.prosody.encode(network.albert(tokens), style)
    durations = round_durations(network.prosody.durations(encoded), speed)
    for phonemes, factor in stretches:
        place = slice(phonemes.start + 1, phonemes.stop + 1)  # After the boundary token.
        durations[place] = _stretched(durations[place], factor)
    yield []
    f0, energy = network.prosody.contours(encoded.repeat_interleave(durations, 0), style)
    text = network.text_encoder(tokens).repeat_interleave(durations, 0)
    yield []
    return Prediction(durations.cpu(), text, f0, energy)


def round_durations(durations: Tensor, speed: float) -> Tensor:
    """Whole frames for each token, with a total that is right for the speed.

    Most tokens last one to three frames, so dividing by the speed and rounding would miss it.
    Nearby scales are tried, and the one whose rounded total comes closest is kept.
    """
    usual = durations.round().clamp(min=1)
    if speed == 1:
        return usual.long()
    scales = torch.linspace(0.6, 1.4, 161, device=durations.device) / speed
    candidates = (scales[:, None] * durations).round().clamp(min=1)  # [scales, tokens]
    inner = slice(1, -1)  # The boundary tokens are silence, which is trimmed.
    errors = (candidates[:, inner].sum(1) - usual[inner].sum() / speed).abs()
    return candidates[errors.argmin()].long()


def _stretched(durations: Tensor, factor: float) -> Tensor:
    """Whole frames again. Rounding the running total spreads the change over short tokens."""
    without_pauses = durations.clamp(max=PhonemeTimes.MAX_LAST_PHONEME)
    change = (without_pauses.cumsum(0) * (factor - 1)).round()
    if factor > 1:
        change[-1:].clamp_(min=1)  # Even a word of one frame gets longer.
    return (durations + change.diff(prepend=change.new_zeros(1)).long()).clamp(min=1)


class PhonemeTimes:
    """When a chunk's phonemes are heard, in frames. Indices do not count the boundary tokens."""

    EARLY = 2
    """The model sounds each phoneme this many frames before its predicted start."""
    MARGIN_BEFORE, MARGIN_AFTER = 5, 6
    MAX_LAST_PHONEME = 6
    """A limit on a word's last phoneme, whose duration includes any pause after it."""

    def __init__(self, durations: Tensor) -> None:
        self._ends: list[int] = durations.cumsum(0).tolist()

    def start(self, phoneme: int) -> int:
        return max(self._ends[min(phoneme, len(self._ends) - 1)] - self.EARLY, 0)

    def of_word(self, phonemes: range) -> tuple[int, int]:
        start, stop = self.start(phonemes.start), self.start(phonemes.stop)
        if not phonemes:
            return start, stop
        return start, min(stop, self.start(phonemes[-1]) + self.MAX_LAST_PHONEME)

    def covering(self, phonemes: range) -> range:
        """Frames that are sure to hold all of the sound of those phonemes."""
        stop = min(self.start(phonemes.stop) + self.MARGIN_AFTER, self._ends[-1])
        return range(max(self.start(phonemes.start) - self.MARGIN_BEFORE, 0), stop)
