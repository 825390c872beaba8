"""Text in, in pieces of any size; segments out, as soon as each can be spoken.

    MarkupFinder -> Source -> Scanner -> (Lexicon) -> Alphabet -> Reader -> SegmentBuilder

Each stage pulls from the one before, so no work is done beyond the sentence that is being cut.
`cuts` decides when the builder has enough for a segment.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from sonorant.text.languages import LanguageDetector
from sonorant.text.lexicon import Lexicon
from sonorant.text.markup import MarkupFinder, Settled
from sonorant.text.refusal import LanguageCheck
from sonorant.text.report import Report
from sonorant.text.segment import Segment, SegmentSizes
from sonorant.text.segmenter.builder import SHORT_SILENCE, SegmentBuilder
from sonorant.text.segmenter.cuts import cut_segment
from sonorant.text.segmenter.reader import Reader
from sonorant.text.segmenter.scanner import Scanner
from sonorant.text.source import Source
from sonorant.text.strays import Alphabet
from sonorant.text.tokens import TokenQueue

__all__ = ["SHORT_SILENCE", "Segmenter"]


class Segmenter:
    """One utterance's text. It has no lock, so only one thread may use it at a time."""

    def __init__(
        self,
        sizes: SegmentSizes,
        languages: Sequence[str],
        *,
        language: str | None = None,
        normalize: bool = True,
        lexicon: Lexicon | None = None,
        other_models: Mapping[str, Sequence[str]] | None = None,
        follows: Collection[str] = (),
        language_of: Callable[[str | None], str | None] = lambda _: None,
    ) -> None:
        """`other_models` has each one's languages, for an error to suggest.

        `follows` is what the model acts on, and other markup gets a warning. It may have `pitch`,
        `volume`, `emphasis`, `phonemes`, `speaker`, and stage directions such as `laughter`.

        Detection starts from `language_of` the voice, which is None for the request's own.
        """
        alphabet = Alphabet(languages)
        self._check = LanguageCheck(alphabet, languages, language, other_models or {})
        self._report = Report(alphabet, languages, follows, lexicon)
        self._sizes = sizes
        self.voices: dict[str, None] = {}
        """The names in the `[voice:NAME]` tags that have been fed, in order, once each."""

        self._markup = MarkupFinder(normalize=normalize)
        self._source = Source()
        self._scanner = Scanner(self._source, strip_markup=normalize)
        self._queues = [TokenQueue(self._scanner.scan)]
        for stage in (lexicon.apply, alphabet.apply) if lexicon else (alphabet.apply,):
            self._queues.append(TokenQueue(partial(stage, self._queues[-1])))
        self._builder = SegmentBuilder(
            Reader(self._source, self._queues[-1], languages, normalize),
            self._scanner.directions,
            self._check.requested or languages[0],
            None if self._check.requested else LanguageDetector(languages),
            language_of,
        )

    @property
    def pending(self) -> int:
        """How many characters were fed and are not yet in a segment, outside a hidden block."""
        buffered = self._builder.buffer.words[0].start if self._builder.buffer.words else None
        starts = (buffered, *(queue.start for queue in self._queues), self._scanner.position)
        hidden = block.text.tell() if (block := self._markup.open_block) else 0
        return self._source.length - hidden - min(start for start in starts if start is not None)

    @property
    def warnings(self) -> Sequence[str]:
        """What the speech will leave out or change, as far as the last sentence end or flush.

        It needs no segment to be cut, and a later call gives the same sentences and any new ones.
        """
        return self._report.warnings

    def feed(self, text: str) -> None:
        """Add text. If this raises `InvalidInput`, none of it was added."""
        settled = self._markup.feed(text)
        self._check.feed(settled.prose)
        self._source.append(text, settled)
        self._note(settled)

    def flush(self, *, final: bool = True) -> None:
        """Let all that was fed be spoken now. Feeding may go on afterwards.

        Unless the flush is final, an open `<think>` goes on hiding its text, as it may yet close.
        """
        settled = self._markup.feed("", flush=True, final=final)
        self._check.feed(settled.prose, flush=True)
        self._source.flush(settled)
        self._note(settled)
        self._report.add_prose("\n")
        if block := self._markup.open_block:
            self._report.add("held", block.opening)

    def next_segment(self) -> Segment | None:
        """The next segment, or None until there is more text or a flush."""
        return cut_segment(self._builder, self._sizes)

    def _note(self, settled: Settled) -> None:
        self.voices |= dict.fromkeys(token.voice for token in settled.tokens if token.voice)
        self._builder.settings += (token for token in settled.tokens if token.kind == "setting")
        self._report.add_prose(settled.prose)
        for markup in settled.markup:
            for token in markup.tokens:
                self._report.add_markup(token, self._source.slice(markup.start, markup.end))
