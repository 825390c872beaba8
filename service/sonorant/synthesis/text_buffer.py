"""A request's text, between the threads that feed it and the worker that speaks it."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from threading import Condition
from typing import Any, Literal

from sonorant.engines.catalogue import Model
from sonorant.errors import InvalidInput, TooLarge, Unsupported
from sonorant.text.characters import count_words, has_speech, spoken_size
from sonorant.text.segment import Segment
from sonorant.text.segmenter import SHORT_SILENCE, Segmenter

MAX_VOICES = 64
"""In the tags of one text. Each stays in memory until the text has been spoken."""
_TELLING_WORDS = 4
"""A first segment with fewer may be a title or an "OK", which says little about the rest."""
_OPENING_SIZE = 200
_MOST_OPENING_PAUSES = 16


def check_length(characters: int, limit: int) -> None:
    if 0 < limit < characters:
        raise TooLarge(f"the text is too long: {characters} characters, and the limit is {limit}")


def segmenter_for(model: Model, longest: int | None = None, **options: Any) -> Segmenter:
    """`longest` is the segment length that a request asks for. `options` are the segmenter's."""
    sizes = model.segment_sizes
    if longest and "chunk length" in model.capabilities:
        sizes = replace(sizes, first=min(sizes.first, longest), longest=longest)
    others, follows = model.alternatives(), model.follows
    return Segmenter(
        sizes, model.installed_languages, other_models=others, follows=follows, **options
    )


class TextBuffer:
    """It is read by the first of some models that has its language.

    Each model's segmenter is fed until the first words are cut, and one that refuses the text drops
    out. `pitch` is added to each word's. Limits are in characters, and 0 is no limit.
    """

    def __init__(
        self,
        models: Sequence[Model],
        new_segmenter: Callable[[Model], Segmenter],
        pitch: float = 0.0,
        max_length: int = 0,
        max_pending: int = 0,
    ) -> None:
        self.models = list(models)
        """Those that may still speak it, the best first."""
        self.ended = False
        self.version = 0
        """It grows with each change to the text."""
        self.strays = 0
        """How many words of the segments taken so far were transliterated or skipped."""
        self._segmenters: dict[str, Segmenter] = {}
        self._pitch = pitch
        self._max_length = max_length
        self._max_pending = max_pending
        self._changed = Condition()
        self._length = self._size = self._taken = 0
        self._peeked: deque[Segment] = deque()
        self._has_letters = False
        self._is_exhausted = False
        self._with_each(lambda model: self._segmenters.update({model.name: new_segmenter(model)}))

    @property
    def voices(self) -> list[str]:
        """The names in the `[voice:NAME]` tags so far."""
        with self._changed:
            return list(self._segmenter.voices)

    @property
    def warnings(self) -> list[str]:
        with self._changed:
            return list(self._segmenter.warnings)

    @property
    def size_left(self) -> float:
        """The `spoken_size` of the text that has not been taken, roughly."""
        return self._size * max(0.0, 1 - self._taken / max(1, self._length))

    def feed(self, text: str) -> None:
        if not text:
            return
        with self._changed:
            self._check_room_for(len(text))
            self._change(lambda segmenter: segmenter.feed(text))
            self._length += len(text)
            self._size += spoken_size(text)
            self._has_letters = self._has_letters or has_speech(text)
            if len(self._segmenter.voices) > MAX_VOICES:
                raise TooLarge(f"a text may name at most {MAX_VOICES} voices")

    def flush(self, *, final: bool = False) -> None:
        """Let all that has been fed be spoken. After a final flush, no more text may come."""
        with self._changed:
            self._change(lambda segmenter: segmenter.flush(final=final))
            self.ended = final

    def has_segment(self) -> bool:
        """Whether there are words or a pause to hear. Once ended, only a blank text has none."""
        for segment in self.peek():
            if segment.words or segment.pause:
                return True
            if self.ended and not self._has_letters:
                # Segmenting a long text of nothing but punctuation would take seconds.
                self._peeked[-1] = replace(segment, pause=SHORT_SILENCE)
                self._is_exhausted = True
                return True
        return False

    def wait_for_opening(self, timeout: float) -> bool:
        """Wait for the first words, which settle the model and show the language."""
        with self._changed:
            if self._changed.wait_for(lambda: self.ended or self.opening_language(), timeout):
                del self.models[1:]
                return True
            return False

    def opening_language(self, *, whole: bool = False) -> str | None:
        """The language that the text starts in, or None while it has no words.

        Live text is judged by its first segment alone, because that must not wait for a second.
        """
        sizes: Counter[str] = Counter()
        for index, segment in enumerate(self.peek()):
            if not segment.words and index < _MOST_OPENING_PAUSES:
                continue
            if not sizes and (not whole or count_words(segment.text) >= _TELLING_WORDS):
                return segment.language
            sizes[segment.language] += spoken_size(segment.text)
            if sizes.total() >= _OPENING_SIZE or not segment.words:
                break
        return max(sizes, key=sizes.__getitem__, default=None)

    def peek(self) -> Iterator[Segment]:
        """The segments that can be cut now, which `take` still gives. Take none meanwhile."""
        for index in count():
            with self._changed:
                if index >= len(self._peeked):
                    if (segment := self._cut()) is None:
                        return
                    self._peeked.append(segment)
                segment = self._peeked[index]
            yield segment

    def take(self) -> Segment | Literal["wait", "end"]:
        """Segments are cut only when asked for, so live text that has piled up is cut well."""
        with self._changed:
            segment = self._peeked.popleft() if self._peeked else self._cut()
            if segment is None:
                return "end" if self.ended else "wait"
            if segment.words:
                last = segment.words[-1]
                self._taken = last.start + len(last.written)
            self.strays += len(segment.strays)
            return segment

    @property
    def _segmenter(self) -> Segmenter:
        return self._segmenters[self.models[0].name]

    def _cut(self) -> Segment | None:
        segment = None if self._is_exhausted else self._segmenter.next_segment()
        if segment is None or not self._pitch:
            return segment
        words = (replace(word, pitch=word.pitch + self._pitch) for word in segment.words)
        return replace(segment, words=tuple(words))

    def _change(self, change: Callable[[Segmenter], None]) -> None:
        self._with_each(lambda model: change(self._segmenters[model.name]))
        self.version += 1
        self._changed.notify_all()

    def _with_each(self, act: Callable[[Model], None]) -> None:
        for model in self.models[:]:
            try:
                act(model)
            except Unsupported:
                if len(self.models) == 1:
                    raise
                if model is self.models[0]:
                    self._peeked.clear()
                self.models.remove(model)

    def _check_room_for(self, characters: int) -> None:
        if self.ended:
            raise InvalidInput("text was sent after the end of the text")
        check_length(self._length + characters, self._max_length)
        if 0 < self._max_pending < self._segmenter.pending + characters:
            raise TooLarge(f"more than {self._max_pending} characters are waiting to be spoken")
