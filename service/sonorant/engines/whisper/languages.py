"""Which language a window's speech is in, and whether that changes within it."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from math import inf

import torch
from torch import Tensor

from sonorant.engines.stepping import Steps
from sonorant.engines.whisper.model import WindowDecoder
from sonorant.engines.whisper.ties import TokenChooser
from sonorant.engines.whisper.vocabulary import SECONDS_PER_TIMESTAMP, Vocabulary
from sonorant.engines.whisper.windows import AudioWindow

_SHORTEST_STRETCH_SECONDS = 1.5
_CHANGE_MARGIN = 2.0
"""How far another language must lead, in log probability, for the language to have changed."""
_BRIEF_SPEECH_SECONDS = 4.0
"""With less speech than this, the lead must be greater in proportion."""


class LanguageTracker:
    """The language of one clip, from window to window."""

    def __init__(self, vocabulary: Vocabulary, allowed: Sequence[str]) -> None:
        self._start = vocabulary.start
        self._allowed = allowed
        known = vocabulary.languages
        self._tokens = {code: known[code] for code in allowed or known if code in known}
        self._latest = ""
        self._amounts: Counter[str] = Counter()

    def detect(self, chooser: TokenChooser, window: AudioWindow) -> Steps[str]:
        """The latest language is favoured, since a word or two can pass for many."""
        if len(self._tokens) < 2:
            return next(iter(self._tokens), "en")
        tokens = list(self._tokens.values())

        def favour_latest(logits: Tensor) -> Tensor:
            scores = torch.full_like(logits, -inf)
            scores[tokens] = logits[tokens]
            if self._latest:
                brevity = max(1, _BRIEF_SPEECH_SECONDS / window.speech_seconds)
                scores[self._tokens[self._latest]] += _CHANGE_MARGIN * brevity
            return scores

        token, _ = yield from chooser.choose([self._start], favour_latest)
        self._latest = list(self._tokens)[tokens.index(token)]
        return self._latest

    def count(self, language: str, amount: int) -> None:
        """Note an amount of text, towards `main_language`."""
        self._amounts[language] += amount

    def main_language(self) -> str | None:
        codes = [code for code, _ in self._amounts.most_common(1)] or self._allowed
        return codes[0] if len(codes) == 1 else None

    def find_change(self, decoder: WindowDecoder, window: AudioWindow) -> Steps[float | None]:
        """The pause at which the language most clearly changes, if there is one.

        The decoder is asked about each stretch of speech, with the rest hidden from its attention.
        """
        cuts = [0.0]
        for (_, end), (start, _) in pairwise(window.speech):
            pause = (end + start) / 2
            sides = window.part(cuts[-1], pause), window.part(pause, window.seconds)
            if min(side.speech_seconds for side in sides) >= _SHORTEST_STRETCH_SECONDS:
                cuts.append(pause)
        if len(cuts) == 1 or len(self._tokens) < 2:
            return None
        edges = [round(time / SECONDS_PER_TIMESTAMP) for time in (*cuts, window.seconds)]
        decoders = []
        for first, last in pairwise(edges):
            bias = decoder.bias.clone()
            bias[:first] = bias[last : edges[-1]] = -inf
            decoders.append(WindowDecoder(decoder.network, decoder.audio, bias, [self._start]))
        yield []
        decoder.network.advance(decoders)
        scores = torch.stack([each.logits[list(self._tokens.values())] for each in decoders])
        # What each pair of neighbours would lose by having to share a language.
        best = scores.amax(1)
        losses = best[:-1] + best[1:] - (scores[:-1] + scores[1:]).amax(1)
        return cuts[int(losses.argmax()) + 1] if losses.max() > _CHANGE_MARGIN else None
