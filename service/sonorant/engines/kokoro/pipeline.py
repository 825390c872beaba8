"""From a segment of text to the network's predictions, in chunks of at most 510 phonemes."""

import logging
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass

from sonorant.engines.devices import pick_device
from sonorant.engines.interface import Event, LoadOptions
from sonorant.engines.kokoro.arithmetic import tune
from sonorant.engines.kokoro.checkpoint import load_network, load_vocabulary
from sonorant.engines.kokoro.direction import EMPHASIS_STRETCH, with_stress_marks
from sonorant.engines.kokoro.g2p import Phonemiser
from sonorant.engines.kokoro.network.model import MAX_PHONEMES, Network
from sonorant.engines.kokoro.prosody import Prediction, predict
from sonorant.engines.kokoro.voices import Style
from sonorant.text.segment import Segment, Word

CHUNK_PHONEMES = MAX_PHONEMES - 1
"""One place is kept free for closing punctuation."""
BOUNDARY_TOKEN = 0
SILENT_SYMBOLS = ' ;:,.!?—…"()“”'

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PhonemeChunk:
    """As much of a segment as the network takes at once."""

    phonemes: str
    words: tuple[tuple[Word, range], ...] = ()
    """Each word with its place in `phonemes`, which leaves out its punctuation."""

    def ids(self, vocabulary: Mapping[str, int]) -> list[int]:
        return [BOUNDARY_TOKEN, *(vocabulary[symbol] for symbol in self.phonemes), BOUNDARY_TOKEN]

    def punctuated(self) -> "PhonemeChunk":
        """End with punctuation, as the model's training text does.

        A long chunk without any was cut in mid-sentence, so it gets a comma.
        """
        if self.phonemes[-1] in SILENT_SYMBOLS:
            return self
        return PhonemeChunk(self.phonemes + ("," if len(self.words) > 7 else "."), self.words)

    @property
    def has_tones(self) -> bool:
        return any(tone in self.phonemes for tone in "→↗↓↘")

    @property
    def spoken(self) -> range:
        """The place of all but the punctuation at either end."""
        return _spoken_range(self.phonemes, 0)


@dataclass(frozen=True)
class Pipeline:
    """The loaded model and its G2P, which every job shares, on any thread."""

    network: Network
    vocabulary: dict[str, int]
    phonemiser: Phonemiser

    @classmethod
    def load(cls, options: LoadOptions) -> "Pipeline":
        device = pick_device(options.device)
        network = load_network(options)
        precision = tune(network, device, options)
        logger.info("Kokoro runs on %s in %s", device, precision)
        phonemiser = Phonemiser()
        phonemiser.warm_up()
        return cls(network, load_vocabulary(options), phonemiser)

    def chunks(self, segment: Segment) -> list[PhonemeChunk]:
        readings = with_stress_marks(segment, self.phonemiser.phonemise(segment))
        return split_into_chunks(segment.words, list(readings))

    def predict(
        self, chunk: PhonemeChunk, style: Style, speed: float = 1.0
    ) -> Generator[list[Event], object, Prediction]:
        chunk = chunk.punctuated()
        prosodic_style = style.prosody_for(len(chunk.phonemes), mandarin=chunk.has_tones)
        stretches = [(at, EMPHASIS_STRETCH**w.emphasis) for w, at in chunk.words if w.emphasis]
        return predict(self.network, chunk.ids(self.vocabulary), prosodic_style, speed, stretches)


def split_into_chunks(words: Sequence[Word], readings: Sequence[str]) -> list[PhonemeChunk]:
    """Cut between words, and inside a word only if it is longer than a chunk."""
    return [chunk for chunk in _pack(words, readings) if chunk.spoken]


def _pack(words: Sequence[Word], readings: Sequence[str]) -> Iterator[PhonemeChunk]:
    phonemes = ""
    placed: list[tuple[Word, range]] = []
    for word, reading in zip(words, readings, strict=True):
        for start in range(0, max(len(reading), 1), CHUNK_PHONEMES):
            piece = reading[start : start + CHUNK_PHONEMES]
            if len((phonemes + piece).rstrip()) > CHUNK_PHONEMES:
                yield PhonemeChunk(phonemes.rstrip(), tuple(placed))
                phonemes, placed = "", []
            if start == 0:
                placed.append((word, _spoken_range(piece, len(phonemes))))
            phonemes += piece
    yield PhonemeChunk(phonemes.rstrip(), tuple(placed))


def _spoken_range(phonemes: str, offset: int) -> range:
    stop = len(phonemes.rstrip(SILENT_SYMBOLS))
    start = min(len(phonemes) - len(phonemes.lstrip(SILENT_SYMBOLS)), stop)
    return range(offset + start, offset + stop)
