"""Choosing tokens quickly, and having more exact arithmetic decide where two words are close."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor

from sonorant.audio.clip import Clip
from sonorant.engines.stepping import Steps
from sonorant.engines.whisper.model import WhisperNetwork, WindowDecoder
from sonorant.engines.whisper.vocabulary import Vocabulary

# How far each shortcut moves the difference between two logits, in about 99 cases of 100.
POOLING_MARGIN, NATIVE_MARGIN = 0.2, 0.04
_LONGEST_POOLED_SECONDS = 15.0
"""A longer clip has so little padding, and so many words, that a second pass costs more."""
_CANDIDATES = 5


@dataclass(frozen=True)
class Pass:
    """One way to run the model, which is trusted where the likeliest word leads by `margin`."""

    network: WhisperNetwork
    margin: float = 0.0
    pool: bool = False


class TokenChooser:
    """The state of one window. `passes` go from the fastest to the exact one."""

    def __init__(self, passes: Sequence[Pass], vocabulary: Vocabulary, clip: Clip) -> None:
        is_short = clip.seconds <= _LONGEST_POOLED_SECONDS
        self._passes = [each for each in passes if is_short or not each.pool]
        self._decoders: dict[Pass, WindowDecoder] = {}
        self._vocabulary = vocabulary
        self._clip = clip

    def decoder(self, way: Pass | None = None) -> Steps[WindowDecoder]:
        """By default the fastest pass's. A pass encodes the audio when it is first needed."""
        way = way or self._passes[0]
        if way not in self._decoders:
            self._decoders[way] = yield from way.network.encode(self._clip, pool=way.pool)
        return self._decoders[way]

    def choose(
        self, tokens: Sequence[int], rules: Callable[[Tensor], Tensor]
    ) -> Steps[tuple[int, float]]:
        """The next token and its log probability, once `rules` have adjusted the logits."""
        for way in tuple(self._passes):
            decoder = yield from self.decoder(way)
            logits = yield from decoder.logits_after(tokens)
            scores = rules(logits.clone())
            top, candidates = scores.topk(_CANDIDATES)
            top += way.network.precise_logits(decoder.state, candidates) - logits[candidates]
            (best, token), *rest = sorted(zip(top.tolist(), candidates.tolist(), strict=True))[::-1]
            rivals = (rival for score, rival in rest if best - score < way.margin)
            if not any(self._vocabulary.differ_in_words(token, rival) for rival in rivals):
                break
            if way.pool:  # Once the whole window is encoded, it is hardly slower to decode.
                self._passes.remove(way)
                del self._decoders[way]
        return token, float(scores.log_softmax(0)[token])
